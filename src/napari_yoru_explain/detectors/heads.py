"""The two kinds of YOLO head, with the proofs of how far a cell's boxes can reach."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.grid import Head
from napari_yoru_explain.detectors.letterbox import corners_from_centres

_SAFETY = 1.02  # for a maximum that is taken on a grid, and a resizing that is not quite square


def objectness_scores(values: Tensor, score_type: ScoreType) -> Tensor:
    """A score for each class from rows of 4 box numbers, objectness and the classes.

    The rows hold logits for a logit score, and probabilities for the others.
    """
    objectness, classes = values[..., 4:5], values[..., 5:]
    if score_type in ("obj_prob", "obj_logit"):
        return objectness.expand_as(classes)
    return classes if score_type in ("cls_prob", "cls_logit") else classes * objectness


def unbounded(count: int) -> Floats:
    return np.tile([-np.inf, -np.inf, np.inf, np.inf], (count, 1))


class AnchorHead(Head):
    """YOLOv5's head: a box's centre lies within a cell of its own, its size under four anchors."""

    def __init__(self, strides: Sequence[int], anchors: Tensor) -> None:
        self.strides = strides
        self.anchors = anchors
        """Levels × slots × (width, height), in pixels."""
        self.slots = anchors.shape[1]

    def scores(self, cells: Tensor, score_type: ScoreType) -> Tensor:
        values = cells.unflatten(-1, (self.slots, -1))
        return objectness_scores(values if "logit" in score_type else values.sigmoid(), score_type)

    def outlines(self, level: int, slots: Tensor, xy: Tensor, cells: Sequence[Tensor]) -> Tensor:
        values = cells[0].unflatten(-1, (self.slots, -1))[torch.arange(len(slots)), slots, :4]
        doubled = values.sigmoid() * 2
        centres = (doubled[:, :2] + (xy - 0.5)) * self.strides[level]
        sizes = doubled[:, 2:] ** 2 * self.anchors[level, slots]
        return corners_from_centres(torch.cat([centres, sizes], 1))

    def reach(self, level: int, boxes: Floats, iou: float) -> Floats:
        # Along x, for a box of w × h and a rival of width u that overlaps it by o. The rival does
        # best at height h/k, with k = max(1, h / its greatest height). IoU ≥ t then needs
        # o ≥ t(kw + u)/(1 + t), and the centres are (w + u)/2 − o apart. That grows with u, which
        # o ≤ w limits to w((1 + t)/t − k). Since o ≤ u, a rival narrower than tkw has no chance.
        size = np.maximum(boxes[:, None, 2:] - boxes[:, None, :2], 1e-6)
        largest = 4 * self.anchors[level].numpy()
        k = np.maximum(size / largest, 1)[..., ::-1]
        u = np.minimum(largest, size * ((1 + iou) / iou - k))
        apart = (size + u) / 2 - iou * (k * size + u) / (1 + iou)
        possible = (u >= iou * k * size).all(-1, keepdims=True)
        apart = np.where(possible, apart, -np.inf).max(1)
        centres, stride = (boxes[:, :2] + boxes[:, 2:]) / 2, self.strides[level]
        return np.hstack([(centres - apart) / stride - 1.5, (centres + apart) / stride + 0.5])


class PointHead(Head):
    """An anchor-free head: each side of a box lies 0 to `bins` − 1 strides from the cell's centre.

    With a single bin the distances are free, so nothing is known about the box.
    """

    def __init__(self, strides: Sequence[int], bins: int) -> None:
        self.strides = strides
        self.bins = bins

    def scores(self, cells: Tensor, score_type: ScoreType) -> Tensor:
        return (cells if score_type == "cls_logit" else cells.sigmoid()).unsqueeze(-2)

    def distances(self, cells: Tensor) -> Tensor:
        """Left, top, right and bottom, in strides."""
        if self.bins == 1:
            return cells
        shares = torch.unflatten(cells, -1, (4, self.bins)).softmax(-1)
        return shares @ torch.arange(float(self.bins))

    def outlines(self, level: int, slots: Tensor, xy: Tensor, cells: Sequence[Tensor]) -> Tensor:
        before, after = self.distances(cells[0]).chunk(2, 1)
        return torch.cat([xy + 0.5 - before, xy + 0.5 + after], 1) * self.strides[level]

    def reach(self, level: int, boxes: Floats, iou: float) -> Floats:
        # A rival with IoU ≥ t spans at most w/t together with the box, and covers at least tw of
        # it. Its cell's centre lies inside it, no further than `arm` from either side.
        if self.bins == 1:
            return unbounded(len(boxes))
        low, high, stride = boxes[:, :2], boxes[:, 2:], self.strides[level]
        size, arm = high - low, (self.bins - 1) * stride
        first = np.maximum(high - size / iou, low + iou * size - arm)
        last = np.minimum(low + size / iou, high - iou * size + arm)
        return np.asarray(np.hstack([first, last]) / stride - 0.5)


class RotatedHead(PointHead):
    """An anchor-free head with an angle. A cell's centre lies inside its rotated box."""

    def __init__(
        self, strides: Sequence[int], bins: int, angle: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(strides, bins)
        self.angle = angle

    def outlines(self, level: int, slots: Tensor, xy: Tensor, cells: Sequence[Tensor]) -> Tensor:
        before, after = self.distances(cells[0]).chunk(2, 1)
        angle = self.angle(cells[1])
        along, across = ((after - before) / 2).chunk(2, 1)
        cos, sin = angle.cos(), angle.sin()
        centres = torch.cat([along * cos - across * sin, along * sin + across * cos], 1) + xy + 0.5
        return torch.cat([torch.cat([centres, before + after], 1) * self.strides[level], angle], 1)

    def reach(self, level: int, boxes: Floats, iou: float) -> Floats:
        """Rotated outlines are compared as NMS does, by their Gaussians. An upright box stands
        for any outline inside it, and is compared as re-detection does, by the polygons."""
        if self.bins == 1:
            return unbounded(len(boxes))
        if boxes.shape[1] == 5:
            centres, (width, height, angle) = boxes[:, :2], boxes[:, 2:].T
            cos, sin = np.cos(angle), np.sin(angle)
            sides = np.hypot([width * cos, width * sin], [height * sin, height * cos]).T
            apart = sides / math.sqrt(12) * _deviations_apart(iou)
        else:
            # Along an axis, a rectangle's area is at most as bunched as a triangle's. So to have
            # the share t of its area over the box, it must have 1 − √(1 − t) of its length there.
            centres, share = (boxes[:, :2] + boxes[:, 2:]) / 2, 1 - math.sqrt(1 - iou)
            apart = (boxes[:, 2:] - boxes[:, :2]) * (1 / share - 0.5)
        apart = apart * _SAFETY
        return np.asarray(np.hstack([centres - apart, centres + apart]) / self.strides[level] - 0.5)


def _deviations_apart(overlap: float) -> float:
    """How far from a box's centre, in its standard deviations along an axis, a rival can reach."""
    # The overlap is 1 − √(1 − exp(−B)), for the Bhattacharyya distance B. Along one axis B is no
    # greater, and is d²/(4(1 + s²)) + ln((1 + s²)/2s)/2 for a rival of deviation s at a distance d.
    # No point of a rectangle lies more than √6 deviations from its centre.
    limit = -math.log1p(-((1 - overlap) ** 2))
    s = np.linspace(1, 2 * math.exp(2 * limit), 500)
    left = limit - np.log((1 + s**2) / (2 * s)) / 2
    return float(np.max((2 * np.sqrt((1 + s**2) * abs(left)) + math.sqrt(6) * s)[left >= 0]))
