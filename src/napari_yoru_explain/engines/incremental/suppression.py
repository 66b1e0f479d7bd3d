"""NMS on the part of the candidates that was computed, saying only what can be proved.

Scores here are within a tolerance of the plain pass's, and cells outside the windows are unknown.
So a candidate is kept, dropped, or neither.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.outcomes import LOGIT_TOLERANCE, SCORE_TOLERANCE
from napari_yoru_explain.detectors.grid import Suppression

_CLASS_OFFSET = 7680

Flags = NDArray[np.bool_]


def score_slack(scores: Floats) -> Floats:
    """How far the plain pass's probability may lie: a small one errs in proportion."""
    return np.asarray(np.minimum(SCORE_TOLERANCE, 2 * LOGIT_TOLERANCE * scores + 1e-30))


def iou_slack(outlines: Floats, classes: NDArray[np.int64]) -> Floats:
    """Each box's share of an IoU's error. NMS rounds boxes when it shifts them by their class."""
    sides = outlines[:, 2:4] if outlines.shape[1] == 5 else outlines[:, 2:] - outlines[:, :2]
    pixels = 0.005 + 2 * np.spacing(np.float32(_CLASS_OFFSET) * (classes + 1).astype(np.float32))
    return np.asarray(2.5e-4 + 2 * pixels / np.maximum(sides.min(1), 1e-6))


class Contenders(NamedTuple):
    """Pairs of candidate and class that may take part in NMS."""

    patch: NDArray[np.int64]
    row: NDArray[np.int64]
    class_id: NDArray[np.int64]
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

    def take(self, chosen: slice | Flags | NDArray[np.intp]) -> "Contenders":
        return Contenders._make(column[chosen] for column in self)


def suppress(contenders: Contenders, rule: Suppression) -> tuple[Flags, Flags]:
    """Which of one patch's contenders NMS surely keeps, and which it surely drops."""
    certain, classes, scores = contenders.certain, contenders.class_id, contenders.confidence
    kept, dropped = certain & contenders.covered, np.zeros_like(certain)
    if rule.kind != "none" and len(scores) > 1:
        # Entry [i, j] is about i suppressing j.
        margin, slack = score_slack(scores), iou_slack(contenders.outline, classes)
        margin, slack = margin[:, None] + margin, slack[:, None] + slack
        lead, excess = scores[:, None] - scores, rule.overlap(contenders.outline) - rule.iou
        rivals = (classes[:, None] == classes) & ~np.eye(len(scores), dtype=bool)
        may = rivals & (lead >= -margin) & (excess >= -slack)
        must = rivals & (lead > margin) & (excess > slack)
        eligible, kept = kept, kept & ~may.any(0)
        if rule.kind == "matrix":
            dropped = must[certain].any(0)
        while rule.kind == "greedy" and (must[kept].any(0) != dropped).any():
            dropped = must[kept].any(0)
            kept = eligible & ~may[~dropped].any(0)
    if (~dropped).sum() > rule.limit:
        # Only the strongest are reported, so count all that may come before each.
        highest = np.sort((scores + score_slack(scores))[~dropped])
        no_weaker = len(highest) - np.searchsorted(highest, scores - score_slack(scores))
        kept &= no_weaker <= rule.limit
    return kept, dropped
