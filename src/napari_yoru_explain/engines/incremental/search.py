"""Which cells of the head can matter to the target, and the contenders that they hold."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_yoru_explain.core.boxes import Box, Floats
from napari_yoru_explain.detectors.grid import Grid
from napari_yoru_explain.detectors.letterbox import Letterbox
from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.contenders import (
    Candidates,
    Contenders,
    Flags,
    iou_slack,
    lowest_that_matters,
)
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.engines.incremental.evaluation import Batch
from napari_yoru_explain.engines.incremental.graph import Graph, Operand
from napari_yoru_explain.engines.incremental.planning import Needs
from napari_yoru_explain.engines.masks import MaskProof
from napari_yoru_explain.engines.windows import Windows

_LEAST_IOU = 1e-3  # with less, a rival could come from anywhere

Scope = Sequence[Windows]
"""The cells that are computed on each level."""


class Search:
    def __init__(self, grid: Grid, graph: Graph, letterbox: Letterbox, target: Target) -> None:
        self.grid, self.letterbox, self.target = grid, letterbox, target
        self.maps: Any = graph.result
        self.everything: Scope = [w.whole(graph.cells(level)) for level in self.maps.scores]
        counts = [grid.head.slots * int(w.sizes(level).prod()) for level in self.everything]
        self.first_rows = np.cumsum([0, *counts])
        self.frame = np.array(letterbox.to_canvas(Box(0, 0, *letterbox.frame[::-1])))
        self.box = letterbox.to_canvas(target.detection.box)
        place = target.detection.locator
        self.level, self.slot, y, x = (place[k] for k in ("level", "anchor", "grid_y", "grid_x"))
        self.own_cell = [w.EMPTY] * len(counts)
        self.own_cell[self.level] = np.array([[y, x, y + 1, x + 1]])
        self.mask_cells = w.EMPTY
        if self.maps.prototypes is not None:
            cells = graph.cells(self.maps.prototypes)
            self.has_mask = MaskProof(self.box, letterbox.canvas, cells)
            x0, y0, x1, y1 = self.has_mask.cells
            self.mask_cells = np.array([[y0, x0, y1, x1]])

    def around(self, margin: float) -> Scope:
        """Enough cells as long as the deciding boxes lie within this share of the target's size."""
        width, height = self.box.size
        shift = np.array([width, height, width, height]) * margin
        boxes = np.add(self.box, [shift * (-1, -1, -1, -1), shift, shift * (-1, -1, 1, 1)])
        if (obb := self.target.detection.obb) is not None:
            sides = np.multiply(obb[2:4], self.letterbox.gain) + 2 * margin * max(width, height)
            centres = (boxes[:, :2] + boxes[:, 2:]) / 2
            boxes = np.hstack([centres, np.tile([*sides, obb.angle], (3, 1))])
        scopes = [self.own_cell, self._rivals(boxes, np.full(3, self.target.detection.class_id))]
        if self.target.is_reported:  # re-detection must see every box that could match
            box = np.array([self.box])
            slack = 4 * iou_slack(box, np.zeros(1, int)).max() / self.target.iou_threshold
            scopes.append(self._reach(box, self.target.iou_threshold - slack, clipped=obb is None))
        return [
            reduce(w.hull, np.concatenate(level)[:, None]) for level in zip(*scopes, strict=True)
        ]

    def _rivals(self, outlines: Floats, classes: NDArray[np.int64]) -> Scope:
        """For each box, the cells that could suppress it."""
        rule = self.grid.suppression
        if rule.kind == "none" or not len(outlines):
            return [w.EMPTY] * len(self.everything)
        # A rival that overlaps this much is at least that share of the box's size.
        slack = iou_slack(outlines, classes).max() * (1 + 1 / max(rule.iou, 1e-6))
        return self._reach(outlines, rule.iou - slack, clipped=rule.clipped)

    def _reach(self, boxes: Floats, iou: float, *, clipped: bool) -> Scope:
        if iou <= _LEAST_IOU:
            return self.everything
        scope = []
        for level, bounds in enumerate(self.everything):
            cells = self.grid.head.reach(level, boxes, iou)
            if clipped and boxes.shape[1] == 4:
                # A rival that may touch the frame's edge may have run on beyond it.
                span = (boxes[:, 2:] - boxes[:, :2]) / iou
                low, high = (
                    boxes[:, 2:] - span <= self.frame[:2],
                    boxes[:, :2] + span >= self.frame[2:],
                )
                beyond = np.hstack([low, high]) & np.isfinite(cells)
                cells = np.where(beyond, np.inf * np.array([-1, -1, 1, 1]), cells)
            cells = cells.clip(-1e6, 1e6)[:, [1, 0, 3, 2]]
            corners = np.hstack([np.ceil(cells[:, :2] - 1e-3), np.floor(cells[:, 2:] + 1e-3) + 1])
            scope.append(w.overlap(corners.astype(np.int64), bounds))
        return scope

    def needs(self, scope: Scope, *, nms: bool) -> Needs:
        needs = {
            output: cells
            for level, cells in enumerate(scope)
            for output in (self.maps.scores[level], *self._details(level, nms))
        }
        if nms and self.maps.prototypes is not None:
            needs[self.maps.prototypes] = self.mask_cells
        return needs

    def _details(self, level: int, nms: bool) -> list[Operand]:
        """The maps that are read only at cells whose score could matter."""
        return [
            *self.maps.boxes[level],
            *(self.maps.coefficients[level : level + 1] if nms else ()),
        ]

    def contenders(
        self, batch: Batch, count: int, scope: Scope, *, nms: bool
    ) -> tuple[Contenders, Flags]:
        """The contenders of all patches, and which patches are free of NaN."""
        head, rule = self.grid.head, self.grid.suppression
        levels = [level for level, cells in enumerate(scope) if w.sizes(cells).all()]
        raw = {level: batch.read(self.maps.scores[level], scope[level]) for level in levels}
        finite = reduce(torch.mul, (x.sum((1, 2, 3)).isfinite() for x in raw.values())).numpy()
        confidences = {level: head.scores(raw[level], "confidence").numpy() for level in levels}
        own = (slice(None), *(self.own_cell[self.level] - scope[self.level])[0, :2], self.slot)
        own_confidence = confidences[self.level][own].max(1).astype(float)
        floor = lowest_that_matters(self.target, rule, own_confidence, nms=nms)

        places, needs = {}, dict[Operand, Windows]()
        for level in levels:
            passing = confidences[level].max(4) >= floor[:, None, None, None]
            if self.target.fixed and level == self.level:
                passing[own] = True
            passing[~finite] = False
            places[level] = found = np.argwhere(passing)  # patch, y, x, slot
            windows = w.EMPTY.repeat(count, 0)
            cells = found[:, 1:3] + scope[level][0, :2]
            np.minimum.at(windows[:, :2], found[:, 0], cells)
            np.maximum.at(windows[:, 2:], found[:, 0], cells + 1)
            needs |= dict.fromkeys(self._details(level, nms), windows)
        if nms and self.maps.prototypes is not None:
            needs[self.maps.prototypes] = self.mask_cells
        batch.finish(needs)

        tables = [
            self._on_level(batch, level, scope[level], places[level], raw[level], needs, nms)
            for level in levels
            if len(places[level])
        ]
        every = Contenders.joined(tables)
        finite[every.patch[~np.isfinite(every.outline).all(1)]] = False
        every = every.take(np.flatnonzero(finite[every.patch]))
        if nms:
            rivals = zip(self._rivals(every.outline, every.class_id), scope, strict=True)
            for cells, computed in rivals:
                every.covered[:] &= w.within(cells, computed)
        return every, finite

    def _on_level(
        self,
        batch: Batch,
        level: int,
        scope: Windows,
        places: NDArray[np.int64],
        raw: Tensor,
        needs: Needs,
        nms: bool,
    ) -> Contenders:
        head, rule = self.grid.head, self.grid.suppression
        patch, slot, yx = places[:, 0], places[:, 3], places[:, 1:3] + scope[0, :2]
        cells, each = raw[tuple(places[:, :3].T)], np.arange(len(places))
        confidence = head.scores(cells, "confidence")[each, slot].double().numpy()
        score = self.target.pick(head.scores(cells, self.target.score_type)[each, slot])
        details = []
        for output in self._details(level, nms):
            windows = w.same_size(needs[output], scope)
            details.append(batch.read(output, windows)[patch, *(yx - windows[patch, :2]).T])
        xy = torch.from_numpy(yx[:, ::-1].copy()).float()
        on_canvas = head.outlines(level, torch.from_numpy(slot), xy, details)
        in_frame, outline = self.letterbox.to_frame(on_canvas), on_canvas.double().numpy()
        has_mask = np.ones(len(places), bool)
        if nms and self.maps.prototypes is not None:
            prototypes = batch.read(self.maps.prototypes, self.mask_cells)
            has_mask = self.has_mask(prototypes, patch, details[-1], outline)
        if rule.clipped:
            outline = outline.clip(np.tile(self.frame[:2], 2), np.tile(self.frame[2:], 2))

        height, width = self.everything[level][0, 2:]
        row = self.first_rows[level] + (slot * height + yx[:, 0]) * width + yx[:, 1]
        return Candidates(
            patch,
            row,
            confidence,
            score.double().numpy(),
            outline,
            in_frame.double().numpy(),
            has_mask,
        ).contenders(self.target, rule)
