"""Find out, before a capture, whether it would fail: a failed one can leave CUDA in disorder.

torch's own check for waiting is a switch for the whole process, which would raise errors in the
viewer's other threads. This one sees only the thread that runs it.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from napari_yoru_explain.engines.torch_internals import DispatchMode, aten, tensors_in


class NotCapturableError(Exception):
    """The function needs the host in the middle of its work on the card."""


def rehearse(function: Callable[[Tensor], Any], example: Tensor) -> list[Tensor]:
    """Run the function once, and return the lasting tensors that it reads.

    A graph keeps their addresses only, and a head replaces its cached anchors when it sees another
    frame size. So whoever holds the graph must hold these too.
    """
    with _Watch(example.device) as watch:
        function(example)
    return list({id(one): one for seen in watch.read if (one := seen()) is not None}.values())


class _Watch(DispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device = device
        self.read: list[weakref.ref[Tensor]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = tensors_in((args, kwargs))
        on_card = [one for one in inputs if one.device == self.device]
        if on_card and _needs_values(op, inputs):
            raise NotCapturableError(f"the network waits for the card in {op}")
        result = op(*args, **kwargs)
        self.read += map(weakref.ref, on_card)
        # Arithmetic takes a single number from the host as a part of the kernel's launch.
        is_copy = op.overloadpacket.__name__ in ("_to_copy", "copy_", "to")
        places = {
            one.device == self.device
            for one in inputs + tensors_in(result)
            if is_copy or one.ndim or one.device == self.device
        }
        if len(places) > 1 or (on_card and op == aten.lift_fresh.default):
            raise NotCapturableError(f"the network copies between host and card in {op}")
        return result


def _needs_values(op: Any, inputs: list[Tensor]) -> bool:
    if op == aten.index.Tensor:
        return any(index.dtype == torch.bool for index in inputs[1:])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))
