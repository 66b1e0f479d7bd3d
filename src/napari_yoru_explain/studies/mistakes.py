"""A model's misses, false alarms and wrong classes on labelled frames, worst first."""

import math
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.runs.event import detection_columns
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.studies.plots import mistakes_figure
from napari_yoru_explain.studies.revisit import Finding
from napari_yoru_explain.studies.saving import free_name, locked, save_files, write_rows

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector, Prediction

_COLUMNS = (
    "rank kind severity frame_index source_path behavior_class class_id confidence x1 y1 x2 y2 "
    "obb_cx obb_cy obb_w obb_h obb_angle reason"
)


class Mistake(NamedTuple):
    kind: Literal["miss", "false_alarm", "wrong_class"]
    frame_index: int
    target: Detection
    """What to explain: the label that was missed, or the detection that is wrong."""
    severity: float
    """The wrong detection's confidence; for a miss, one minus the best candidate's. NaN for a miss
    that has no candidate, and those come first."""
    reason: str


def mistake_steps(
    detector: "Detector", frames: Frames, labels: DetectionTable, settings: Settings
) -> Generator[Progress, None, list[Mistake]]:
    """An image without a label file has not been labelled, and is left out."""
    found: list[Mistake] = []
    for done, index in enumerate(labels.labelled):
        yield Progress("comparing with the labels", done / len(labels.labelled))
        (prediction,) = detector.predict([frames[index]])
        shape = frames.shape_of(index)
        wanted = [label.flipped(frames.flip, shape) for label in labels.on_frame(index)]
        found += _on_frame(detector, prediction, index, wanted, settings)
    return sorted(found, key=lambda one: -2 if math.isnan(one.severity) else -one.severity)


def _on_frame(
    detector: "Detector",
    prediction: "Prediction",
    index: int,
    labels: Sequence[Detection],
    settings: Settings,
) -> Iterator[Mistake]:
    """The most confident detection chooses first: a label of its class, and then any label."""
    from napari_yoru_explain.methods.subject import seek

    free, left = list(labels), sorted(prediction.detections, key=lambda one: -one.confidence)
    for same_class in (True, False):
        for one in list(left):
            rivals = [x for x in free if (x.class_id == one.class_id) == same_class]
            label = max(rivals, key=one.iou, default=None)
            if label is not None and one.iou(label) >= settings.iou_threshold:
                free = [x for x in free if x is not label]
                left.remove(one)
                if not same_class:
                    reason = f"The label there is {label.label}."
                    yield Mistake("wrong_class", index, one, one.confidence, reason)
    for one in left:
        taken = any(one.iou(label) >= settings.iou_threshold for label in labels)
        reason = "Another detection has the label there." if taken else "No label fits it."
        yield Mistake("false_alarm", index, one, one.confidence, reason)
    for label in free:
        try:
            candidate, _, reason = seek(detector, prediction, label, settings)
            yield Mistake("miss", index, label, 1 - candidate.confidence, reason)
        except ExplainError as error:
            yield Mistake("miss", index, label, math.nan, str(error))


def labelled_frames(path: Path) -> tuple[Frames, DetectionTable]:
    source = open_source(path)
    if source.table is None or not source.table.labelled:
        raise bad_data(f"{path} has no labelled frames: name a YORU project.")
    return source.frames, source.table


def find_mistakes(detector: "Detector", project: str | Path) -> list[Mistake]:
    """The model's mistakes on a YORU project's labelled frames, worst first."""
    return finish(mistake_steps(detector, *labelled_frames(Path(project)), Settings()))


def save_mistakes(folder: Path, mistakes: Sequence[Mistake], frames: Frames) -> Finding:
    rows = [
        {
            "rank": rank,
            **one._asdict(),
            "source_path": str(frames.file_of(one.frame_index)),
            **detection_columns(one.target),
        }
        for rank, one in enumerate(mistakes, 1)
    ]
    figure = mistakes_figure(mistakes, frames)
    with locked(folder):
        stem = free_name(folder, "mistakes/mistakes")
        plot = save_files(folder, stem, figure)
        write_rows(folder, f"{stem}.csv", _COLUMNS.split(), rows)
    return Finding(rows, figure, plot)
