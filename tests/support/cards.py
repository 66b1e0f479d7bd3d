"""Stand-ins for an NVIDIA card, so that the replay engine's code runs without one."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from napari_yoru_explain.engines import evaluate
from napari_yoru_explain.engines.replay import lanes
from napari_yoru_explain.engines.torch_internals import DispatchMode, tensors_in, works_in_place

NEEDS_CARD = [
    pytest.mark.card,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA card"),
]


def needs_card(test):
    for mark in NEEDS_CARD:
        test = mark(test)
    return test


class Graph(DispatchMode):
    """Like a CUDA graph, it runs no Python again: it repeats operations on the same memory."""

    def __init__(self, card):
        super().__init__()
        self.card, self.calls = card, []

    def capture_begin(self, capture_error_mode):
        assert capture_error_mode == "thread_local"
        assert self.card.current is not self.card.default
        self.card.allocate()
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        self.calls.append((op, args, kwargs or {}, tensors_in(result)))
        return result

    def replay(self):
        assert self.card.current is not self.card.default
        self.card.replays += 1
        for op, args, kwargs, places in self.calls:
            results = tensors_in(op(*args, **kwargs))
            for place, result in zip(places, results, strict=True):
                if not works_in_place(op) and place.data_ptr() != result.data_ptr():
                    place.copy_(result)


class Card:
    """It has the parts of `torch.cuda` that the engine calls, and works on the CPU."""

    OutOfMemoryError = torch.cuda.OutOfMemoryError

    def __init__(self):
        self.current = self.default = self.Stream(None)
        self.memory, self.graph_bytes, self.reserved, self.replays = 4e9, 100e6, 0, 0

    def allocate(self):
        if self.reserved + self.graph_bytes > self.memory:
            raise self.OutOfMemoryError("CUDA out of memory.")
        self.reserved += self.graph_bytes

    def Stream(self, device):
        calls = ("wait_stream", "wait_event", "record_event", "synchronize")
        return SimpleNamespace(**dict.fromkeys(calls, lambda *arguments: None))

    def CUDAGraph(self):
        return Graph(self)

    @contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def set_stream(self, stream):
        self.current = stream

    def current_stream(self, device):
        return self.current

    def device(self, device):
        return nullcontext()

    def empty_cache(self):
        pass

    def memory_reserved(self, device):
        return self.reserved

    def mem_get_info(self, device):
        return self.memory - self.reserved, self.memory


@contextmanager
def pretended_card():
    """Inside the block, models on the CPU get the replay engine."""
    card = Card()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "cuda", card)
        patch.setattr(lanes, "_kept", type(lanes._kept)())
        patch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: None)
        patch.setattr(evaluate, "_replays", lambda detector: detector.runs_in_torch)
        yield card
    assert card.current is card.default


@contextmanager
def on_fake_card(detector):
    """The model's weights are tensors on `cuda` that hold no values, and need no driver."""
    strides = {
        module: module.stride.tolist()
        for module in detector.network.modules()
        if hasattr(module, "reg_max") and hasattr(module, "stride")
    }
    with pytest.MonkeyPatch.context() as patch, FakeTensorMode(allow_non_fake_inputs=True):
        for module, values in strides.items():  # they are read once, when the grids are made
            patch.setitem(vars(module), "stride", values)
        # Autocast would switch itself off without a driver.
        patch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)

        def move(values, names):
            for name in names:
                if isinstance(one := values.get(name), torch.Tensor):
                    fake = torch.empty(one.shape, dtype=one.dtype, device="cuda:0")
                    patch.setitem(values, name, fake)

        move(vars(detector), list(vars(detector)))
        for module in detector.network.modules():
            move(module._parameters, list(module._parameters))
            move(module._buffers, list(module._buffers))
            # ultralytics' heads cache grids, which must be made again, and put back afterwards.
            for name, empty in (("shape", None), ("shapes", [])):
                if hasattr(module, name):
                    for cached in ("anchors", "strides", "valid_mask"):
                        patch.setitem(vars(module), cached, None)
                    patch.setitem(vars(module), name, empty)
        yield
