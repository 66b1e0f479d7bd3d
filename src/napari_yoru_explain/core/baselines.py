"""What a hidden patch is replaced with."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Frame, shape_of

if TYPE_CHECKING:
    from napari_yoru_explain.core.settings import Settings


class Fill(Protocol):
    def __call__(self, rect: Rect, patch_id: int, mask: Any = None) -> NDArray[np.uint8]:
        """The rectangle's new pixels: one colour, or a picture. `mask` is the part that is used."""


class Baseline(NamedTuple):
    fill: Callable[[Frame, "Settings"], Fill]
    words: str
    setting: str = ""
    """The one setting that it reads, if any."""
    symbol: str = ""
    """What stands before that setting's value in a caption."""
    from_arena: bool = False
    """Whether `fill` is given the empty arena in place of the frame."""


def _constant(frame: Frame, settings: "Settings") -> Fill:
    colour = np.array(settings.bgr, np.uint8)
    return lambda rect, patch_id, mask=None: colour


def _image_mean(frame: Frame, settings: "Settings") -> Fill:
    colour = _mean_colour(frame)
    return lambda rect, patch_id, mask=None: colour


def _patch_mean(frame: Frame, settings: "Settings") -> Fill:
    return lambda rect, patch_id, mask=None: _mean_colour(frame[rect.slices], mask)


class _Blur:
    """The blurred frame. Only the part around the rectangles that are asked for is computed."""

    def __init__(self, frame: Frame, settings: "Settings") -> None:
        self.frame, self.sigma = frame, settings.sigma
        self._known: tuple[Rect, NDArray[np.uint8]] | None = None

    def __call__(self, rect: Rect, patch_id: int, mask: Any = None) -> NDArray[np.uint8]:
        known = self._known
        if known is None or known[0].hull(rect) != known[0]:
            known = self._known = self._blurred(rect if known is None else known[0].hull(rect))
        return known[1][rect.within(known[0]).slices]

    def _blurred(self, wanted: Rect) -> tuple[Rect, NDArray[np.uint8]]:
        from napari_yoru_explain.core.opencv import cv2

        shape = shape_of(self.frame)
        area = wanted.grown(max(wanted.shape) // 2, shape)  # so that the next patches lie in it too
        read = area.grown(math.ceil(4 * self.sigma) + 1, shape)  # more than the kernel reaches
        blurred: NDArray[Any] = cv2.GaussianBlur(
            self.frame[read.slices], (0, 0), self.sigma, borderType=cv2.BORDER_REFLECT
        )
        return area, blurred[area.within(read).slices]


def _noise(frame: Frame, settings: "Settings") -> Fill:
    def fill(rect: Rect, patch_id: int, mask: Any = None) -> NDArray[np.uint8]:
        rng = np.random.default_rng((settings.seed, patch_id))
        return rng.integers(0, 256, (*rect.shape, 3), np.uint8)

    return fill


def _same_place(arena: Frame, settings: "Settings") -> Fill:
    return lambda rect, patch_id, mask=None: arena[rect.slices]


BASELINES = {
    "constant": Baseline(_constant, "one colour", "color"),
    "image_mean": Baseline(_image_mean, "the frame's mean colour"),
    "patch_mean": Baseline(_patch_mean, "its own mean colour"),
    "blur": Baseline(_Blur, "the blurred frame", "sigma", "σ"),
    "noise": Baseline(_noise, "random colours", "seed", "seed"),
    "arena": Baseline(_same_place, "the empty arena", from_arena=True),
}

FILLS: dict[str, dict[str, str]] = {
    "pink": {"baseline": "constant", "color": "#FF69B4"},
    "black": {"baseline": "constant", "color": "#000000"},
    "blur": {"baseline": "blur"},
    "image mean": {"baseline": "image_mean"},
    "noise": {"baseline": "noise"},
    "white": {"baseline": "constant", "color": "#FFFFFF"},
}
"""The baselines that are tried, in this order, when another than the user's is needed."""


def baseline(frame: Frame, settings: "Settings", arena: Frame | None = None) -> Fill:
    kind = BASELINES[settings.baseline]
    if not kind.from_arena:
        return kind.fill(frame, settings)
    if arena is None:
        raise bad_data("The baseline arena needs the picture of the empty arena, and has none.")
    return kind.fill(arena, settings)


def _mean_colour(pixels: Frame, mask: Any = None) -> NDArray[np.uint8]:
    pixels = pixels if mask is None else pixels[mask][None]
    totals = pixels.sum(0, np.int64).sum(0)
    return np.asarray(np.rint(totals / (pixels.size // 3)), np.uint8)


def pixel_change(before: Frame, after: NDArray[np.uint8]) -> float:
    """The mean absolute difference over pixels and channels, 0 to 255."""
    # NumPy is slow to broadcast along an axis as short as the channels, so rows are compared.
    rows = before.reshape(len(before), -1)
    new = np.tile(after, before.shape[1]) if after.ndim == 1 else after.reshape(rows.shape)
    return int((np.maximum(rows, new) - np.minimum(rows, new)).sum(dtype=np.int64)) / rows.size
