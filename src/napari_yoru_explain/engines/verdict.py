"""Each changed frame's outcome from its contenders, or None if they do not prove it."""

import math
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection, upright_and_rotated
from napari_yoru_explain.core.outcomes import Outcome, Status
from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.engines.contenders import (
    MAX_CONTENDERS,
    Contenders,
    Flags,
    iou_slack,
    score_slack,
)
from napari_yoru_explain.engines.following import (
    Target,
    match,
    not_found,
    redetected,
    still_there,
    with_reported,
)
from napari_yoru_explain.engines.suppression import suppress

_TOUCH = 0.25  # pixels within which two boxes may or may not overlap on the plain pass


class _Entry(NamedTuple):
    """A contender after NMS. It is the target's own candidate, or one that may be reported."""

    found: Detection
    iou: float
    """With the target's original box."""
    score: float
    kept: bool
    dropped: bool
    iou_slack: float
    score_slack: float


def verdicts(
    contenders: Contenders,
    usable: Flags,
    target: Target,
    rule: Suppression | None,
    *,
    saw_everything: bool,
) -> list[Outcome | None]:
    """An outcome for each of the frames that are marked as usable, if it can be proved.

    A fixed candidate must be among the contenders, whatever its score. Without a rule, NMS is not
    looked at. `saw_everything` says that no part of the head's maps was left out.
    """
    usable = usable & (np.bincount(contenders.patch, minlength=len(usable)) <= MAX_CONTENDERS)
    entries = _entries(contenders.take(usable[contenders.patch]), len(usable), target, rule)
    outcomes: list[Outcome | None] = [None] * len(usable)
    for patch in np.flatnonzero(usable).tolist():
        if target.fixed:
            outcomes[patch] = _fixed_outcome(entries[patch], target, nms=rule is not None)
        else:
            outcomes[patch] = _redetect_outcome(entries[patch], target, saw_everything)
    return outcomes


def _entries(
    contenders: Contenders, count: int, target: Target, rule: Suppression | None
) -> list[list[_Entry]]:
    kept, dropped = np.zeros_like(contenders.certain), np.ones_like(contenders.certain)
    if rule is not None:
        kept, dropped = suppress(contenders, rule)
        dropped |= contenders.confidence < rule.conf - score_slack(contenders.confidence)
    chosen = ~dropped
    if target.fixed:
        chosen &= contenders.class_id == target.detection.class_id
        if contenders.in_frame.shape[1] == 4:  # on a crowded frame, few come near the target
            near = _grown(target.detection).box
            low, high = contenders.in_frame[:, :2], contenders.in_frame[:, 2:]
            chosen &= ((low <= near[2:]) & (high >= near[:2])).all(1)
        chosen |= contenders.row == target.detection.candidate
    left = contenders.take(chosen)
    columns = (
        *(left.patch, left.row, left.class_id, left.confidence, left.in_frame, left.score),
        *(kept[chosen] & left.has_mask, dropped[chosen]),
        *(2 * iou_slack(left.in_frame, left.class_id), 2 * score_slack(left.confidence)),
    )
    entries: list[list[_Entry]] = [[] for _ in range(count)]
    for patch, row, class_id, confidence, outline, *rest in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        box, obb = upright_and_rotated(outline)
        found = Detection(box, confidence, class_id, obb=obb, candidate=row)
        entries[patch].append(_Entry(found, target.detection.iou(found), *rest))
    return entries


def _fixed_outcome(entries: list[_Entry], target: Target, *, nms: bool) -> Outcome | None:
    classes = [one for one in entries if one.found.candidate == target.detection.candidate]
    own = max(classes, key=lambda one: one.found.confidence)
    if sum(one.found.confidence >= own.found.confidence - own.score_slack for one in classes) > 1:
        return None
    if not nms:
        return still_there(target, own.found, own.score, math.nan)
    if not (own.kept or own.dropped):
        return None
    outcome = still_there(target, own.found, own.score, float(own.kept))
    if not target.is_reported:
        return with_reported(outcome, None)
    class_id = target.detection.class_id
    rivals = [one for one in entries if not one.dropped and one.found.class_id == class_id]
    again = _best_match(rivals, target)
    return None if again is None else with_reported(outcome, again)


def _may_match(entries: list[_Entry], target: Target) -> list[_Entry]:
    return [one for one in entries if one.iou >= target.iou_threshold - one.iou_slack]


def _surely_matches(one: _Entry, target: Target) -> bool:
    return one.kept and one.iou > target.iou_threshold + one.iou_slack


def _clear_winner(entries: list[_Entry]) -> _Entry | None:
    best = max(entries, key=lambda one: one.iou)
    level = sum(one.iou >= best.iou - max(one.iou_slack, best.iou_slack) for one in entries)
    return best if level == 1 else None


def _best_match(rivals: list[_Entry], target: Target) -> Outcome | None:
    """Re-detection's winner among those of the target's class that NMS may have kept.

    Only the winner must be proved, since the reported score is the same if there are others.
    """
    if not (close := _may_match(rivals, target)):
        return not_found(Status.UNMATCHED)
    best = _clear_winner(close)
    if best is None or not _surely_matches(best, target):
        return None
    return redetected(match([best.found], target), lambda _: best.score)


def _redetect_outcome(alive: list[_Entry], target: Target, saw_everything: bool) -> Outcome | None:
    """The contenders hold every candidate that could match; only whole maps prove an absence."""
    original, close = target.detection, _may_match(alive, target)
    if deciding := [one for one in close if one.found.class_id == original.class_id] or close:
        best = _clear_winner(deciding)
        if best is None or not all(_surely_matches(one, target) for one in deciding):
            return None
        return redetected(match([one.found for one in deciding], target), lambda _: best.score)
    if any(one.kept and one.iou > one.iou_slack for one in alive):
        return not_found(Status.UNMATCHED)
    if saw_everything and not any(_grown(original).iou(_grown(one.found)) for one in alive):
        return not_found(Status.DISAPPEARED)
    return None


def _grown(one: Detection) -> Detection:
    box = Box(*np.add(one.box, (-_TOUCH, -_TOUCH, _TOUCH, _TOUCH)))
    obb = one.obb and RotatedBox(*np.add(one.obb, (0, 0, 2 * _TOUCH, 2 * _TOUCH, 0)))
    return Detection(box, one.confidence, one.class_id, obb=obb)
