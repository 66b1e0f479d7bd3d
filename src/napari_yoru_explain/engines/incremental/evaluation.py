"""Evaluate a graph on a window for each patch, taking all other cells from the unchanged frame.

A batch's windows are grown to one size. The added cells are harmless: if they lie outside the
changed cone they come out right, and otherwise no output that was asked for reads them.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.incremental.graph import Graph, Node, Operand, nodes_of
from napari_yoru_explain.engines.incremental.operations import CONVOLUTIONS
from napari_yoru_explain.engines.incremental.planning import (
    Needs,
    Plan,
    changed_cells,
    needed_cells,
)
from napari_yoru_explain.engines.windows import Windows


class Piece(NamedTuple):
    """Windows of one size from a map, as batch × rows × columns × channels."""

    data: Tensor
    windows: Windows


Value = Piece | list[Tensor]
"""A node that is computed whole has a tensor for each patch."""


MEMORY = 500e6  # bytes for stored activations; batches need the rest of 1 GB


def footprint(graph: Graph, area: Windows) -> tuple[Plan, Plan]:
    """For patches anywhere in `area`: the cells that can change, and those that can be read."""
    bounds = changed_cells(graph, area)
    needs = {output: w.whole(graph.cells(output)) for output in graph.outputs}
    _, read = needed_cells(graph, bounds, needs, graph.live)
    return bounds, {i: w.overlap(read[i], w.whole(graph.nodes[i].cells)) for i in read}


def passed_on(graph: Graph, pixels: Windows) -> set[int]:
    """The nodes of which these patches never read an unchanged cell, if every cone is computed."""
    changed, needed = changed_cells(graph, pixels), set(nodes_of(graph.outputs))
    for index in graph.live[1:]:
        in_place = graph.nodes[index].operation.reach == w.SAME_CELL
        for source in graph.sources[index]:
            if not (in_place and np.array_equal(changed[index], changed[source])):
                needed.add(source)
    return set(graph.live) - needed


def stored_bytes(graph: Graph, area: Windows, left_out: Collection[int] = ()) -> int:
    """What `Unchanged` would keep."""
    _, read = footprint(graph, area)
    read = {index: cells for index, cells in read.items() if index not in left_out}
    per_cell = {i: math.prod(graph.nodes[i].shape) / math.prod(graph.nodes[i].cells) for i in read}
    return int(4 * sum(w.sizes(read[i]).prod() * per_cell[i] for i in read))


class Unchanged:
    """The unchanged frame's activations, as far as patches inside `area` can ever read them."""

    def __init__(
        self, graph: Graph, image: Tensor, area: Windows, left_out: Collection[int] = ()
    ) -> None:
        self.graph = graph
        self.bounds, read = footprint(graph, area)
        self.values: dict[int, Value] = {}
        everything = {index: w.whole(graph.nodes[index].cells) for index in graph.live}
        batch = _Evaluation(graph, {}, 1)
        batch.values[0] = batch.piece(image, everything[0])

        def keep(index: int) -> None:
            if index not in read or index in left_out:
                return
            value = batch.values[index]
            if isinstance(value, Piece):
                top, left, bottom, right = read[index][0].tolist()
                cells = value.data[:, top:bottom, left:right]
                # A copy of a part lets go of the rest.
                value = Piece(
                    cells if cells.shape == value.data.shape else cells.clone(), read[index]
                )
            self.values[index] = value

        keep(0)
        whole = [index for index in read if graph.nodes[index].operation.reach is None]
        batch.compute(everything, graph.live[1:], everything, keep=whole, after=keep)


class Batch:
    """Some patches on their way through the graph.

    The `first` outputs are computed at once. The others cost nothing until `finish` asks for
    them, on cells that must lie within `needs`.
    """

    def __init__(
        self,
        unchanged: Unchanged,
        pixels: Windows,
        crop: Callable[[Windows], Tensor],
        needs: Needs,
        first: Sequence[Operand],
    ) -> None:
        self.graph = graph = unchanged.graph
        self.bounds = unchanged.bounds
        self.changed = changed_cells(graph, pixels)
        self.evaluation = _Evaluation(graph, unchanged.values, len(pixels))
        plan, _ = needed_cells(graph, self.changed, needs, graph.live)
        if 0 in plan:
            windows = w.same_size(plan[0], self.bounds[0])
            self.evaluation.values[0] = self.evaluation.piece(crop(windows), windows)
        now = set(graph.ancestors(first))
        self.later = [index for index in graph.live if index not in now]
        keep = {*nodes_of(needs), *(i for index in self.later for i in graph.sources[index])}
        self.evaluation.compute(plan, [i for i in plan if i and i in now], self.bounds, keep)

    def finish(self, needs: Needs) -> None:
        plan, _ = needed_cells(self.graph, self.changed, needs, self.later)
        self.evaluation.compute(plan, list(plan), self.bounds, nodes_of(self.graph.outputs))

    def read(self, output: Operand, windows: Windows) -> Tensor:
        """Windows of one size from an output, as batch × rows × columns × channels."""
        return self.evaluation.gather(output, windows)


