"""Any napari image layer as frames."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Frame, as_frame, check_frame_shape
from napari_yoru_explain.sources.frames import Frames


def conversion_of(layer: Any) -> str | None:
    """8-bit pixels go to the model as they are, whatever the contrast."""
    if layer.dtype == np.uint8:
        return None
    low, high = layer.contrast_limits
    return f"{layer.dtype} from {low:.9g} to {high:.9g} (the contrast limits) scaled to 0–255"


def _full_size(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


class LayerFrames(Frames):
    """Frames are counted through every axis before the picture's own."""

    kind = "layer"

    def __init__(self, layer: Any) -> None:
        self.data = _full_size(layer)
        self._checksums: dict[int, int] = {}
        self.name, self.conversion = layer.name, conversion_of(layer)
        self.limits = tuple(map(float, layer.contrast_limits))
        *leading, height, width = self.data.shape[: layer.ndim]
        self._leading, self.shape = tuple(leading), (height, width)
        check_frame_shape(self.shape, f"The layer {self.name}")
        if layer.source.path and Path(layer.source.path).exists():
            self.path = Path(layer.source.path).absolute()

    @property
    def leading(self) -> tuple[int, ...]:
        return self._leading

    def __len__(self) -> int:
        return math.prod(self._leading)

    def shows(self, layer: Any, index: int) -> bool:
        """Whether the layer is still what it was, as far as this frame can tell."""
        if _full_size(layer) is not self.data or conversion_of(layer) != self.conversion:
            return False
        return index not in self._checksums or self._is_unedited(index, self._pixels(index))

    def _pixels(self, index: int) -> NDArray[Any]:
        place = tuple(map(int, np.unravel_index(index, self._leading)))
        return np.ascontiguousarray(self.data[place] if place else self.data)

    def _is_unedited(self, index: int, pixels: NDArray[Any]) -> bool:
        checksum = zlib.crc32(pixels.data)
        return self._checksums.setdefault(index, checksum) == checksum

    def read(self, index: int) -> Frame:
        pixels = self._pixels(index)
        if not self._is_unedited(index, pixels):
            raise bad_data(f"Frame {index} of the layer {self.name} has been edited meanwhile.")
        if self.conversion:
            if np.isnan(pixels).any():
                raise bad_data(f"Frame {index} of the layer {self.name} holds NaN: fill it first.")
            low, high = self.limits
            pixels = np.rint((pixels.astype(float).clip(low, high) - low) * (255 / (high - low)))
        return as_frame(pixels.astype(np.uint8))[..., ::-1].copy()
