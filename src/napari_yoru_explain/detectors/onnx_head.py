"""Replay an ONNX export in torch up to its head's maps, so that it can be traced like any model."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.detectors.grid import Head, HeadMaps
from napari_yoru_explain.detectors.heads import AnchorHead, PointHead, objectness_scores
from napari_yoru_explain.detectors.letterbox import corners_from_centres


def _padding(a: dict[str, Any]) -> list[int]:
    pads: list[int] = a.get("pads", [0] * 4)
    if pads[:2] != pads[2:] or a.get("auto_pad", b"NOTSET") != b"NOTSET" or a.get("ceil_mode"):
        raise NotImplementedError("uneven padding")
    return pads[:2]


def _slice(
    a: dict[str, Any], x: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None
) -> Tensor:
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = torch.ops.aten.slice(x, int(axis), int(start), int(end), int(step))
    return x


def _resize(a: dict[str, Any], x: Tensor, roi: Any, scales: Tensor, sizes: Any = None) -> Tensor:
    if a.get("mode", b"nearest") != b"nearest":
        raise NotImplementedError("smooth resizing")
    size = scales[2:] * torch.tensor(x.shape[2:]) if sizes is None else sizes[2:]
    return functional.interpolate(x, size.int().tolist())


def _split(a: dict[str, Any], x: Tensor, sizes: Tensor | None = None) -> Sequence[Tensor]:
    lengths = a.get("split") if sizes is None else sizes.tolist()
    return x.split(lengths, a["axis"]) if lengths else x.chunk(a["outputs"], a["axis"])


def _reshape(a: dict[str, Any], x: Tensor, shape: Tensor) -> Tensor:
    sides = [side or x.shape[axis] for axis, side in enumerate(shape.tolist())]
    return x.reshape(1, *sides[1:]) if len(x) == 1 and sides[0] > 1 else x.reshape(sides)


def _tensor(proto: Any) -> Tensor:
    return torch.from_numpy(numpy_helper.to_array(proto).copy())


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda a, x, y: x + y,
    "Sub": lambda a, x, y: x - y,
    "Mul": lambda a, x, y: x * y,
    "Div": lambda a, x, y: x / y if x.is_floating_point() else x // y,
    "MatMul": lambda a, x, y: x @ y,
    "Identity": lambda a, x: x,
    "Relu": lambda a, x: x.relu(),
    "Sigmoid": lambda a, x: x.sigmoid(),
    "Silu": lambda a, x: functional.silu(x),
    "Softmax": lambda a, x: x.softmax(a.get("axis", -1)),
    "Transpose": lambda a, x: x.permute(a["perm"]),
    "Concat": lambda a, *xs: torch.cat(xs, a["axis"]),
    "Constant": lambda a: _tensor(a["value"]),
    "Shape": lambda a, x: torch.tensor(x.shape)[a.get("start", 0) : a.get("end")],
    "Gather": lambda a, x, index: x[(slice(None),) * a.get("axis", 0) + (index,)],
    "Unsqueeze": lambda a, x, axes=None: x.unsqueeze(int(a.get("axes", axes)[0])),
    "Conv": lambda a, x, weight, bias=None: torch.conv2d(
        x, weight, bias, a.get("strides", 1), _padding(a), a.get("dilations", 1), a.get("group", 1)
    ),
    "MaxPool": lambda a, x: functional.max_pool2d(
        x, a["kernel_shape"], a.get("strides", 1), _padding(a), a.get("dilations", 1)
    ),
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Split": _split,
}


class _Replay:
    """The graph up to the last convolutions that make maps, which are the head's."""

    def __init__(self, graph: Any) -> None:
        self.input = graph.input[0].name
        self.weights = {weight.name: _tensor(weight) for weight in graph.initializer}
        self.nodes = list(graph.node)
        producers = {name: node for node in self.nodes for name in node.output}
        for node in self.nodes:
            gate = producers.get(node.input[1]) if node.op_type == "Mul" else None
            if gate is not None and gate.op_type == "Sigmoid" and gate.input[0] == node.input[0]:
                node.op_type = "Silu"
                del node.input[1]
        # The head's are those with a bias that no other such convolution follows.
        feeding: set[str] = set()
        self.ends, needed = [], []
        for node in reversed(self.nodes):
            if feeding.intersection(node.output) or (
                node.op_type == "Conv" and len(node.input) == 3
            ):
                self.ends += [] if feeding.intersection(node.output) else [node.output[0]]
                feeding.update(node.input)
                needed.append(node)
        self.nodes = needed[::-1]
        self.last_use = {
            name: index for index, node in enumerate(self.nodes) for name in node.input
        }

    def __call__(self, image: Tensor) -> list[Tensor]:
        values = {**self.weights, self.input: image}
        for index, node in enumerate(self.nodes):
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            inputs = (values[name] if name else None for name in node.input)
            result = _OPERATIONS[node.op_type](attributes | {"outputs": len(node.output)}, *inputs)
            results = [result] if isinstance(result, Tensor) else result
            values.update(zip(node.output, results, strict=True))
            for name in node.input:
                if self.last_use[name] == index:
                    values.pop(name, None)
        return [values[name] for name in reversed(self.ends)]


