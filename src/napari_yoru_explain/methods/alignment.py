"""Maps in the animal's own frame of reference, and their mean over frames and animals."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.filters import threshold_otsu
from skimage.measure import inertia_tensor, label

from napari_yoru_explain.core.boxes import Floats, RotatedBox
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of

SIDE = 121
EXTENT = 1.5
"""An aligned map has SIDE × SIDE cells, and reaches this many body lengths from the centre."""


def body_of(frame: Frame, detection: Detection) -> RotatedBox:
    """A box whose w axis is the body's. Which end is the head is not known.

    Without a rotated box, it is the long axis of the largest blob that stands out from the
    box's border, and the length is that of the box along it.
    """
    if (obb := detection.obb) is not None:
        return (
            obb if obb.w >= obb.h else RotatedBox(*obb[:2], obb.h, obb.w, obb.angle + math.pi / 2)
        )
    box = detection.box
    pixels = frame[box.pixels(shape_of(frame)).slices].astype(float)
    (width, height), angle = box.size, 0.0 if box.size[0] >= box.size[1] else math.pi / 2
    length = max(width, height)
    if pixels.size:
        border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        contrast = np.abs(pixels - np.median(border, 0)).sum(2)
        blobs = label(contrast > threshold_otsu(contrast))
        if blobs.any():
            body = blobs == np.bincount(blobs[blobs > 0]).argmax()
            (xx, minus_xy), (_, yy) = inertia_tensor(body.astype(float))
            angle = math.atan2(-2 * minus_xy, xx - yy) / 2
            cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
            length = min(width / max(cos, 1e-9), height / max(sin, 1e-9))
    return RotatedBox(*box.centre, length, min(width, height), angle)


def facing(body: RotatedBox, angle: float, most: float) -> RotatedBox | None:
    """The body with that end forward which lies within `most` radians of `angle`, if one does."""
    agreement = math.cos(body.angle - angle)
    if abs(agreement) < math.cos(most):
        return None
    return body if agreement > 0 else body._replace(angle=body.angle + math.pi)


def aligned(values: NDArray[Any], body: RotatedBox) -> Floats:
    """The nearest pixel for each cell, so that no number is made up; NaN beyond the frame."""
    along, across = np.meshgrid(*[np.linspace(-EXTENT, EXTENT, SIDE) * body.w] * 2)
    cos, sin = math.cos(body.angle), math.sin(body.angle)
    x = np.floor(body.cx + along * cos - across * sin).astype(int)
    y = np.floor(body.cy + along * sin + across * cos).astype(int)
    inside = (x >= 0) & (x < values.shape[1]) & (y >= 0) & (y < len(values))
    result = np.full((SIDE, SIDE), np.nan)
    result[inside] = values[y[inside], x[inside]]
    return result


def both_ways(values: Floats) -> Floats:
    """The mean of a map and its half turn, since head and tail are not told apart."""
    ways = Moments()
    ways.add(values)
    ways.add(values[::-1, ::-1])
    return ways.mean


class Moments:
    """Mean, standard deviation and count of each cell's values, leaving out NaN."""

    def __init__(self) -> None:
        self.count = np.zeros((SIDE, SIDE), int)
        self._mean, self._squares = np.zeros((2, SIDE, SIDE))

    def add(self, values: Floats) -> None:
        known = np.isfinite(values)
        self.count += known
        step = np.where(known, values - self._mean, 0)
        self._mean += step / np.maximum(self.count, 1)
        self._squares += step * np.where(known, values - self._mean, 0)

    @property
    def mean(self) -> Floats:
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def spread(self) -> Floats:
        return np.sqrt(self._squares / np.where(self.count > 1, self.count - 1, np.nan))