def whole_outputs(
    unchanged: Unchanged, pixels: Windows, crop: Callable[[Windows], Tensor]
) -> list[Tensor]:
    """Compute all that the patches change. Each output is batch × channels × rows × columns."""
    graph, bounds = unchanged.graph, unchanged.bounds
    changed, batch = changed_cells(graph, pixels), _Evaluation(graph, unchanged.values, len(pixels))
    windows = w.same_size(pixels, bounds[0])
    batch.values[0] = batch.piece(crop(windows), windows)
    nodes = [index for index in graph.live[1:] if w.sizes(changed[index]).any()]
    batch.compute(changed, nodes, bounds, nodes_of(graph.outputs))
    outputs = (batch.gather(output, w.whole(graph.cells(output))) for output in graph.outputs)
    return [output.permute(0, 3, 1, 2) for output in outputs]


class _Evaluation:
    def __init__(self, graph: Graph, unchanged: dict[int, Value], count: int) -> None:
        self.graph = graph
        self.unchanged = unchanged
        self.count = count
        self.values: dict[int, Value] = {}

    def piece(self, maps: Tensor, windows: Windows) -> Piece:
        cells = maps.permute(0, 2, 3, 1)
        return Piece(cells.contiguous() if self.graph.channels_last else cells, windows)

    @torch.no_grad()
    def compute(
        self,
        plan: Plan,
        nodes: Sequence[int],
        bounds: Plan,
        keep: Collection[int],
        after: Callable[[int], None] = lambda index: None,
    ) -> None:
        sources = self.graph.sources
        readers = Counter([*keep, *(source for index in nodes for source in sources[index])])
        for step in self._steps(nodes):
            read = [source for index in step for source in sources[index]]
            readers.subtract(read)
            node = self.graph.nodes[step[0]]
            if node.operation.reach is None:
                self._whole_nodes(step, [index for index in step if readers[index]])
            else:
                self.values[step[0]] = self._node(node, w.same_size(plan[step[0]], bounds[step[0]]))
            for index in step:
                after(index)
            for source in read:
                if not readers[source]:
                    self.values.pop(source, None)

    def _steps(self, nodes: Sequence[int]) -> list[list[int]]:
        """Each node that has windows alone, and runs of those that are computed whole together."""
        graph, steps = self.graph, list[list[int]]()
        for index in nodes:
            node, run = graph.nodes[index], steps[-1] if steps else []
            joins = bool(run) and not (node.operation.reach or graph.nodes[run[0]].operation.reach)
            inner = (one for one in node.operands if set(run).intersection(nodes_of([one])))
            if joins and all(map(graph.is_one_node, inner)):
                run.append(index)
            else:
                steps.append([index])
        return steps

    def _whole_nodes(self, indices: list[int], wanted: list[int]) -> None:
        """One patch at a time through all of them: a batch of attention would leave the cache."""
        nodes = [self.graph.nodes[index] for index in indices]
        operands = {operand for node in nodes for operand in node.operands}
        inner = {one: one.parts[0].node for one in operands if one.parts[0].node in indices}
        outer = {one: self._whole(one) for one in operands - inner.keys()}
        results: dict[int, list[Tensor]] = {index: [] for index in wanted}
        for patch in range(self.count):
            own: dict[int, Tensor] = {}
            for index, node in zip(indices, nodes, strict=True):
                inputs = (own[inner[x]] if x in inner else outer[x][patch] for x in node.operands)
                own[index] = node.operation.function(*inputs)
            for index in wanted:
                results[index].append(own[index])
        self.values.update(results)

    def _node(self, node: Node, windows: Windows) -> Piece:
        function, reach, fill = node.operation.function, node.operation.reach, node.operation.fill
        assert reach is not None
        read = reach.read(windows)
        if reach.zoom != (1, 1):  # whole input cells give a little more than was asked for
            read = w.same_size(read, w.whole(self.graph.cells(node.operands[0])))
            windows = reach.touched(read)
        elif isinstance(function, CONVOLUTIONS) and any(reach.pad):
            # Along an axis that is computed from end to end, padding needs no copy.
            top, left, bottom, right = windows[0].tolist()
            across = bottom - top == node.cells[0], right - left == node.cells[1]
            if any(across):
                read = np.where(across * 2, w.whole(self.graph.cells(node.operands[0])), read)
                function = partial(function, pad=tuple(np.multiply(across, reach.pad).tolist()))
        maps = (self.gather(operand, read, fill).permute(0, 3, 1, 2) for operand in node.operands)
        return self.piece(function(*maps), windows)

    def _whole(self, operand: Operand) -> list[Tensor]:
        index = operand.parts[0].node
        node, value = self.graph.nodes[index], self.values.get(index, self.unchanged.get(index))
        if isinstance(value, list) and self.graph.is_one_node(operand):
            return value * (self.count // len(value))
        return list(self.gather(operand, w.whole(node.cells)).permute(0, 3, 1, 2).split(1))

    def _piece(self, values: dict[int, Value], index: int) -> Piece | None:
        value = values.get(index)
        if isinstance(value, list):
            windows = w.whole(self.graph.nodes[index].cells).repeat(len(value), 0)
            return self.piece(torch.cat(value), windows)
        return value

    def gather(self, operand: Operand, windows: Windows, fill: float = 0.0) -> Tensor:
        """The operand in these windows: fresh cells, else unchanged ones, else padding."""
        if len(windows) != self.count:
            windows = windows.repeat(self.count, 0)
        pieces = [self._piece(self.values, part.node) for part in operand.parts]
        views = [
            _view(piece, windows, part.channels) if piece else None
            for piece, part in zip(pieces, operand.parts, strict=True)
        ]
        if len(views) == 1 and views[0] is not None:
            return views[0]
        top, left, bottom, right = windows[0].tolist()
        layout = torch.channels_last if self.graph.channels_last else torch.contiguous_format
        shape = self.count, operand.channels, bottom - top, right - left
        result = torch.empty(shape, memory_format=layout).permute(0, 2, 3, 1)
        start = 0
        for (index, channels), piece, view in zip(operand.parts, pieces, views, strict=True):
            target = result[..., start : start + len(channels)]
            start += len(channels)
            if view is not None:
                target.copy_(view)
            else:
                self._assemble(target, windows, index, channels, piece, fill)
        return result

    def _assemble(
        self,
        target: Tensor,
        windows: Windows,
        index: int,
        channels: range,
        piece: Piece | None,
        fill: float,
    ) -> None:
        out, chosen = target.numpy(), slice(channels.start, channels.stop)
        inside = w.overlap(windows, w.whole(self.graph.nodes[index].cells))
        if np.count_nonzero(inside - windows):
            _pad(out, inside - windows[:, [0, 1, 0, 1]], (inside != windows).any(1), fill)
        uncovered = ~w.within(inside, piece.windows if piece else w.EMPTY)
        if uncovered.any():
            unchanged = self._piece(self.unchanged, index)
            assert unchanged is not None
            _paste(target, windows, unchanged, chosen, uncovered)
        if piece:
            _paste(target, windows, piece, chosen, np.ones(self.count, bool))


def _pad(target: np.ndarray, inside: Windows, chosen: np.ndarray, fill: float) -> None:
    """Fill all of each chosen window but the part that lies inside the map."""
    if not np.count_nonzero(inside - inside[0]):
        target, inside, chosen = np.moveaxis(target, 0, 2)[None], inside[:1], chosen[:1]
    for patch, (top, left, bottom, right) in _rows(inside, chosen):
        cells = target[patch]
        cells[:top] = cells[max(bottom, 0) :] = fill
        cells[:, :left] = cells[:, max(right, 0) :] = fill


def _rows(table: Windows, chosen: np.ndarray) -> "zip[tuple[int, list[int]]]":
    return zip(np.flatnonzero(chosen).tolist(), table[chosen].tolist(), strict=True)


def _view(piece: Piece, windows: Windows, channels: range) -> Tensor | None:
    """The windows without a copy, if all lie in the piece at the same offset."""
    offsets = windows - piece.windows
    top, left, bottom, right = offsets[0].tolist()
    if min(top, left, -bottom, -right) < 0 or np.count_nonzero(offsets - offsets[0]):
        return None
    return piece.data[:, top : bottom or None, left : right or None, channels.start : channels.stop]


def _paste(
    target: Tensor, windows: Windows, piece: Piece, channels: slice, chosen: np.ndarray
) -> None:
    """Copy what the piece has of each chosen window. NumPy slices far more cheaply than torch."""
    source, shared = piece.data.numpy()[..., channels], w.overlap(windows, piece.windows)
    corners = np.concatenate(
        [shared[:, :2] - windows[:, :2], shared[:, :2] - piece.windows[:, :2]], 1
    )
    table = np.concatenate([corners, w.sizes(shared)], 1)
    if table[0, 4] and not np.count_nonzero(table - table[0]):
        y, x, top, left, height, width = table[0].tolist()
        block = piece.data[:, top : top + height, left : left + width, channels]
        target[:, y : y + height, x : x + width] = block
        return
    out = target.numpy()
    for patch, (y, x, top, left, height, width) in _rows(table, chosen & (table[:, 4] > 0)):
        cells = source[patch % len(source), top : top + height, left : left + width]
        out[patch, y : y + height, x : x + width] = cells
