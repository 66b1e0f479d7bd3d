"""What a hidden patch is replaced with."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.settings import Settings


class Fill(Protocol):
    def __call__(self, rect: Rect, patch_id: int, mask: Any = None) -> NDArray[np.uint8]:
        """The rectangle's new pixels: one colour, or a picture. `mask` is the part that is used."""


def baseline(frame: Frame, settings: Settings) -> Fill:
    match settings.baseline:
        case "constant" | "image_mean":
            constant = settings.baseline == "constant"
            colour = np.array(settings.bgr, np.uint8) if constant else _mean_colour(frame)
            return lambda rect, patch_id, mask=None: colour
        case "patch_mean":
            return lambda rect, patch_id, mask=None: _mean_colour(frame[rect.slices], mask)
        case "blur":
            blurred: NDArray[Any] = cv2.GaussianBlur(
                frame, (0, 0), settings.sigma, borderType=cv2.BORDER_REFLECT
            )
            return lambda rect, patch_id, mask=None: blurred[rect.slices]
        case "noise":
            return lambda rect, patch_id, mask=None: np.random.default_rng(
                (settings.seed, patch_id)
            ).integers(0, 256, (*rect.shape, 3), np.uint8)


def _mean_colour(pixels: Frame, mask: Any = None) -> NDArray[np.uint8]:
    pixels = pixels if mask is None else pixels[mask][None]
    totals = np.array(cv2.sumElems(pixels)[:3])
    return np.asarray(np.rint(totals / (pixels.size // 3)), np.uint8)


def pixel_change(before: Frame, after: NDArray[np.uint8]) -> float:
    """The mean absolute difference over pixels and channels, 0 to 255."""
    return float(np.abs(before.astype(np.int16) - after).mean())
