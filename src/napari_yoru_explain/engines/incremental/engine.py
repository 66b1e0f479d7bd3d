"""Run edits through windows of the network, and give the outcomes that those windows prove."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.outcomes import Outcome, tolerance_of
from napari_yoru_explain.detectors.grid import Grid
from napari_yoru_explain.detectors.letterbox import network_input
from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.contenders import Flags
from napari_yoru_explain.engines.edits import Edits, Finished
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.engines.incremental.allocator import freed_memory_kept
from napari_yoru_explain.engines.incremental.attempts import Attempts
from napari_yoru_explain.engines.incremental.evaluation import (
    MEMORY,
    Batch,
    Unchanged,
    stored_bytes,
)
from napari_yoru_explain.engines.incremental.graph import Graph
from napari_yoru_explain.engines.incremental.lanes import lane_count, side_by_side
from napari_yoru_explain.engines.incremental.planning import changed_cells, needed_cells
from napari_yoru_explain.engines.incremental.search import Scope, Search
from napari_yoru_explain.engines.painting import Painter, changed_pixels
from napari_yoru_explain.engines.verdict import verdicts
from napari_yoru_explain.engines.windows import Windows

_SET_UP_PASSES = 8  # tracing, the unchanged frame and the audit, in plain passes
# How far boxes may move, as a share of their size, for windows to prove the outcome. A patch beside
# the target hardly moves them, and one on it may hand over to a neighbour.
_MARGINS = (0.015, 0.2)
_MAX_BATCH = 32
_BATCH_BYTES = 22e6  # the largest windows of all lanes; more would fall out of the cache
_BATCH_COST = 2e10  # multiplications; bounds the wait for a partial map or for Cancel


class _Job(NamedTuple):
    indices: list[int]
    level: int
    scope: Scope


class IncrementalEngine:
    """For one target and edits inside `area`. It computes nothing until it is run."""

    name = "incremental"

    def __init__(self, grid: Grid, graph: Graph, frame: Frame, target: Target, area: Rect) -> None:
        self.grid, self.graph, self.target = grid, graph, target
        self.tolerance = tolerance_of(target.score_type)
        self.letterbox = grid.letterbox(shape_of(frame))
        self.painter = Painter(self.letterbox, frame)
        self.search = Search(grid, graph, self.letterbox, target)
        self.area = self._on_canvas(np.array([area]))
        # Near the limit on detections, any candidate anywhere may push the target out.
        crowded = target.n_detections > grid.suppression.limit / 2
        self.scopes = [self.search.around(margin) for margin in _MARGINS if not crowded]
        self.scopes.append(self.search.everything)
        self.unchanged: Unchanged | None = None

    def pays_off(self, edits: Edits, *, nms: bool) -> bool:
        """Whether this is clearly faster than the plain engine, within the memory limit."""
        saved = len(edits.rects) * (0.9 - self._share(edits, self._first_scope(nms), nms))
        return saved > _SET_UP_PASSES and stored_bytes(self.graph, self.area) <= MEMORY

    def run(self, edits: Edits, order: Sequence[int], *, nms: bool) -> Iterator[Finished]:
        if self.unchanged is None:
            image = network_input(self.painter.canvas[None], rgb=self.grid.rgb)
            self.unchanged = Unchanged(self.graph, image, self.area)
        scopes = self.scopes if nms else [self.search.own_cell]
        shares = [self._share(edits, scope, nms) for scope in scopes]
        attempts = Attempts(shares, order, self._touch_target(edits))
        while attempts.has_work:
            jobs = (
                _Job(batch, level, scopes[level])
                for chunk, level in attempts.chunks()
                for batch in self._batches(edits, chunk, scopes[level], nms)
                if not attempts.is_hopeless
            )
            with freed_memory_kept():
                for job, outcomes in side_by_side(partial(self._batch, edits, nms), jobs):
                    yield attempts.record(job.indices, job.level, outcomes)

    def _touch_target(self, edits: Edits) -> Flags:
        box = self.target.detection.box
        return np.asarray(((edits.rects[:, :2] < box[2:]) & (edits.rects[:, 2:] > box[:2])).all(1))

    def _share(self, edits: Edits, scope: Scope, nms: bool) -> float:
        """The work for a typical one of these edits, as a share of a whole pass."""
        sample = edits.rects[np.linspace(0, len(edits.rects) - 1, 16).astype(int)]
        costs, _ = self._costs(self._on_canvas(sample), scope, nms)
        nodes = (self.graph.nodes[index] for index in self.graph.live)
        return float(costs.sum(0).mean() / sum(node.cost * math.prod(node.cells) for node in nodes))

    def _first_scope(self, nms: bool) -> Scope:
        return self.scopes[0] if nms else self.search.own_cell

    def _on_canvas(self, rects: NDArray[np.integer]) -> Windows:
        return changed_pixels(self.letterbox, rects)

    def _costs(
        self, pixels: Windows, scope: Scope, nms: bool
    ) -> tuple[NDArray[np.float64], Windows]:
        """Nodes × patches: the work for the score maps, and the windows' height and width."""
        graph, needs = self.graph, self.search.needs(scope, nms=nms)
        nodes = graph.ancestors(self.search.maps.scores)
        plan, _ = needed_cells(graph, changed_cells(graph, pixels), needs, nodes)
        sizes = np.stack([w.sizes(plan.get(i, w.EMPTY.repeat(len(pixels), 0))) for i in nodes])
        return sizes.prod(2) * np.array([[graph.nodes[index].cost] for index in nodes]), sizes

    def _batches(
        self, edits: Edits, chunk: Sequence[int], scope: Scope, nms: bool
    ) -> Iterator[list[int]]:
        """Group patches whose windows are alike, since a batch pays for its largest."""
        costs, sizes = self._costs(self._on_canvas(edits.rects[chunk]), scope, nms)
        nodes = [self.graph.nodes[index] for index in self.graph.ancestors(self.search.maps.scores)]
        cell_bytes = [4 * node.shape[1] if node.operation.reach else 0 for node in nodes]
        largest = (sizes.prod(2).max(1) * cell_bytes).max()
        room = _BATCH_BYTES / max(lane_count(), 2)
        fitting = min(room / max(largest, 1), _BATCH_COST / max(costs.sum(0).max(), 1))
        rounds = math.ceil(len(chunk) / np.clip(fitting, 1, _MAX_BATCH) / lane_count())
        limit = math.ceil(len(chunk) / rounds / lane_count())
        weights = np.array([node.cost for node in nodes])
        sizes = sizes.astype(np.float32)
        left = np.argsort(-costs.sum(0), kind="stable")
        while len(left):
            # The dearest patch that is left, and those that waste least beside it.
            grown = np.maximum(sizes[:, left], sizes[:, left[:1]])
            waste = 2 * weights @ grown.prod(2) - costs[:, left].sum(0)
            taken = np.argsort(waste, kind="stable")[:limit]
            yield [chunk[index] for index in left[taken]]
            left = np.delete(left, taken)

    def _crop(self, edits: Edits, batch: Sequence[int], windows: Windows) -> Tensor:
        return network_input(self.painter.crops(edits, batch, windows), rgb=self.grid.rgb)

    def _batch(self, edits: Edits, nms: bool, job: _Job) -> list[Outcome | bool]:
        """For each patch its outcome, or whether whole maps might prove one."""
        assert self.unchanged is not None
        indices, _, scope = job
        pixels, search = self._on_canvas(edits.rects[indices]), self.search
        crop = partial(self._crop, edits, indices)
        batch = Batch(
            self.unchanged, pixels, crop, search.needs(scope, nms=nms), search.maps.scores
        )
        contenders, finite = search.contenders(batch, len(indices), scope, nms=nms)
        saw_everything = np.array_equal(scope, search.everything)
        decide = partial(verdicts, target=self.target, rule=self.grid.suppression if nms else None)
        outcomes = decide(contenders, finite, saw_everything=saw_everything)
        if all(outcomes):
            return [outcome or False for outcome in outcomes]
        hopeful = contenders._replace(covered=np.ones_like(contenders.covered))
        hopes = decide(hopeful, finite, saw_everything=True)
        return [outcome or hope is not None for outcome, hope in zip(outcomes, hopes, strict=True)]
