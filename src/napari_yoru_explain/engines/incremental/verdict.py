"""One patch's outcome from its contenders, or None if they do not prove it."""

import numpy as np

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection, upright_and_rotated
from napari_yoru_explain.core.outcomes import Outcome, Status
from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.engines.following import (
    Target,
    match,
    not_found,
    redetected,
    still_there,
    with_reported,
)
from napari_yoru_explain.engines.incremental.suppression import (
    Contenders,
    Flags,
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
    """The contenders include the target's candidate under each class that may be its best.

    Without a rule, NMS is not looked at.
    """
    classes = np.flatnonzero(contenders.row == target.detection.candidate)
    confidences = contenders.confidence[classes]
    own, best = int(classes[confidences.argmax()]), confidences.max(keepdims=True)
    if (confidences >= best - 2 * score_slack(best)).sum() > 1:
        return None
    moved, score = _detection(contenders, own), contenders.score[own]
    if rule is None:
        return still_there(target, moved, score, np.nan)
    kept, dropped = suppress(contenders, rule)
    kept &= contenders.has_mask
    dropped |= contenders.confidence < rule.conf - score_slack(contenders.confidence)
    if not (kept[own] or dropped[own]):
        return None
    outcome = still_there(target, moved, score, float(kept[own]))
    if not target.is_reported:
        return with_reported(outcome, None)
    rivals = ~dropped & (contenders.class_id == target.detection.class_id)
    again = _best_match(contenders.take(rivals), kept[rivals], target)
    return None if again is None else with_reported(outcome, again)


def _best_match(rivals: Contenders, proven: Flags, target: Target) -> Outcome | None:
    """Re-detection's winner among those of the target's class that NMS may have kept.

    Only the winner must be proved, since the reported score is the same if there are others.
    """
    found = [_detection(rivals, index) for index in range(len(proven))]
    ious = np.array([target.detection.iou(one) for one in found])
    slack = 2 * iou_slack(rivals.in_frame, rivals.class_id)
    if not (ious >= target.iou_threshold - slack).any():
        return not_found(Status.UNMATCHED)
    best = int(ious.argmax())
    is_clear = ious[best] > target.iou_threshold + slack[best]
    is_alone = (ious >= ious[best] - np.maximum(slack, slack[best])).sum() == 1
    if not (proven[best] and is_clear and is_alone):
        return None
    return redetected(match([found[best]], target), lambda _: rivals.score[best])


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
        return not_found(Status.UNMATCHED)
    if saw_everything and not any(_grown(original).iou(_grown(one)) for one in found):
        return not_found(Status.DISAPPEARED)
    return None


def _grown(one: Detection) -> Detection:
    box = Box(*np.add(one.box, (-_TOUCH, -_TOUCH, _TOUCH, _TOUCH)))
    obb = one.obb and RotatedBox(*np.add(one.obb, (0, 0, 2 * _TOUCH, 2 * _TOUCH, 0)))
    return Detection(box, one.confidence, one.class_id, obb=obb)
