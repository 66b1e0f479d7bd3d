"""NMS on many frames' contenders at once, saying only what can be proved.

Scores here may lie a tolerance from the plain pass's, and cells outside the windows are unknown.
So a contender is kept, dropped, or neither.
"""

import numpy as np

from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.engines.contenders import Contenders, Flags, iou_slack, score_slack


def suppress(contenders: Contenders, rule: Suppression) -> tuple[Flags, Flags]:
    """Which contenders NMS surely keeps, and which it surely drops."""
    patch, scores = contenders.patch, contenders.confidence
    kept, dropped = contenders.certain & contenders.covered, np.zeros(len(patch), bool)
    if rule.kind != "none" and len(patch):
        _compete(contenders, rule, kept, dropped)
    for crowded in np.flatnonzero(np.bincount(patch[~dropped]) > rule.limit):
        # Only the strongest are reported, so count all that may come before each.
        alive = np.flatnonzero((patch == crowded) & ~dropped)
        slack = score_slack(scores[alive])
        highest = np.sort(scores[alive] + slack)
        kept[alive] &= len(alive) - np.searchsorted(highest, scores[alive] - slack) <= rule.limit
    return kept & ~dropped, dropped


def _compete(contenders: Contenders, rule: Suppression, kept: Flags, dropped: Flags) -> None:
    """In each round, the strongest undecided one of each frame and class meets the others."""
    scores, outlines, certain = contenders.confidence, contenders.outline, contenders.certain
    margins, slacks = score_slack(scores), iou_slack(outlines, contenders.class_id)
    group = contenders.patch * (contenders.class_id.max() + 1) + contenders.class_id
    waiting = others = np.lexsort((-scores, group))
    while len(waiting):
        is_first = np.diff(group[waiting], prepend=-1) != 0
        leader_of = np.full(group.max() + 1, -1)
        leader_of[group[waiting[is_first]]] = waiting[is_first]
        others = others[leader_of[group[others]] >= 0]
        leaders = leader_of[group[others]]

        lead, margin = scores[leaders] - scores[others], margins[leaders] + margins[others]
        excess = rule.overlap(outlines[leaders], outlines[others]) - rule.iou
        slack = slacks[leaders] + slacks[others]
        kept[leaders[(lead <= margin) & (excess >= -slack) & (leaders != others)]] = False
        beaten = (lead > margin) & (excess > slack)
        if rule.kind == "greedy":
            dropped[others[beaten & kept[leaders]]] = True
            others = others[~dropped[others]]
        else:
            dropped[others[beaten & certain[leaders]]] = True
            dropped[leaders[(lead < -margin) & (excess > slack) & certain[others]]] = True
        waiting = waiting[~is_first & ~dropped[waiting]]
