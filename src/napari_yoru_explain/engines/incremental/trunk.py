"""Windows for a model's convolutions, and the library's own code for all that follows them.

Proposals and queries are chosen by rank, so the last bit of a map can change a detection. These
windows therefore give the plain pass's very bits, and no outcome needs a proof.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.outcomes import Outcome
from napari_yoru_explain.detectors.network import NetworkDetector
from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.edits import Edits, Finished
from napari_yoru_explain.engines.following import Target, follow
from napari_yoru_explain.engines.incremental.evaluation import (
    MEMORY,
    Unchanged,
    passed_on,
    stored_bytes,
    whole_outputs,
)
from napari_yoru_explain.engines.incremental.graph import Graph
from napari_yoru_explain.engines.incremental.planning import changed_cells
from napari_yoru_explain.engines.painting import Painter, changed_pixels
from napari_yoru_explain.engines.windows import Windows

_SET_UP_PASSES = 14  # the unchanged frame, the trials of windows and the audit, in plain passes
_MAX_BATCH = 4
_OUTPUT_BYTES = 80e6  # of a batch


class TrunkEngine:
    """For one target of a model that has a `Trunk`."""

    name = "incremental"
    tolerance = 0.0

    def __init__(
        self, detector: NetworkDetector, graph: Graph, frame: Frame, target: Target
    ) -> None:
        assert detector.trunk is not None
        self.detector, self.trunk, self.graph, self.target = detector, detector.trunk, graph, target
        self.letterbox = detector.letterbox(shape_of(frame))
        self.painter = Painter(self.trunk.letterbox(shape_of(frame)), frame, self._image)
        cells = sum(one.channels * math.prod(graph.cells(one)) for one in graph.outputs)
        self.batch_size = int(np.clip(_OUTPUT_BYTES / (4 * cells), 1, _MAX_BATCH))

    def pays_off(self, edits: Edits, *, nms: bool) -> bool:
        changed = changed_cells(self.graph, changed_pixels(self.painter.letterbox, edits.rects))
        costs = {index: self.graph.nodes[index].cost for index in self.graph.live}
        work = sum(cost * w.sizes(changed[i]).prod(1).mean() for i, cost in costs.items())
        whole = sum(cost * math.prod(self.graph.nodes[i].cells) for i, cost in costs.items())
        saved = len(edits.rects) * (0.8 - work / whole) * self.trunk.share
        return bool(saved > _SET_UP_PASSES)

    def run(self, edits: Edits, order: Sequence[int], *, nms: bool) -> Iterator[Finished]:
        pixels = changed_pixels(self.painter.letterbox, edits.rects)
        image = _channels_first(self.painter.canvas[None])
        for group, area, left_out in self._groups(np.array(order), pixels):
            unchanged = Unchanged(self.graph, image, area, left_out)
            for start in range(0, len(group), self.batch_size):
                batch = group[start : start + self.batch_size]
                maps = whole_outputs(unchanged, pixels[batch], partial(self._crop, edits, batch))
                for place, index in enumerate(batch):
                    yield [(index, self._outcome([one[place : place + 1] for one in maps], nms))]
            del unchanged  # before the next group's is computed

    def _groups(
        self, indices: NDArray[np.int64], pixels: Windows
    ) -> Iterator[tuple[list[int], Windows, set[int]]]:
        """Halve the region until the unchanged cells that each part reads fit into memory."""
        own = pixels[indices]
        area = np.hstack([own[:, :2].min(0), own[:, 2:].max(0)])[None]
        left_out = passed_on(self.graph, np.vstack([own, area]))
        if stored_bytes(self.graph, area, left_out) <= MEMORY:
            yield indices.tolist(), area, left_out
        elif len(indices) >= _SET_UP_PASSES:
            starts = own[:, np.ptp(own[:, :2], axis=0).argmax()]
            for half in np.array_split(np.argsort(starts, kind="stable"), 2):
                yield from self._groups(indices[np.sort(half)], pixels)

    def _image(self, frame: Frame) -> NDArray[Any]:
        canvases = torch.from_numpy(np.stack([self.letterbox.apply(frame)]))
        return self.trunk.before(canvases)[0].permute(1, 2, 0).numpy()

    def _crop(self, edits: Edits, batch: Sequence[int], windows: Windows) -> Tensor:
        return _channels_first(self.painter.crops(edits, batch, windows))

    @torch.no_grad()
    def _outcome(self, maps: Sequence[Tensor], nms: bool) -> Outcome:
        with self.detector.lock:
            (prediction,) = self.detector.finish(self.trunk.after(maps), self.letterbox)
        return follow(prediction, self.target, nms=nms)


def _channels_first(images: NDArray[Any]) -> Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
