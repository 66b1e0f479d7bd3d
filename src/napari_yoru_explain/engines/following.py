"""Find the target again in what the detector made of a changed frame."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.outcomes import Outcome, Status
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.core.settings import Settings, class_number
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Prediction


@dataclass(frozen=True)
class Target:
    """A detection of the loaded model, the score that is read, and how it is followed."""

    detection: Detection
    score_type: ScoreType
    fixed: bool
    iou_threshold: float

    class_id: int
    """The class whose score is read."""
    against: int | None = None
    """A class whose score is subtracted from it."""
    original_score: float = math.nan
    """The score on the unchanged frame at batch size 1."""
    is_reported: bool = True
    """Whether the model reports it on the unchanged frame. A miss has nothing to hand over."""
    n_detections: int = 0
    """How many detections the unchanged frame has."""

    @classmethod
    def of(cls, detection: Detection, settings: Settings, names: Mapping[int, str]) -> "Target":
        wanted, against = (
            class_number(name, names) for name in (settings.target_class, settings.against_class)
        )
        wanted = detection.class_id if wanted is None else wanted
        if wanted == against:
            raise bad_setting(f"The margin of {settings.against_class} over itself is always 0.")
        fixed = settings.identity_mode == "fixed_candidate"
        return cls(detection, settings.score_type, fixed, settings.iou_threshold, wanted, against)

    def pick(self, scores: Tensor) -> Tensor:
        """The explained number, from scores whose last axis is the classes."""
        own = scores[..., self.class_id]
        return own if self.against is None else own - scores[..., self.against]

    def read(self, prediction: Prediction, found: Detection) -> float:
        if found.candidate is None:
            return found.confidence
        scores = prediction.scores(prediction.index(found.candidate), self.score_type)
        return float(self.pick(scores[0]))


class Match(NamedTuple):
    status: Status
    found: Detection | None = None
    iou: float = math.nan
    overlapping: int = 0


def match(detections: Sequence[Detection], target: Target) -> Match:
    """Apply re-detection's tests in their order."""
    original = target.detection
    overlaps = [(original.iou(found), found) for found in detections]
    close = [pair for pair in overlaps if pair[0] >= target.iou_threshold]
    same = [pair for pair in close if pair[1].class_id == original.class_id]
    if not close:
        touched = any(iou > 0 for iou, _ in overlaps)
        return Match(Status.UNMATCHED if touched else Status.DISAPPEARED)
    iou, found = max(same or close, key=lambda pair: (pair[0], pair[1].confidence))
    status = {0: Status.CLASS_CHANGED, 1: Status.MATCHED}.get(len(same), Status.AMBIGUOUS)
    return Match(status, found, iou, len(same))


def follow(prediction: Prediction, target: Target, *, nms: bool = True) -> Outcome:
    """What became of the target on one changed frame of the plain pass."""
    if not target.fixed:
        return _redetect(prediction, target)
    row = target.detection.candidate
    assert row is not None
    rows = prediction.index(row)
    best_class = prediction.scores(rows, "confidence").argmax(1)
    (moved,) = prediction.candidates(rows, best_class)
    score = target.read(prediction, moved)
    if not nms:
        return still_there(target, moved, score, math.nan)
    is_kept = any(found.candidate == row for found in prediction.detections)
    outcome = still_there(target, moved, score, is_kept)
    return with_reported(outcome, _redetect(prediction, target) if target.is_reported else None)


def _redetect(prediction: Prediction, target: Target) -> Outcome:
    if not prediction.finite:
        return Outcome(Status.NON_FINITE)
    matched = match(prediction.detections, target)
    return redetected(matched, lambda found: target.read(prediction, found))


def with_reported(fixed: Outcome, again: Outcome | None) -> Outcome:
    """Add the reported score to a fixed candidate's outcome, given re-detection's on that frame.

    `again` is None for a target that is not reported on the unchanged frame.
    """
    if fixed.status is not Status.OK:
        return fixed
    if again is None or again.redetected != 1:
        found = math.nan if again is None else 0
        return fixed._replace(reported_score=fixed.perturbed_score, handed_over=0, redetected=found)
    handed_over = again.candidate_index != fixed.candidate_index
    return fixed._replace(
        reported_score=again.perturbed_score, handed_over=handed_over, redetected=1
    )


def still_there(target: Target, moved: Detection, score: float, kept: float) -> Outcome:
    """The outcome for a fixed candidate, given as a detection of its best class."""
    if not math.isfinite(score + sum(moved.box)):
        return Outcome(Status.NON_FINITE)
    iou = target.detection.iou(moved)
    return Outcome(Status.OK, score, iou, _row(moved), kept, moved.class_id, *_outline(moved))


def redetected(matched: Match, score_of: Callable[[Detection], float]) -> Outcome:
    status, found, iou, overlapping = matched
    if found is None:
        return not_found(status)
    score = score_of(found) if overlapping else math.nan
    if overlapping and not math.isfinite(score):
        return Outcome(Status.NON_FINITE)
    outcome = Outcome(status, score, iou, _row(found), math.nan, math.nan, *_outline(found))
    return outcome._replace(
        matched_score=found.confidence if overlapping else math.nan,
        matched_class=found.class_id,
        n_overlapping=overlapping,
        redetected=overlapping > 0,
    )


def not_found(status: Status) -> Outcome:
    """The outcome when re-detection finds no box in the target's place."""
    return Outcome(status, n_overlapping=0, redetected=0)


def _row(found: Detection) -> float:
    return math.nan if found.candidate is None else found.candidate


def _outline(found: Detection) -> tuple[float, ...]:
    return (*found.box, *(found.obb or ()))


def reproduce(wanted: Detection, detections: Sequence[Detection]) -> Detection:
    """The loaded model's own detection for one that may come from a file or another model."""
    if found := same_detection(wanted, detections):
        return found
    seen = "it detects nothing on this frame"
    if detections:
        nearest = min(
            detections, key=lambda d: (-wanted.iou(d), math.dist(d.box.centre, wanted.box.centre))
        )
        overlap = wanted.iou(nearest)
        seen = f"its nearest is {nearest.label} at {nearest.box.text} with IoU {overlap:.2f}"
    raise ExplainError(
        ErrorCode.TARGET_NOT_REPRODUCED,
        f"The model does not find the detection {wanted.label} again ({seen}): it may come from "
        "another model, a flipped frame, another colour order or a lossy recording.",
    )
