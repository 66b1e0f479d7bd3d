"""Capture a network's batch-1 pass as CUDA graphs, and replay them side by side.

This is all of the engine that is specific to CUDA.
"""

import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, cuda

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.detectors.network import NetworkDetector, Outputs
from napari_yoru_explain.engines.replay.rehearsal import rehearse

MAX_LANES = 7  # the driver has eight queues to the card, and the caller's stream needs one
_MEMORY = 1e9  # bytes on the card for all lanes; the first may take more
_LEFT_FREE = 750e6  # for the chunks under way, the audit's plain passes and the screen

# Work that another thread put on a stream during a capture would become part of the graph.
_streams_lock = threading.RLock()
_kept: WeakKeyDictionary[NetworkDetector, "Lanes"] = WeakKeyDictionary()


class _Lane:
    """A stream, and a graph with a memory pool of its own, from one canvas to its outputs."""

    def __init__(self, network: Callable[[Tensor], Outputs], example: Tensor) -> None:
        self.stream = cuda.Stream(example.device)
        self.graph = cuda.CUDAGraph()
        self.stream.wait_stream(cuda.current_stream(example.device))
        with cuda.stream(self.stream):
            self.canvas = example.clone()
            network(self.canvas)  # cuDNN and cuBLAS set themselves up for each thread and stream
            self.stream.synchronize()
            cuda.empty_cache()  # that pass's memory, which a capture could not take over
            # Not `torch.cuda.graph`, which in some releases collects garbage for each capture.
            self.graph.capture_begin(capture_error_mode="thread_local")
            try:
                self.outputs = network(self.canvas)
            finally:
                self.graph.capture_end()


class Lanes:
    """For one network and canvas. A lane keeps nothing between passes, so maps can share it."""

    def __init__(self, device: torch.device, canvas: Shape) -> None:
        self.device, self.canvas = device, canvas
        self.lanes: list[_Lane] = []
        self._held: list[Tensor] = []
        self._lane_bytes = 0

    @property
    def frame_bytes(self) -> int:
        """What `start` needs on the card for each canvas."""
        first = self.lanes[0]
        return sum(one.numel() * one.element_size() for one in (first.canvas, *first.outputs))

    def grow(self, network: Callable[[Tensor], Outputs], count: int) -> None:
        """Capture until there are so many lanes, or until memory is short."""
        if len(self.lanes) >= count or not self._has_room():
            return
        example = torch.zeros(1, *self.canvas, 3, dtype=torch.uint8, device=self.device)
        network(example)  # it may cache grids for this shape, with help from the host
        self._held += rehearse(network, example)
        cuda.empty_cache()
        while len(self.lanes) < count and self._has_room():
            before = cuda.memory_reserved(self.device)
            try:
                self.lanes.append(_Lane(network, example))
            except cuda.OutOfMemoryError:
                if not self.lanes:
                    raise
                return
            gained = cuda.memory_reserved(self.device) - before
            self._lane_bytes = max(self._lane_bytes, gained)

    def _has_room(self) -> bool:
        if not self.lanes:
            return True
        free, _ = cuda.mem_get_info(self.device)
        in_all = (len(self.lanes) + 1) * self._lane_bytes
        return in_all <= _MEMORY and free - self._lane_bytes >= _LEFT_FREE

    def start(self, canvases: Tensor) -> Callable[[], Outputs]:
        """Queue a pass for each canvas. The returned function gives their outputs as one batch.

        The host waits in neither call. The second makes the caller's stream wait for the lanes.
        """
        lanes, own = self.lanes[: len(canvases)], cuda.current_stream(self.device)
        outputs = [one.new_empty(len(canvases), *one.shape[1:]) for one in lanes[0].outputs]
        with _streams_lock, cuda.device(self.device):
            for lane in lanes:
                lane.stream.wait_stream(own)
                for tensor in (
                    canvases,
                    *outputs,
                ):  # so that a cancelled map frees them late enough
                    tensor.record_stream(lane.stream)
            passes = zip(*(tensor.split(1) for tensor in (canvases, *outputs)), strict=True)
            try:
                for index, (canvas, *places) in enumerate(passes):
                    lane = lanes[index % len(lanes)]
                    cuda.set_stream(lane.stream)
                    lane.canvas.copy_(canvas)
                    lane.graph.replay()
                    for place, output in zip(places, lane.outputs, strict=True):
                        place.copy_(output)
            finally:
                cuda.set_stream(own)
            ends = [lane.stream.record_event() for lane in lanes]

        def collect() -> Outputs:
            for end in ends:
                cuda.current_stream(self.device).wait_event(end)
            return outputs

        return collect


def lanes_of(detector: NetworkDetector, canvas: Shape, count: int) -> Lanes:
    """One to `count` lanes, or more. A card keeps those of its latest model and canvas."""
    device = torch.device(detector.info.device)
    with detector.lock, _streams_lock, cuda.device(device), torch.no_grad():
        if detector not in _kept or _kept[detector].canvas != canvas:
            _release(device)
        lanes = _kept.pop(detector, None) or Lanes(device, canvas)
        lanes.grow(detector.run_network, min(count, MAX_LANES))
        _kept[detector] = lanes
        return lanes


def release_lanes(detector: NetworkDetector) -> None:
    """Give the card's memory back, for the plain engine."""
    with _streams_lock:
        _release(torch.device(detector.info.device))


def _release(device: torch.device) -> None:
    for detector in [one for one, lanes in _kept.items() if lanes.device == device]:
        for lane in _kept.pop(detector).lanes:
            lane.stream.synchronize()
