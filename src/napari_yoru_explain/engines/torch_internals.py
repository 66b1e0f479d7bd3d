"""The private names of torch that the fast engines use, and why.

Only the fast engines import this module, and only when one is chosen. If a release of torch drops
a name, the map is computed on the plain engine, or with a slower operation.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# A dispatch mode is the only way to see each operation of a pass, on this thread alone.
from torch.utils._python_dispatch import TorchDispatchMode as DispatchMode

# An operation's arguments are nested lists and dictionaries, which these take apart.
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from napari_yoru_explain.core.boxes import Shape

__all__ = [
    "DispatchMode",
    "tree_flatten",
    "tree_leaves",
    "tree_map_only",
    "tree_unflatten",
]

aten = torch.ops.aten
RESHAPING_VIEWS = (aten.view.default, aten._unsafe_view.default)


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def named_arguments(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by name, with their defaults. Only the schema has those."""
    schema = op._schema.arguments
    given = dict(zip((argument.name for argument in schema), args, strict=False))
    return {argument.name: argument.default_value for argument in schema} | given | kwargs


def works_in_place(op: Any) -> bool:
    return bool(op._schema.is_mutable)


def out_of_place_twin(op: Any) -> Any:
    """For example `add` for `add_`. None if there is none."""
    name = op.overloadpacket.__name__
    packet = getattr(aten, name[:-1], None) if name.endswith("_") else None
    return getattr(packet, op._overloadname, None)


def memory_of(tensor: Tensor) -> int:
    """A number that a tensor shares with its views. Unlike an address, an empty one has it too."""
    return int(tensor.untyped_storage()._cdata)


def _onednn(name: str) -> Any:
    """One of the operators that torch keeps for its compiler, or None. They are made for x86."""
    suits = (
        torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
    )
    return getattr(getattr(torch.ops.mkldnn, name, None), "default", None) if suits else None


_CONVOLVE, _LINEAR = _onednn("_convolution_pointwise"), _onednn("_linear_pointwise")


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    pad: Shape,
    dilation: Shape,
    groups: int,
) -> Tensor:
    """As `torch.conv2d`, for channels that come last.

    On one thread, that hands a 1×1 kernel to a library of half oneDNN's speed on AMD's processors.
    """
    if _CONVOLVE is None or weight.shape[2:] != (1, 1):
        return torch.conv2d(x, weight, bias, stride, pad, dilation, groups)
    result: Tensor = _CONVOLVE(x, weight, bias, pad, stride, dilation, groups, "none", [], "")
    return result


def matrix_products(first: Tensor, second: Tensor) -> Tensor:
    """As `torch.bmm`, in oneDNN for the same reason."""
    if _LINEAR is None:
        return torch.bmm(first, second)
    # With any other layout, oneDNN would use its reference code, a hundred times slower.
    pairs = zip(first.contiguous(), second.mT.contiguous(), strict=True)
    return torch.stack([_LINEAR(a, b, None, "none", [], "") for a, b in pairs])
