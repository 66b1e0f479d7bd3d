"""Rectangles of cells, one for each patch, and how an operation maps them.

Windows are an integer array of patches × (top, left, bottom, right), half-open.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Shape

Windows = NDArray[np.int64]

# Far enough out that it stays empty under any reach, and is ignored by any hull.
EMPTY = np.array([[1 << 30, 1 << 30, -1 << 30, -1 << 30]])
_FAR_SIDE = np.array([False, False, True, True])


def whole(shape: Shape) -> Windows:
    return np.array([[0, 0, *shape]])


def sizes(windows: Windows) -> NDArray[np.int64]:
    return np.asarray(np.maximum(windows[:, 2:] - windows[:, :2], 0))


def hull(first: Windows, second: Windows) -> Windows:
    return np.where((first < second) ^ _FAR_SIDE, first, second)


def overlap(first: Windows, second: Windows) -> Windows:
    shared = np.where((first < second) ^ _FAR_SIDE, second, first)
    is_empty = shared[:, :2] >= shared[:, 2:]
    if np.count_nonzero(is_empty):
        shared[is_empty.any(1)] = EMPTY
    return shared


def within(inner: Windows, outer: Windows) -> NDArray[np.bool_]:
    return np.asarray((hull(inner, outer) == outer).all(1))


def same_size(windows: Windows, bounds: Windows) -> Windows:
    """The windows grown to the size of the largest, staying inside the bounds."""
    size = (windows[:, 2:] - windows[:, :2]).max(0, initial=0)
    origins = np.minimum(windows[:, :2], bounds[:, 2:] - size)
    return np.concatenate([origins, origins + size], 1)


class Reach(NamedTuple):
    """Output cell o reads `kernel` input cells from (o · stride − pad) // zoom, on each axis."""

    kernel: Shape = (1, 1)
    stride: Shape = (1, 1)
    pad: Shape = (0, 0)
    zoom: Shape = (1, 1)

    def touched(self, changed: Windows) -> Windows:
        """The output cells that read any of these input cells."""
        if self == SAME_CELL:
            return changed
        (ky, kx), (sy, sx), (py, px) = self[:3]
        shift = (py - ky + sy, px - kx + sx, py + sy - 1, px + sx - 1)
        return np.asarray((changed * (self.zoom * 2) + shift) // (self.stride * 2))

    def read(self, wanted: Windows) -> Windows:
        """The input cells that these output cells read, padding included."""
        if self == SAME_CELL:
            return wanted
        (ky, kx), (sy, sx), (py, px), (zy, zx) = self
        shift = (-py, -px, ky - sy - py + zy - 1, kx - sx - px + zx - 1)
        return np.asarray((wanted * (self.stride * 2) + shift) // (self.zoom * 2))


SAME_CELL = Reach()
