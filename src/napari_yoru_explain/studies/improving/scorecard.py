"""Precision, recall and confusions of a model, with training and validation frames kept apart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row
from napari_yoru_explain.studies.improving.mistakes import Judged, Review

ALL = "all"
UNSPLIT = "unsplit"
NOTHING = "(nothing)"
"""In a confusion matrix, what a missed label was reported as, and what a spare box was labelled."""
SPLITS = ("val", "test", UNSPLIT, "train")
"""In the order of what they say about new videos."""
SPLIT_WORDS = {"val": "validation", "test": "test", UNSPLIT: "labelled", "train": "training"}
_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True, kw_only=True)
class ScoreRow(Row):
    """How a model does on one class, or on all, in one split and at one threshold."""

    schema_version: str = SCHEMA_VERSION
    model: str
    split: str
    behavior_class: str
    threshold: float
    n_frames: int
    n_labels: int
    n_detections: int
    n_right: int
    precision: float | None
    """Empty without a detection."""
    recall: float | None
    """Empty without a label."""
    average_precision: float | None = None


@dataclass(frozen=True, kw_only=True)
class ConfusionRow(Row):
    schema_version: str = SCHEMA_VERSION
    model: str
    split: str
    label_class: str
    reported_class: str
    count: int


class Scorecard(NamedTuple):
    scores: list[ScoreRow]
    """At the model's own threshold."""
    thresholds: list[ScoreRow]
    confusions: list[ConfusionRow]
    text: str


def scorecard(reviews: Sequence[Review]) -> Scorecard:
    """For one model, or for several on the same frames."""
    scores: list[ScoreRow] = []
    thresholds: list[ScoreRow] = []
    confusions: list[ConfusionRow] = []
    for review in reviews:
        for split in _splits_of(review):
            frames = {index for index, own in review.splits.items() if (own or UNSPLIT) == split}
            confusions += _confusions(review, split, frames)
            for name in (*review.class_names, ALL):
                counted_in = _Part(review, split, name, frames)
                scores.append(counted_in.at_own_threshold())
                thresholds += counted_in.over_thresholds()
    text = "\n".join(filter(None, [*score_lines(scores), limit_of(scores)]))
    return Scorecard(scores, thresholds, confusions, text)


def _splits_of(review: Review) -> list[str]:
    present = {split or UNSPLIT for split in review.splits.values()}
    return [split for split in SPLITS if split in present]


class _Part:
    """The labels and detections of one class, or of all, on the frames of one split."""

    def __init__(self, review: Review, split: str, name: str, frames: set[int]) -> None:
        self.review, self.split, self.name, self.frames = review, split, name, frames
        self.n_labels = len(self._own(review.labels))

    def _own(self, boxes: Sequence[Judged]) -> list[Judged]:
        return [
            one
            for one in boxes
            if one.frame_index in self.frames and self.name in (ALL, one.box.class_name)
        ]

    def _row(
        self, threshold: float, is_right: Sequence[bool], area: float | None = None
    ) -> ScoreRow:
        right, found = int(np.sum(is_right)), len(is_right)
        return ScoreRow(
            model=self.review.model_name,
            split=self.split,
            behavior_class=self.name,
            threshold=threshold,
            n_frames=len(self.frames),
            n_labels=self.n_labels,
            n_detections=found,
            n_right=right,
            precision=right / found if found else None,
            recall=right / self.n_labels if self.n_labels else None,
            average_precision=area,
        )

    def at_own_threshold(self) -> ScoreRow:
        is_right = [one.is_right for one in self._own(self.review.detections)]
        return self._row(self.review.threshold, is_right, self._area())

    def over_thresholds(self) -> Iterator[ScoreRow]:
        """Only from the lowest threshold at which the model was really run."""
        found = self._own(self.review.faint_detections)
        confidences = np.array([one.box.confidence for one in found])
        is_right = np.array([one.is_right for one in found], bool)
        for threshold in _THRESHOLDS[self.review.faint_threshold <= _THRESHOLDS].tolist():
            yield self._row(threshold, is_right[confidences > threshold].tolist())

    def _area(self) -> float | None:
        """A class's average precision. It needs the detections below the model's threshold."""
        if self.name == ALL or not self.n_labels or not self.review.has_faint_detections:
            return None
        from napari_yoru_explain.detectors import offline  # noqa: F401

        # isort: split
        from ultralytics.utils.metrics import compute_ap

        found = sorted(self._own(self.review.faint_detections), key=lambda one: -one.box.confidence)
        right = np.cumsum([one.is_right for one in found])
        if not len(found):
            return 0.0
        return float(compute_ap(right / self.n_labels, right / np.arange(1, len(found) + 1))[0])


def _confusions(review: Review, split: str, frames: set[int]) -> list[ConfusionRow]:
    """Each label once, under what it was reported as, and then each box that has no label."""
    pairs = Counter(pair[1:] for pair in review.pairings if pair.frame_index in frames)
    names = (*review.class_names, None)
    return [
        ConfusionRow(
            model=review.model_name,
            split=split,
            label_class=label or NOTHING,
            reported_class=reported or NOTHING,
            count=pairs[label, reported],
        )
        for label in names
        for reported in names
        if label or reported
    ]


def score_lines(scores: Sequence[ScoreRow]) -> list[str]:
    """One for each model and split."""

    def share(value: float | None) -> str:
        return "not defined" if value is None else f"{value:.0%}"

    lines = []
    for whole in (row for row in scores if row.behavior_class == ALL):
        classes = "; ".join(
            f"{row.behavior_class}: precision {share(row.precision)}, recall {share(row.recall)}"
            for row in scores
            if (row.model, row.split) == (whole.model, whole.split)
            and row is not whole
            and (row.n_labels or row.n_detections)
        )
        frames = counted(whole.n_frames, f"{SPLIT_WORDS[whole.split]} frame")
        lines.append(f"{whole.model} on {frames}. {classes or 'No label and no detection'}.")
    return lines


def limit_of(scores: Sequence[ScoreRow]) -> str:
    """Why these scores may flatter the model, if they may."""
    splits = {row.split for row in scores}
    if splits == {"train"}:
        return "Only training frames were scored, so new videos will probably do worse."
    if UNSPLIT in splits:
        return (
            "Frames that are in neither train/ nor val/ may have been trained on, and then new "
            "videos will probably do worse."
        )
    return ""
