"""A traced network as a short list of nodes, rewritten to compute less on windows."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.engines.incremental.operations import (
    CONVOLUTIONS,
    Convolution,
    Operation,
    channel_range,
    describe,
    is_map,
    joins_channels,
    multiplies_matrices,
    with_same_bits,
)
from napari_yoru_explain.engines.incremental.tracing import Call, Ref, trace
from napari_yoru_explain.engines.torch_internals import (
    aten,
    matrix_products,
    tree_leaves,
    tree_map_only,
)
from napari_yoru_explain.engines.windows import SAME_CELL


class Part(NamedTuple):
    node: int
    channels: range


@dataclass(frozen=True)
class Operand:
    """Channels of earlier nodes, side by side. Slices and joins thus need no node or copy."""

    parts: tuple[Part, ...]

    @classmethod
    def joined(cls, operands: Sequence["Operand"]) -> "Operand":
        parts: list[Part] = []
        for node, channels in (part for operand in operands for part in operand.parts):
            if parts and (parts[-1].node, parts[-1].channels.stop) == (node, channels.start):
                channels = range(parts.pop().channels.start, channels.stop)
            parts.append(Part(node, channels))
        return cls(tuple(parts))

    @property
    def channels(self) -> int:
        return sum(len(part.channels) for part in self.parts)

    def select(self, wanted: range) -> "Operand":
        parts, start = [], 0
        for node, channels in self.parts:
            if taken := channels[max(wanted.start - start, 0) : max(wanted.stop - start, 0)]:
                parts.append(Part(node, taken))
            start += len(channels)
        return Operand(tuple(parts))


@dataclass(frozen=True)
class Node:
    operation: Operation
    operands: tuple[Operand, ...]
    shape: tuple[int, ...]
    is_map: bool
    enlarges: bool = False
    """Whether it only repeats cells, so that a 1×1 convolution may as well come before it."""

    @property
    def cells(self) -> Shape:
        """Rows and columns. Any other tensor counts as one cell."""
        return (self.shape[2], self.shape[3]) if self.is_map else (1, 1)

    @property
    def cost(self) -> float:
        """Roughly, multiplications for each output cell."""
        function = self.operation.function
        moving = 20 * math.prod(self.shape) / math.prod(self.cells)
        return moving + (function.weight.numel() if isinstance(function, CONVOLUTIONS) else 0)


class Graph:
    """Nodes in order of evaluation; node 0 is the input.

    With `same_bits` nothing is fused or reordered, and maps keep the plain pass's memory layout.
    """

    def __init__(
        self, function: Callable[[Tensor], Any], example: Tensor, *, same_bits: bool = False
    ) -> None:
        calls, result = trace(function, example)
        convolved = [call for call in calls if call.op == aten.convolution.default]
        self.channels_last = not (same_bits and all(call.is_contiguous for call in convolved))
        self.nodes: list[Node] = []
        operands = {0: self._add(Node(Operation(lambda x: x), (), calls[0].shape, True))}
        outputs = [leaf.index for leaf in tree_leaves(result) if isinstance(leaf, Ref)]
        readers = Counter(outputs)
        for index in reversed(range(1, len(calls))):
            readers.update(calls[index].inputs if readers[index] else ())
        activated = {
            call.inputs[0]
            for index, call in enumerate(calls)
            if readers[index] and call.op == aten.silu.default and readers[call.inputs[0]] == 1
        }
        fused: set[int] = set()
        for index, call in enumerate(calls):
            if not index or not readers[index]:
                continue
            inputs = [operands[i] for i in call.inputs]
            if fused.intersection(call.inputs):
                operands[index] = inputs[0]
                continue
            on_maps = any(self._windowed(operand) for operand in inputs)
            if view := self._view(call, inputs) if on_maps and is_map(call) else None:
                operands[index] = view
                continue
            operation = describe(call, calls, on_maps=on_maps)
            if same_bits and isinstance(operation.function, Convolution):
                operation = with_same_bits(operation, call, self.cells(inputs[0]))
            if not same_bits and multiplies_matrices(call):
                operation = Operation(matrix_products, None)
            enlarges = call.op == aten.upsample_nearest2d.default and operation.reach is not None
            node = Node(operation, tuple(inputs), call.shape, is_map(call), enlarges)
            if isinstance(operation.function, Convolution) and index in activated:
                operation.function.silu = True
                fused.add(index)
            operands[index] = self._convolve_before_enlarging(node) or self._add(node)
        self.result = tree_map_only(Ref, lambda ref: operands[ref.index], result)
        """The function's result, with an `Operand` in place of each tensor."""
        self.outputs: list[Operand] = [operands[index] for index in outputs]
        self.sources = [nodes_of(node.operands) for node in self.nodes]
        self.live = self.ancestors(self.outputs)

    def ancestors(self, outputs: Iterable[Operand]) -> list[int]:
        """The nodes that these outputs need, in order."""
        needed = set(nodes_of(outputs))
        for index in reversed(range(len(self.nodes))):
            needed.update(self.sources[index] if index in needed else ())
        return sorted(needed)

    def cells(self, operand: Operand) -> Shape:
        return self.nodes[operand.parts[0].node].cells

    def is_one_node(self, operand: Operand) -> bool:
        """Whether it is all of one node's result, and nothing else."""
        (index, channels), *others = operand.parts
        node = self.nodes[index]
        return not others and (not node.is_map or len(channels) == node.shape[1])

    def _add(self, node: Node) -> Operand:
        self.nodes.append(node)
        return Operand((Part(len(self.nodes) - 1, range(node.shape[1] if node.is_map else 1)),))

    def _windowed(self, operand: Operand) -> bool:
        return any(self.nodes[part.node].operation.reach for part in operand.parts)

    def _view(self, call: Call, inputs: Sequence[Operand]) -> Operand | None:
        if not all(self.nodes[node].is_map for node in nodes_of(inputs)):
            return None
        if joins_channels(call):
            return Operand.joined(inputs)
        channels = channel_range(call, inputs[0].channels)
        return inputs[0].select(channels) if channels else None

    def _convolve_before_enlarging(self, node: Node) -> Operand | None:
        """Split a 1×1 convolution over an enlarged map and a skip connection into two.

        The first half then runs on a quarter of the cells, and the second only where the skip
        connection changed. A sum is merely taken in another order.
        """
        conv, (first, *rest) = node.operation.function, node.operands[0].parts
        enlarge = self.nodes[first.node]
        if not (isinstance(conv, Convolution) and conv.groups == 1 and enlarge.enlarges and rest):
            return None
        if node.operation.reach != SAME_CELL:
            return None
        split = len(first.channels)
        coarse = Node(
            Operation(Convolution(conv.weight[:, :split].contiguous(), None)),
            (enlarge.operands[0].select(first.channels),),
            (*node.shape[:2], *self.cells(enlarge.operands[0])),
            True,
        )
        enlarged = self._add(replace(enlarge, operands=(self._add(coarse),), shape=node.shape))
        skip = Operation(Convolution(conv.weight[:, split:].contiguous(), conv.bias))
        fine = self._add(replace(node, operation=skip, operands=(Operand(tuple(rest)),)))
        total = Operation(_activated_sum if conv.silu else Tensor.add)
        return self._add(replace(node, operation=total, operands=(enlarged, fine)))


def _activated_sum(first: Tensor, second: Tensor) -> Tensor:
    return functional.silu(first + second, inplace=True)


def nodes_of(operands: Iterable[Operand]) -> list[int]:
    return list({part.node: None for operand in operands for part in operand.parts})
