"""A pass in three steps: prepare on the host, run the network on tensors alone, and finish.

The plain pass takes the steps one after the other. A fast engine replaces the middle one.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.detectors.base import Detector, Prediction
from napari_yoru_explain.detectors.letterbox import Letterbox

Outputs = Sequence[Tensor]
"""What a network puts out. The first axis of each tensor is the batch."""


class Trunk(NamedTuple):
    """A network in three parts, of which the middle one is convolutional."""

    before: Callable[[Tensor], Tensor]
    maps: Callable[[Tensor], Sequence[Tensor]]
    after: Callable[[Sequence[Tensor]], Outputs]
    letterbox: Callable[[Shape], Letterbox]
    """Where a frame of this shape lies in the images that `before` gives."""
    share: float
    """Roughly how much of a pass's time on a CPU goes into `maps`."""

    def __call__(self, canvases: Tensor) -> Outputs:
        return self.after(self.maps(self.before(canvases)))


class NetworkDetector(Detector):
    """A detector whose pass has the three steps, so that the fast engines can serve it."""

    runs_in_torch = True
    """False if another runtime runs the network, whose work torch cannot capture."""

    @abstractmethod
    def letterbox(self, frame: Shape) -> Letterbox:
        """The first step: how the host makes a canvas of a frame of this shape."""

    @abstractmethod
    def run_network(self, canvases: Tensor) -> Outputs:
        """The second step, on `uint8` canvases as batch × rows × columns × B,G,R.

        It is captured as a CUDA graph. So no shape or branch may depend on a value, and from its
        second call on a shape it may neither read a value back nor copy one from the host.
        """

    @abstractmethod
    def finish(self, outputs: Outputs, letterbox: Letterbox) -> Sequence[Prediction]:
        """The third step: a prediction for each frame of the batch."""

    def forward(self, frames: Sequence[Frame]) -> Sequence[Prediction]:
        letterbox = self.letterbox(shape_of(frames[0]))
        canvases = torch.from_numpy(np.stack([letterbox.apply(frame) for frame in frames]))
        if self.runs_in_torch:
            canvases = canvases.to(self.info.device)
        return self.finish(self.run_network(canvases), letterbox)

    @property
    def trunk(self) -> Trunk | None:
        """The second step in parts, for a model that has convolutions but no `Grid`."""
        return None


class GridPrediction(Prediction):
    """The prediction of a model with a `Grid`. Each candidate is decoded from its own row alone."""

    prototypes: Tensor | None = None
    """A segmentation model's masks are these maps, weighted by the last columns of a row."""

    @abstractmethod
    def on_canvas(self, rows: Tensor) -> Tensor:
        """The outlines of these candidates in the canvas's pixels."""

    def outlines(self, rows: Tensor, classes: Tensor) -> Tensor:
        return self.letterbox.to_frame(self.on_canvas(rows))
