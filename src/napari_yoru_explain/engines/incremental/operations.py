"""The operations whose reach is known. Any other is computed on whole tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.engines.incremental.same_bits import Geometry, SameBitsConvolution
from napari_yoru_explain.engines.incremental.tracing import Call, Ref
from napari_yoru_explain.engines.torch_internals import (
    aten,
    convolve,
    named_arguments,
    tensors_in,
    tree_flatten,
    tree_unflatten,
)
from napari_yoru_explain.engines.windows import SAME_CELL, Reach


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Tensor]
    """With a reach: takes a batch of windows, already padded, as batch × channels × h × w."""
    reach: Reach | None = SAME_CELL
    """None if any output may depend on any input."""
    fill: float = 0.0
    """The value of its padding."""


@dataclass
class Convolution:
    """A convolution, and the SiLU after it if there is one."""

    weight: Tensor
    bias: Tensor | None
    stride: Shape = (1, 1)
    dilation: Shape = (1, 1)
    groups: int = 1
    silu: bool = False

    @cached_property
    def _kernel(self) -> Tensor:
        return self.weight.contiguous(memory_format=torch.channels_last)

    def __call__(self, x: Tensor, pad: Shape = (0, 0)) -> Tensor:
        y = convolve(x, self._kernel, self.bias, self.stride, pad, self.dilation, self.groups)
        return functional.silu(y, inplace=True) if self.silu else y


CONVOLUTIONS = (Convolution, SameBitsConvolution)


def describe(call: Call, calls: Sequence[Call], *, on_maps: bool) -> Operation:
    """The operation that a call performs. `on_maps` says that it reads a map of cells."""
    inputs = [calls[index] for index in call.inputs]
    if not call.pick and all(is_map(one) for one in (call, *inputs)):
        rule = _RULES.get(call.op.overloadpacket) if len(inputs) == 1 else None
        if rule and isinstance(call.args[0], Ref):
            known = rule(call, _arguments(call), inputs[0].shape)
            if known and (on_maps or isinstance(known.function, Convolution)):
                return known
        elif on_maps and _cell_by_cell(call, inputs):
            return Operation(_replay(call))
    return Operation(_replay(call), None)


def with_same_bits(operation: Operation, call: Call, cells: Shape) -> Operation:
    """A convolution's operation, changed to give the plain pass's bits: on windows, if it can."""
    conv, reach = operation.function, operation.reach
    assert isinstance(conv, Convolution)
    assert reach is not None
    weight = _arguments(call)["weight"]
    layout = torch.contiguous_format if call.is_contiguous else torch.channels_last
    geometry = Geometry(
        _pair(weight.shape[2:]), conv.stride, reach.pad, conv.dilation, conv.groups, cells, layout
    )
    function = SameBitsConvolution(weight, conv.bias, geometry)
    return (
        Operation(function, reach) if function.works_on_windows else Operation(_replay(call), None)
    )


def is_map(call: Call) -> bool:
    return len(call.shape) == 4 and call.shape[0] == 1 and call.dtype == torch.float32


def _arguments(call: Call) -> dict[str, Any]:
    return named_arguments(call.op, call.args, call.kwargs)


def _replay(call: Call) -> Callable[..., Tensor]:
    leaves, structure = tree_flatten((call.args, call.kwargs))
    flat = sum(isinstance(x, Ref) for x in call.args) == len(call.inputs)

    def replay(*inputs: Tensor) -> Tensor:
        supply = iter(inputs)
        filled = [next(supply) if type(x) is Ref else x for x in (call.args if flat else leaves)]
        args, kwargs = (filled, call.kwargs) if flat else tree_unflatten(filled, structure)
        result = call.op(*args, **kwargs)
        return result if call.pick is None else result[call.pick]  # type: ignore[no-any-return]

    return replay


def _cell_by_cell(call: Call, inputs: Sequence[Call]) -> bool:
    """True if each cell depends on that cell of its inputs alone, in the same way everywhere."""
    constants = tensors_in((call.args, call.kwargs))
    activations = (aten.hardswish, aten.hardsigmoid, aten.hardtanh, aten.leaky_relu, aten.mish)
    return (
        (torch.Tag.pointwise in call.op.tags or call.op.overloadpacket in activations)
        and all(one.shape[2:] == call.shape[2:] for one in inputs)
        and all(math.prod(constant.shape[-2:]) == 1 for constant in constants)
    )


def _pair(values: Sequence[int]) -> Shape:
    return values[0], values[-1]


def _convolution(call: Call, a: dict[str, Any], shape: Sequence[int]) -> Operation | None:
    kernel, stride, pad, dilation = (
        _pair(x) for x in (a["weight"].shape[2:], a["stride"], a["padding"], a["dilation"])
    )
    if a["transposed"]:
        tiles = (kernel, pad, dilation) == (stride, (0, 0), (1, 1)) and not any(a["output_padding"])
        return Operation(_replay(call), Reach(zoom=stride)) if tiles else None
    span = _pair([(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)])
    function = Convolution(a["weight"], a["bias"], stride, dilation, a["groups"])
    return Operation(function, Reach(span, stride, pad))


def _running_maximum(x: Tensor, axis: int, length: int) -> Tensor:
    """By doubling, which is many times faster than torch's pooling and gives the same."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        count = x.shape[axis] - step
        x = torch.maximum(x.narrow(axis, 0, count), x.narrow(axis, step, count))
        covered += step
    return x