class Recovered(NamedTuple):
    maps: Callable[[Tensor], HeadMaps]
    head: Head


@torch.no_grad()
def recover_head(
    path: Path, canvas: Shape, strides: Sequence[int], slots: int, run: Callable[[Tensor], Tensor]
) -> Recovered | None:
    """None unless decoding the replayed maps gives every row that the runtime gives."""
    # Faint noise: a picture far from any that the network knows can blow rounding errors up.
    probe = 0.6 + 0.1 * torch.rand(1, 3, *canvas, generator=torch.Generator().manual_seed(0))
    rows = run(probe)
    classes = rows.shape[1] - 4

    def arrange(ends: list[Tensor]) -> HeadMaps:
        levels = [[x for x in ends if x.shape[2] == -(-canvas[0] // s)] for s in strides]
        if slots > 1:
            return HeadMaps([only for (only,) in levels], levels)
        levels = [pair if pair[1].shape[1] == classes else pair[::-1] for pair in levels]
        return HeadMaps([scores for _, scores in levels], [[boxes] for boxes, _ in levels])

    try:
        replay = _Replay(onnx.load_from_string(path.read_bytes()).graph)
        maps = arrange(replay(probe))
        head = _head(maps, rows, strides, slots)
        scores, boxes = _decode(head, maps)
        expected = objectness_scores(rows, "confidence") if slots > 1 else rows[:, 4:]
        same = torch.allclose(scores, expected, 1e-3, 1e-6)
        same = same and torch.allclose(boxes, corners_from_centres(rows), 1e-4, 0.02)
    except (LookupError, RuntimeError, TypeError, ValueError):
        return None
    return Recovered(lambda image: arrange(replay(image)), head) if same else None


def _head(maps: HeadMaps, rows: Tensor, strides: Sequence[int], slots: int) -> Head:
    if slots == 1:
        return PointHead(strides, maps.boxes[0][0].shape[1] // 4)
    # An anchor is a decoded size divided by the factor that the network put out.
    anchors = []
    counts = [slots * level[0, 0].numel() for level in maps.scores]
    for level, decoded in zip(maps.scores, rows.split(counts), strict=True):
        factors = (2 * level[0].flatten(1).unflatten(0, (slots, -1))[:, 2:4].sigmoid()) ** 2
        anchors.append((decoded[:, 2:4].unflatten(0, (slots, -1)) / factors.mT).median(1).values)
    return AnchorHead(strides, torch.stack(anchors))


def _decode(head: Head, maps: HeadMaps) -> tuple[Tensor, Tensor]:
    scores, boxes = [], []
    for level, score_map in enumerate(maps.scores):
        slot, y, x = torch.cartesian_prod(*map(torch.arange, (head.slots, *score_map.shape[2:]))).T
        by_slot = head.scores(score_map[0, :, y, x].T, "confidence")
        scores.append(by_slot[torch.arange(len(slot)), slot])
        cells = [box_map[0, :, y, x].T for box_map in maps.boxes[level]]
        boxes.append(head.outlines(level, slot, torch.stack([x, y], 1).float(), cells))
    return torch.cat(scores), torch.cat(boxes)
