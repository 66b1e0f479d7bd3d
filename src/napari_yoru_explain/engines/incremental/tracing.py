"""Record the operations that a function applies to its input, as torch dispatches them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from napari_yoru_explain.engines.torch_internals import (
    RESHAPING_VIEWS,
    DispatchMode,
    aten,
    memory_of,
    out_of_place_twin,
    tensors_in,
    tree_leaves,
    tree_map_only,
    works_in_place,
)


class UntraceableError(Exception):
    """The function is no fixed graph of tensor operations."""


@dataclass(frozen=True)
class Ref:
    """The result of the call with this number. Number 0 is the input."""

    index: int


class Call(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    """Tensors that depend on the input appear as `Ref`s, weights as themselves."""
    pick: int | None
    """Which result, for an operation that has several."""
    shape: tuple[int, ...]
    dtype: torch.dtype
    is_contiguous: bool
    """False for a map whose channels come last in memory."""

    @property
    def inputs(self) -> list[int]:
        return [x.index for x in tree_leaves((self.args, self.kwargs)) if isinstance(x, Ref)]


def trace(function: Callable[[Tensor], Any], example: Tensor) -> tuple[list[Call], Any]:
    """The calls in order, and the function's result with a `Ref` in place of each tensor."""
    with torch.no_grad(), _Recorder(example) as recorder:
        result = function(example)
    result = tree_map_only(Tensor, recorder.refer, result)
    if tensors_in(result):
        raise UntraceableError("an output does not come from the input by tensor operations")
    return recorder.calls, result


class _Recorder(DispatchMode):
    def __init__(self, example: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Call] = []
        self.known = WeakIdKeyDictionary()
        self.constants: set[int] = set()
        self._record(example, None, (), {}, None)

    def refer(self, tensor: Tensor) -> Ref | Tensor:
        if tensor not in self.known:
            return tensor
        if (index := self.known[tensor]) is None:
            raise UntraceableError("a tensor is changed in place through another view of it")
        return Ref(index)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in((args, kwargs))
        constants = {memory_of(x) for x in tensors if x not in self.known}
        if not any(x in self.known for x in tensors):
            if works_in_place(op) and constants & self.constants:
                raise UntraceableError("a weight changes during the pass")
            return op(*args, **kwargs)
        self.constants |= constants
        recorded: tuple[Any, Any] = tree_map_only(Tensor, self.refer, (args, kwargs))
        result = op(*args, **kwargs)
        if works_in_place(op):
            op = self._without_mutation(op, args[0])
        results = result if isinstance(result, list | tuple) else [result]
        if "as_strided" in op.name() or not all(isinstance(x, Tensor) for x in results):
            raise UntraceableError(f"{op} depends on values or on the memory layout")
        if op in RESHAPING_VIEWS:
            op = aten.reshape.default  # the same, for any memory layout
        for pick, tensor in enumerate(results):
            self._record(tensor, op, *recorded, None if tensor is result else pick)
        return result

    def _without_mutation(self, op: Any, changed: Tensor) -> Any:
        """The twin of an in-place operation. Other views of the changed memory go stale."""
        twin = out_of_place_twin(op)
        if twin is None or changed not in self.known:
            raise UntraceableError(f"{op} writes in place")
        for view in [x for x in self.known if memory_of(x) == memory_of(changed)]:
            self.known[view] = None
        return twin

    def _record(self, result: Tensor, op: Any, args: Any, kwargs: Any, pick: int | None) -> None:
        self.known[result] = len(self.calls)
        form = tuple(result.shape), result.dtype, result.is_contiguous()
        self.calls.append(Call(op, args, kwargs, pick, *form))
