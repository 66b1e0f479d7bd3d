"""Review one model or two on labelled frames, and save the mistakes with their scorecard."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.errors import bad_data, bad_setting
from napari_yoru_explain.core.progress import Progress, finish, part_of
from napari_yoru_explain.core.settings import AnySettings, Settings, as_settings
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.locating import PathLike
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row, detection_cells, without_missing
from napari_yoru_explain.studies.improving.comparison import CHANGES, Change, compare
from napari_yoru_explain.studies.improving.mistakes import (
    KINDS,
    NO_CLASS,
    Mistake,
    Review,
    review_steps,
)
from napari_yoru_explain.studies.improving.plots import mistakes_figure, scorecard_figure
from napari_yoru_explain.studies.improving.scorecard import (
    ConfusionRow,
    Scorecard,
    ScoreRow,
    scorecard,
)
from napari_yoru_explain.studies.saving import Finding, free_name, locked, save_files, write_rows

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector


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
    image_name: str | None
    split: str | None
    model: str
    change: str | None = None
    """In a comparison of two models, the list that it is in."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """One model, or two, on the same labelled frames."""

    frames: Frames
    reviews: list[Review]

    @cached_property
    def scorecard(self) -> Scorecard:
        return scorecard(self.reviews)

    @cached_property
    def changes(self) -> list[Change]:
        """From the first model to the second. Empty for one model."""
        first, *others = (review.mistakes for review in self.reviews)
        return compare(first, others[0]) if others else []

    @property
    def text(self) -> str:
        lines = [self.scorecard.text, *map(_count_of_mistakes, self.reviews)]
        if len(self.reviews) > 1:
            counts = Counter(change.kind for change in self.changes)
            listed = ", ".join(f"{counts[kind]} {kind.replace('_', ' ')}" for kind in CHANGES)
            lines.append(f"From the first model to the second: {listed}.")
        return "\n".join(lines)


def _count_of_mistakes(review: Review) -> str:
    counts = Counter(one.kind for one in review.mistakes)
    kinds = ", ".join(f"{counts[kind]} {kind.replace('_', ' ')}" for kind in KINDS if counts[kind])
    frames = counted(len(review.splits), "labelled frame")
    text = f"{review.model_name}: {counted(len(review.mistakes), 'mistake')} on {frames}"
    return f"{text} ({kinds})." if kinds else f"{text}."


def assess_steps(
    detectors: Sequence["Detector"], frames: Frames, labels: DetectionTable, settings: Settings
) -> Generator[Progress, None, Assessment]:
    if not 1 <= len(detectors) <= 2:
        raise bad_setting("Give one model, or two to compare.")
    reviews = []
    for done, detector in enumerate(detectors):
        work = review_steps(detector, frames, labels, settings, faint=True)
        reviews.append(
            (yield from part_of(work, "comparing with the labels", done, len(detectors)))
        )
    if len(reviews) == 2 and reviews[0].model_name == reviews[1].model_name:
        words = zip(reviews, ("first", "second"), strict=True)
        reviews = [replace(one, model_name=f"{one.model_name} ({word})") for one, word in words]
    return Assessment(frames, reviews)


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
    return finish(review_steps(detector, frames, labels, as_settings(settings))).mistakes


def assess_models(
    detectors: Sequence["Detector"],
    project: PathLike,
    settings: AnySettings = None,
    *,
    encoding: str = "utf-8",
) -> Assessment:
    """The scorecard of one model or two on a project's labelled frames, and how two differ."""
    frames, labels = labelled_frames(Path(project), encoding)
    return finish(assess_steps(detectors, frames, labels, as_settings(settings)))


def save_assessment(folder: Path, found: Assessment) -> Finding[MistakeRow]:
    """The finding has the first model's mistakes as its rows, and the scorecard as its figure."""
    first, card, frames = found.reviews[0], found.scorecard, found.frames
    rows = [_row(rank, one, first, frames) for rank, one in enumerate(first.mistakes, 1)]
    changes = [
        replace(
            _row(rank, one.mistake, found.reviews[one.second is not None], frames), change=one.kind
        )
        for rank, one in enumerate(found.changes, 1)
    ]
    figure = scorecard_figure(card, found.text)
    with locked(folder):
        stem = free_name(folder, "mistakes/mistakes")
        number = stem.rpartition("-")[2]
        save_files(folder, stem, mistakes_figure(first.mistakes, frames, _count_of_mistakes(first)))
        plot = save_files(folder, f"mistakes/scorecard-{number}", figure)
        write_rows(folder, f"mistakes/scorecard-{number}.csv", ScoreRow, card.scores)
        write_rows(folder, f"mistakes/thresholds-{number}.csv", ScoreRow, card.thresholds)
        write_rows(folder, f"mistakes/confusion-{number}.csv", ConfusionRow, card.confusions)
        if len(found.reviews) > 1:
            write_rows(folder, f"mistakes/comparison-{number}.csv", MistakeRow, changes)
        write_rows(folder, f"{stem}.csv", MistakeRow, rows)
    return Finding(rows, figure, plot, found.text)


def _row(rank: int, mistake: Mistake, review: Review, frames: Frames) -> MistakeRow:
    index = mistake.frame_index
    cells = {
        **detection_cells(mistake.target),
        **mistake._asdict(),
        "rank": rank,
        "source_path": str(frames.file_of(index)),
        "image_name": frames.name_of(index),
        "split": review.splits[index],
        "label_class": mistake.label and mistake.label.class_name,
        "model": review.model_name,
    }
    if cells["class_id"] == NO_CLASS:
        cells["class_id"] = None
    columns = MistakeRow.columns()
    return MistakeRow(**without_missing({k: v for k, v in cells.items() if k in columns}))
