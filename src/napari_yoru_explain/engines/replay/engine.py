"""Paint edits on the card, replay the network on each, and decide the outcomes chunk by chunk."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.outcomes import Outcome
from napari_yoru_explain.detectors.network import GridPrediction, NetworkDetector, Outputs
from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.edits import Edits, Finished
from napari_yoru_explain.engines.following import Target, follow
from napari_yoru_explain.engines.painting import Painter, changed_pixels
from napari_yoru_explain.engines.replay.lanes import Lanes, lanes_of, release_lanes
from napari_yoru_explain.engines.replay.leading import leading_candidates
from napari_yoru_explain.engines.verdict import verdicts

_FEWEST_EDITS = 20  # a capture and the audit cost about a dozen plain passes
_EDITS_FOR_A_LANE = 24  # a further lane costs about three
_MAX_CHUNK = 64
_CHUNK_BYTES = 130e6  # canvases and outputs on the card; two chunks are under way at a time


class _Chunk(NamedTuple):
    indices: Sequence[int]
    collect: Callable[[], Outputs]


class ReplayEngine:
    """For one target and any edits. Its kernels are the plain pass's, and so are its numbers."""

    name = "replay"
    tolerance = 0.0

    def __init__(self, detector: NetworkDetector, frame: Frame, target: Target) -> None:
        self.detector, self.target = detector, target
        self.letterbox = detector.letterbox(shape_of(frame))
        self.painter = Painter(self.letterbox, frame)

    def pays_off(self, edits: Edits, *, nms: bool) -> bool:
        return len(edits.rects) >= _FEWEST_EDITS

    def run(self, edits: Edits, order: Sequence[int], *, nms: bool) -> Iterator[Finished]:
        try:
            wanted = 1 + len(order) // _EDITS_FOR_A_LANE
            lanes = lanes_of(self.detector, self.letterbox.canvas, wanted)
            # The card works on the next chunk while the host decides this one.
            for chunk, _ in pairwise(chain(self._started(lanes, edits, order), [None])):
                assert chunk is not None
                outcomes = self._outcomes(chunk.collect(), nms)
                yield list(zip(chunk.indices, outcomes, strict=True))
        except Exception:
            release_lanes(self.detector)
            raise

    def _started(self, lanes: Lanes, edits: Edits, order: Sequence[int]) -> Iterator[_Chunk]:
        unchanged = torch.from_numpy(self.painter.canvas).to(lanes.device)
        size = max(1, min(int(_CHUNK_BYTES / lanes.frame_bytes), _MAX_CHUNK))
        if size > len(lanes.lanes):
            size -= size % len(lanes.lanes)  # so that all lanes end together
        for start in range(0, len(order), size):
            indices = order[start : start + size]
            yield _Chunk(indices, lanes.start(self._painted(unchanged, edits, indices)))

    def _painted(self, unchanged: Tensor, edits: Edits, indices: Sequence[int]) -> Tensor:
        """A changed canvas for each edit. Only the changed pixels travel to the card."""
        windows = changed_pixels(self.letterbox, edits.rects[list(indices)])
        windows = w.same_size(windows, w.whole(self.letterbox.canvas))
        device = unchanged.device
        crops = torch.from_numpy(self.painter.crops(edits, indices, windows)).to(device)
        corners = torch.from_numpy(windows).to(device)[:, :, None, None]
        each, rows, columns = (torch.arange(size, device=device) for size in crops.shape[:3])
        canvases = unchanged.repeat(len(crops), 1, 1, 1)
        places = each[:, None, None], corners[:, 0] + rows[:, None], corners[:, 1] + columns
        return canvases.index_put_(places, crops)

    @torch.no_grad()
    def _outcomes(self, outputs: Outputs, nms: bool) -> list[Outcome]:
        proved = self._proved(outputs, nms)
        return [one or self._finished(outputs, place, nms) for place, one in enumerate(proved)]

    def _proved(self, outputs: Outputs, nms: bool) -> Sequence[Outcome | None]:
        grid, count, target = self.detector.grid, len(outputs[0]), self.target
        if grid is None:
            return [None] * count
        as_one_frame = [output.flatten(0, 1)[None] for output in outputs]
        (stacked,) = self.detector.finish(as_one_frame, self.letterbox)
        assert isinstance(stacked, GridPrediction)
        rule = grid.suppression
        candidates, usable = leading_candidates(stacked, count, target, rule, nms=nms)
        contenders = candidates.contenders(target, rule)
        return verdicts(contenders, usable, target, rule if nms else None, saw_everything=True)

    def _finished(self, outputs: Outputs, place: int, nms: bool) -> Outcome:
        """The plain pass's last step, on replayed outputs. So it breaks ties as that pass does."""
        with self.detector.lock:
            own = [output[place : place + 1] for output in outputs]
            (prediction,) = self.detector.finish(own, self.letterbox)
        return follow(prediction, self.target, nms=nms)