def _pooling(call: Call, a: dict[str, Any], shape: Sequence[int]) -> Operation | None:
    kernel, pad = _pair(a["kernel_size"]), _pair(a["padding"])
    stride = _pair(a["stride"] or kernel)
    reach = Reach(kernel, stride, pad)

    def maximum(x: Tensor) -> Tensor:
        x = reduce(lambda x, axis: _running_maximum(x, axis + 2, kernel[axis]), (0, 1), x)
        return x[:, :, :: stride[0], :: stride[1]]

    if "dilation" in a:
        return Operation(maximum, reach, -math.inf) if _pair(a["dilation"]) == (1, 1) else None
    if a["ceil_mode"] or a["divisor_override"] or (any(pad) and not a["count_include_pad"]):
        return None
    return Operation(lambda x: functional.avg_pool2d(x, kernel, stride), reach)


def _nearest(call: Call, a: dict[str, Any], shape: Sequence[int]) -> Operation | None:
    zoom = call.shape[2] / shape[2], call.shape[3] / shape[3]
    stated = a["scales_h"] or zoom[0], a["scales_w"] or zoom[1]
    if stated != zoom or not set(zoom) <= {1, 2, 4, 8}:  # others are rounded in floating point
        return None
    reach = Reach(zoom=(int(zoom[0]), int(zoom[1])))
    return Operation(lambda x: functional.interpolate(x, scale_factor=zoom), reach)


def _every_nth(call: Call, a: dict[str, Any], shape: Sequence[int]) -> Operation | None:
    axis = a["dim"] % 4
    if axis < 2:
        return None
    start, _, step = slice(a["start"], a["end"], a["step"]).indices(shape[axis])
    stride, pad = ((step, 1), (-start, 0)) if axis == 2 else ((1, step), (0, -start))
    return Operation(lambda x: x[:, :, :: stride[0], :: stride[1]], Reach((1, 1), stride, pad))


def _padding(call: Call, a: dict[str, Any], shape: Sequence[int]) -> Operation | None:
    if len(a["pad"]) != 4:
        return None
    left, _, top, _ = a["pad"]
    return Operation(lambda x: x, Reach(pad=(top, left)), a["value"])


def _batch_norm(call: Call, a: dict[str, Any], shape: Sequence[int]) -> Operation | None:
    return None if a["training"] else Operation(_replay(call))


_RULES: dict[Any, Callable[[Call, dict[str, Any], Sequence[int]], Operation | None]] = {
    aten.convolution: _convolution,
    aten.max_pool2d_with_indices: _pooling,
    aten.avg_pool2d: _pooling,
    aten.upsample_nearest2d: _nearest,
    aten.slice: _every_nth,
    aten.constant_pad_nd: _padding,
    aten.native_batch_norm: _batch_norm,
}


def channel_range(call: Call, channels: int) -> range | None:
    """The channels that the call selects from its one input, if that is all it does."""
    a, kind = _arguments(call), call.op.overloadpacket
    if kind in (aten.alias, aten.detach, aten.clone):
        return range(channels)
    if kind not in (aten.slice, aten.split, aten.split_with_sizes) or a["dim"] % 4 != 1:
        return None
    if kind == aten.slice:
        return range(channels)[a["start"] : a["end"]] if a["step"] == 1 else None
    start = (
        sum(a["split_sizes"][: call.pick]) if "split_sizes" in a else a["split_size"] * call.pick
    )
    return range(start, start + call.shape[1])


def joins_channels(call: Call) -> bool:
    if call.op != aten.cat.default or _arguments(call)["dim"] % 4 != 1:
        return False
    return all(isinstance(x, Ref) for x in call.args[0])


def multiplies_matrices(call: Call) -> bool:
    """True for a few large products of computed matrices, as in attention."""
    is_product = call.op == aten.bmm.default and len(call.inputs) == 2
    return is_product and call.dtype == torch.float32 and math.prod(call.shape[1:]) >= 10_000
