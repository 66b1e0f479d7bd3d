"""One patch's outcome from its contenders, or None if they do not prove it."""

import numpy as np

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection, upright_and_rotated
from napari_yoru_explain.core.outcomes import Outcome, Status
from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.engines.following import Target, match, redetected, still_there
from napari_yoru_explain.engines.incremental.suppression import (
    Contenders,
    iou_slack,
    score_slack,
    suppress,
)

_TOUCH = 0.25  # pixels within which two boxes may or may not overlap on the plain pass


def _detection(contenders: Contenders, index: int) -> Detection:
    box, obb = upright_and_rotated(contenders.in_frame[index].tolist())
    confidence, class_id = float(contenders.confidence[index]), int(contenders.class_id[index])
    return Detection(box, confidence, class_id, obb=obb, candidate=int(contenders.row[index]))


def fixed_outcome(
    contenders: Contenders, target: Target, rule: Suppression | None
) -> Outcome | None:
    """The contenders include the target's candidate under each class that may be its best."""
    own, *tied = np.flatnonzero(contenders.row == target.detection.candidate).tolist()
    if tied:
        return None
    confidence, is_kept = contenders.confidence[own : own + 1], np.nan
    if rule is not None and confidence < rule.conf - score_slack(confidence):
        is_kept = False
    elif rule is not None:
        kept, dropped = suppress(contenders, rule)
        if not (dropped[own] or (kept[own] and contenders.has_mask[own])):
            return None
        is_kept = kept[own]
    return still_there(target, _detection(contenders, own), contenders.score[own], float(is_kept))


def redetect_outcome(
    contenders: Contenders, target: Target, rule: Suppression, *, saw_everything: bool
) -> Outcome | None:
    """The windows hold every candidate that could match; only whole maps prove an absence."""
    kept, dropped = suppress(contenders, rule)
    alive, proven = contenders.take(~dropped), (kept & contenders.has_mask)[~dropped]
    original = target.detection
    found = [_detection(alive, index) for index in range(len(proven))]
    ious = np.array([original.iou(one) for one in found])
    slack = 2 * iou_slack(alive.in_frame, alive.class_id)
    close = ious >= target.iou_threshold - slack
    same = close & (alive.class_id == original.class_id)
    deciding = same if same.any() else close
    if deciding.any():
        best, *others = np.sort(ious[deciding])[::-1]
        clear = proven & (ious > target.iou_threshold + slack)
        if not clear[deciding].all() or (others and best - others[0] <= slack[deciding].max()):
            return None
        scores = {found[index]: alive.score[index] for index in np.flatnonzero(deciding)}
        return redetected(match(list(scores), target), scores.__getitem__)
    if (proven & (ious > slack)).any():
        return Outcome(Status.UNMATCHED, n_overlapping=0)
    if saw_everything and not any(_grown(original).iou(_grown(one)) for one in found):
        return Outcome(Status.DISAPPEARED, n_overlapping=0)
    return None


def _grown(one: Detection) -> Detection:
    box = Box(*np.add(one.box, (-_TOUCH, -_TOUCH, _TOUCH, _TOUCH)))
    obb = one.obb and RotatedBox(*np.add(one.obb, (0, 0, 2 * _TOUCH, 2 * _TOUCH, 0)))
    return Detection(box, one.confidence, one.class_id, obb=obb)
