"""Fill holes in a frame with floor: its light from the hole's rim, its grain from nearby."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.opencv import cv2

Mask = NDArray[np.bool_]
Picture = NDArray[np.float32]
"""Height × width × channels, on the scale of a frame."""

_TILES_ACROSS_A_HOLE = 6
_SMALLEST_TILE = 8  # pixels
_TILES_COMPARED = 30


def as_pixels(picture: NDArray[Any]) -> Frame:
    return np.asarray(np.rint(picture).clip(0, 255), np.uint8)


def grown(mask: Mask, radius: float) -> Mask:
    """The mask with all that lies within this many pixels of it."""
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) <= radius)


def blurred(picture: NDArray[Any], sigma: float) -> Picture:
    return np.asarray(cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma))


def smooth_fill(picture: NDArray[Any], known: Mask, softness: int = 0) -> Picture:
    """Continue the known pixels smoothly over the others.

    Each step of `softness` halves the resolution, for the known pixels too.
    """
    weight = known.astype(np.float32)[..., None]
    return _spread(np.dstack([picture * weight, weight]), softness)[..., :-1]


def _spread(weighted: NDArray[Any], softness: int) -> Picture:
    """The last channel is the weight. What has too little of it takes the next coarser level."""
    weight = weighted[..., -1:]
    if max(weight.shape) <= 2:
        mean = weighted.sum((0, 1)) / max(float(weight.sum()), 1e-12)
        return np.full_like(weighted, mean)
    coarser = _spread(cv2.pyrDown(weighted), softness - 1)
    filled = cv2.pyrUp(coarser, dstsize=shape_of(weighted)[::-1])
    if softness > 0:
        return np.asarray(filled)
    return np.asarray(filled + (weighted - filled * weight) / np.maximum(weight, 0.5))


def around_holes(holes: Mask) -> Iterator[tuple[Rect, Mask]]:
    """For each hole, a window with floor around it, and the hole's own pixels in that window."""
    height, width = holes.shape
    count, labels, stats, _ = cv2.connectedComponentsWithStats(holes.view(np.uint8))
    for label in range(1, count):
        x, y, across, down, _ = stats[label].tolist()
        margin = max(min(across, down) // 3, 3 * _SMALLEST_TILE)
        right, bottom = min(x + across + margin, width), min(y + down + margin, height)
        window = Rect(max(x - margin, 0), max(y - margin, 0), right, bottom)
        yield window, labels[window.slices] == label


def inpainted(frame: Frame, holes: Mask) -> Frame:
    """The frame with its holes filled. A smooth fill alone would be a blot on a rough floor."""
    result = frame.copy()
    for window, hole in around_holes(holes):
        known = ~holes[window.slices]
        smooth = smooth_fill(frame[window.slices], known, softness=2)
        thickness = 2 * cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3).max()
        side = max(int(min(thickness, *hole.shape)) // _TILES_ACROSS_A_HOLE, _SMALLEST_TILE)
        grain = (frame[window.slices] - blurred(smooth, side / 2)) * known[..., None]
        borrowed = _borrowed(grain, known, side)
        filled = smooth + borrowed - borrowed[hole].mean(0)
        np.copyto(result[window.slices], as_pixels(filled), where=hole[..., None])
    return result


def _borrowed(grain: Picture, known: Mask, side: int) -> Picture:
    """Give each tile with unknown pixels the grain of a known tile nearby.

    That tile is of middling roughness, so that no edge, lamp or animal is copied.
    """
    height, width = known.shape
    rows, columns = -(-height // side), -(-width // side)
    padding = (0, rows * side - height), (0, columns * side - width)
    tiles = np.pad(grain, (*padding, (0, 0))).reshape(rows, side, columns, side, -1).swapaxes(1, 2)
    is_whole = np.pad(known, padding).reshape(rows, side, columns, side).all((1, 3))
    if not is_whole.any():
        return np.zeros_like(grain)
    roughness = np.abs(tiles).mean((2, 3, 4))
    is_plain = is_whole & (roughness <= 1.5 * np.median(roughness[is_whole]))
    givers, takers = np.argwhere(is_plain), np.argwhere(~is_whole)
    count = min(_TILES_COMPARED, len(givers))
    nearest = KDTree(givers).query(takers, np.arange(1, count + 1))[1]
    ranks = np.random.default_rng(0).integers(count // 4, 3 * count // 4 + 1, len(takers))
    order = np.take_along_axis(nearest, roughness[is_plain][nearest].argsort(1, kind="stable"), 1)
    tiles[~is_whole] = tiles[is_plain][order[np.arange(len(takers)), ranks]]
    return np.asarray(
        tiles.swapaxes(1, 2).reshape(rows * side, columns * side, -1)[:height, :width]
    )


def patched(frame: Frame, holes: Mask, arena: Frame) -> Frame:
    """The frame with its holes filled from the arena, in the light of each hole's rim."""
    result = frame.copy()
    for window, hole in around_holes(holes):
        floor = arena[window.slices].astype(np.float32)
        light = smooth_fill(frame[window.slices] - floor, ~holes[window.slices], softness=3)
        np.copyto(result[window.slices], as_pixels(floor + light), where=hole[..., None])
    return result


def without_gaps(mask: Mask) -> Mask:
    """The mask with all that it encloses."""
    outside, _ = ndimage.label(~np.pad(mask, 1))
    return np.asarray(outside != outside[0, 0])[1:-1, 1:-1]
