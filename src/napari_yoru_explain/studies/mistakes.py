"""A model's mistakes on labelled frames, each counted once, by the kinds of the TIDE analysis."""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import AnySettings, Settings, as_settings
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.locating import PathLike
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row, detection_cells, without_missing
from napari_yoru_explain.studies.plots import mistakes_figure
from napari_yoru_explain.studies.saving import Finding, free_name, locked, save_files, write_rows

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector, Prediction

Kind = Literal["wrong_class", "poorly_placed", "duplicate", "background", "missed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
BACKGROUND_IOU = 0.1
"""A detection that overlaps no label by this much lies on the background."""
_NO_CLASS = -1


class Mistake(NamedTuple):
    kind: Kind
    frame_index: int
    target: Detection
    """What to explain: the label that was missed, or the detection that is wrong."""
    severity: float
    """The wrong detection's confidence; for a miss, one minus the best candidate's. NaN for a miss
    that has no candidate, and those come first."""
    reason: str
    iou: float
    """With the label that it concerns; for a miss, with the detection that overlaps it most."""
    label: Detection | None = None


@dataclass(frozen=True, kw_only=True)
class MistakeRow(Row):
    schema_version: str = SCHEMA_VERSION
    rank: int
    kind: str
    severity: float | None
    frame_index: int
    source_path: str | None
    behavior_class: str | None
    class_id: int | None
    confidence: float | None
    x1: float
    y1: float
    x2: float
    y2: float
    obb_cx: float | None = None
    obb_cy: float | None = None
    obb_w: float | None = None
    obb_h: float | None = None
    obb_angle: float | None = None
    reason: str
    iou: float
    label_class: str | None


def mistake_steps(
    detector: "Detector", frames: Frames, labels: DetectionTable, settings: Settings
) -> Generator[Progress, None, list[Mistake]]:
    """Worst first. An image without a label file has not been labelled, and is left out."""
    numbers = _class_numbers(detector, labels)
    found: list[Mistake] = []
    for done, index in enumerate(labels.labelled):
        yield Progress("comparing with the labels", done / len(labels.labelled))
        (prediction,) = detector.predict([frames[index]])
        wanted = [
            replace(
                label.flipped(frames.flip, frames.shape_of(index)), class_id=numbers[label.class_id]
            )
            for label in labels.on_frame(index)
        ]
        found += _on_frame(detector, prediction, index, wanted, settings)
    return sorted(found, key=lambda one: -2 if math.isnan(one.severity) else -one.severity)


def _class_numbers(detector: "Detector", labels: DetectionTable) -> dict[int, int]:
    """The model's number for each class of the labels, found by its name."""
    from napari_yoru_explain.methods.candidates import in_classes_of

    names, numbers = detector.info.class_names, {}
    for class_id in {*labels.class_names, *labels.rows["class_id"].tolist()}:
        label = Detection((0, 0, 1, 1), math.nan, class_id, labels.class_name(class_id))  # type: ignore[arg-type]
        try:
            numbers[class_id] = in_classes_of(label, names).class_id
        except ExplainError:
            numbers[class_id] = _NO_CLASS
    if set(numbers.values()) == {_NO_CLASS}:
        raise bad_data(
            f"The labels' classes ({', '.join(map(labels.class_name, sorted(numbers)))}) are not "
            f"the model's ({', '.join(names.values())})."
        )
    return numbers


def _on_frame(
    detector: "Detector",
    prediction: "Prediction",
    index: int,
    labels: Sequence[Detection],
    settings: Settings,
) -> Iterator[Mistake]:
    """The most confident detection takes its label first. A label that a wrong detection lies on
    is that detection's mistake, and is not missed as well."""
    from napari_yoru_explain.methods.subject import seek

    free, wrong = set(range(len(labels))), []
    for one in sorted(prediction.detections, key=lambda one: -one.confidence):
        fitting = [place for place in sorted(free) if labels[place].class_id == one.class_id]
        best = max(fitting, key=lambda place: one.iou(labels[place]), default=None)
        if best is not None and one.iou(labels[best]) >= settings.iou_threshold:
            free.remove(best)
        else:
            wrong.append(one)
    missed = set(free)
    for one in wrong:
        kind, place, reason = _kind_of(one, labels, free, settings.iou_threshold)
        label = None if place is None else labels[place]
        missed.discard(place)
        overlap = max(map(one.iou, labels), default=0.0) if label is None else one.iou(label)
        yield Mistake(kind, index, one, one.confidence, reason, overlap, label)
    for label in (labels[place] for place in sorted(missed)):
        severity, reason = math.nan, f"The model has no class {label.class_name}."
        try:
            if label.class_id != _NO_CLASS:
                candidate, _, reason = seek(detector, prediction, label, settings)
                severity = 1 - candidate.confidence
        except ExplainError as error:
            reason = str(error)
        overlap = max(map(label.iou, prediction.detections), default=0.0)
        yield Mistake("missed", index, label, severity, reason, overlap, label)


def _kind_of(
    found: Detection, labels: Sequence[Detection], free: set[int], enough: float
) -> tuple[Kind, int | None, str]:
    """What is wrong with a detection that has no label of its own, and which label it concerns."""
    overlaps = [found.iou(label) for label in labels]
    near = [place for place, overlap in enumerate(overlaps) if overlap >= BACKGROUND_IOU]
    if not near:
        return "background", None, "No label lies there."

    def fit(place: int) -> tuple[bool, bool, float]:
        is_on_it = overlaps[place] >= enough
        return is_on_it, is_on_it and labels[place].class_id == found.class_id, overlaps[place]

    place = max(near, key=fit)
    label, (is_on_it, is_duplicate, overlap) = labels[place], fit(place)
    if is_duplicate:
        return "duplicate", place, "Another detection of this class has the label there."
    if label.class_id == found.class_id:
        reason = f"It overlaps its label by {overlap:.2f}, and {enough:g} is needed."
        return "poorly_placed", place, reason
    reason = f"The label there is {label.label}."
    if place not in free:
        reason += " The model reports that class too."
    if not is_on_it:
        reason += f" It overlaps the label by only {overlap:.2f}."
    return "wrong_class", place, reason


def labelled_frames(path: Path, encoding: str = "utf-8") -> tuple[Frames, DetectionTable]:
    source = open_source(path, encoding)
    if source.table is None or not source.table.labelled:
        raise bad_data(f"{path} has no labelled frames: name a YORU project.")
    return source.frames, source.table


def find_mistakes(
    detector: "Detector",
    project: PathLike,
    settings: AnySettings = None,
    *,
    encoding: str = "utf-8",
) -> list[Mistake]:
    """The model's mistakes on a YORU project's labelled frames, worst first."""
    frames, labels = labelled_frames(Path(project), encoding)
    return finish(mistake_steps(detector, frames, labels, as_settings(settings)))


def describe(mistakes: Sequence[Mistake], labels: DetectionTable) -> str:
    counts = Counter(one.kind for one in mistakes)
    kinds = ", ".join(f"{counts[kind]} {kind.replace('_', ' ')}" for kind in KINDS if counts[kind])
    text = (
        f"{counted(len(mistakes), 'mistake')} on {counted(len(labels.labelled), 'labelled frame')}"
    )
    return f"{text}: {kinds}." if kinds else f"{text}."


def save_mistakes(
    folder: Path, mistakes: Sequence[Mistake], frames: Frames, labels: DetectionTable
) -> Finding[MistakeRow]:
    rows = [_row(rank, one, frames) for rank, one in enumerate(mistakes, 1)]
    text = describe(mistakes, labels)
    figure = mistakes_figure(mistakes, KINDS, frames, text)
    with locked(folder):
        stem = free_name(folder, "mistakes/mistakes")
        plot = save_files(folder, stem, figure)
        write_rows(folder, f"{stem}.csv", MistakeRow, rows)
    return Finding(rows, figure, plot, text)


def _row(rank: int, mistake: Mistake, frames: Frames) -> MistakeRow:
    cells = {
        **detection_cells(mistake.target),
        **mistake._asdict(),
        "rank": rank,
        "source_path": str(frames.file_of(mistake.frame_index)),
        "label_class": mistake.label and mistake.label.class_name,
    }
    if cells["class_id"] == _NO_CLASS:
        cells["class_id"] = None
    columns = MistakeRow.columns()
    return MistakeRow(**without_missing({k: v for k, v in cells.items() if k in columns}))
