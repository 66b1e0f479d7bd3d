"""The leading candidates of many changed frames, from which both fast engines decide outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.outcomes import LOGIT_TOLERANCE, SCORE_TOLERANCE
from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.engines.following import Target

MAX_CONTENDERS = 1500  # on one frame; with more, a plain pass is quicker than the proof
_CLASS_OFFSET = 7680

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]


def score_slack(scores: Floats) -> Floats:
    """How far the plain pass's probability may lie: a small one errs in proportion."""
    return np.asarray(np.minimum(SCORE_TOLERANCE, 2 * LOGIT_TOLERANCE * scores + 1e-30))


def iou_slack(outlines: Floats, classes: Integers) -> Floats:
    """Each box's share of an IoU's error. NMS rounds boxes when it shifts them by their class."""
    sides = outlines[:, 2:4] if outlines.shape[1] == 5 else outlines[:, 2:] - outlines[:, :2]
    pixels = 0.005 + 2 * np.spacing(np.float32(_CLASS_OFFSET) * (classes + 1).astype(np.float32))
    return np.asarray(2.5e-4 + 2 * pixels / np.maximum(np.minimum(*sides.T), 1e-6))


def lowest_that_matters(target: Target, rule: Suppression, own: Floats, *, nms: bool) -> Floats:
    """For each frame, given the target's confidence, that below which no candidate matters."""
    floor = np.full(len(own), rule.conf)
    if target.fixed and not (nms and target.is_reported):
        floor = np.maximum(floor, own)  # nothing weaker can suppress it, and nothing else is asked
    return np.asarray(floor - 2 * score_slack(floor))


class Contenders(NamedTuple):
    """Pairs of candidate and class that may take part in NMS."""

    patch: Integers
    """Which of the changed frames it is on."""
    row: Integers
    class_id: Integers
    confidence: Floats
    score: Floats
    """The explained score."""
    certain: Flags
    """Clearly above the threshold, and clearly the candidate's best class."""
    outline: Floats
    """On the canvas, as NMS compares them."""
    in_frame: Floats
    covered: Flags
    """Every cell that could suppress it was computed."""
    has_mask: Flags
    """Its mask is proved not to be empty, or the model makes none."""

    @classmethod
    def joined(cls, tables: Sequence["Contenders"]) -> "Contenders":
        if tables:
            return cls._make(np.concatenate(column) for column in zip(*tables, strict=True))
        whole, real, flag = (np.zeros(0, kind) for kind in (np.int64, float, bool))
        boxes = np.zeros((0, 4))
        return cls(whole, whole, whole, real, real, flag, boxes, boxes, flag, flag)

    def take(self, chosen: Flags | NDArray[np.intp]) -> "Contenders":
        return Contenders._make(column[chosen] for column in self)


class Candidates(NamedTuple):
    """The same columns as in `Contenders`, with one row for each candidate."""

    patch: Integers
    row: Integers
    confidences: Floats
    """It has a column for each class."""
    score: Floats
    outline: Floats
    in_frame: Floats
    has_mask: Flags

    def contenders(self, target: Target, rule: Suppression) -> Contenders:
        """Each candidate under every class with which it may be reported."""
        confidences = self.confidences
        slack, best = score_slack(confidences), confidences.max(1, keepdims=True)
        entered = confidences >= best - 2 * score_slack(best)
        certain = confidences > rule.conf + slack
        if rule.kind == "none":  # each class that passes is a detection, and counts to the limit
            passing = confidences >= rule.conf - slack
            entered = entered | passing if target.fixed else passing
        else:
            certain &= entered.sum(1, keepdims=True) == 1
        which, class_id = entered.nonzero()
        return Contenders(
            self.patch[which],
            self.row[which],
            class_id,
            confidences[which, class_id],
            self.score[which],
            certain[which, class_id],
            self.outline[which],
            self.in_frame[which],
            np.ones(len(which), bool),
            self.has_mask[which],
        )
