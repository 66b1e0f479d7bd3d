"""Upright and rotated boxes, in frame pixels from the top left."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Shape = tuple[int, int]
"""Height and width."""


class Rect(NamedTuple):
    """Whole pixels, half-open."""

    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    @property
    def shape(self) -> Shape:
        return self.y1 - self.y0, self.x1 - self.x0

    def hull(self, other: "Rect") -> "Rect":
        """The smallest rectangle that holds both."""
        return Rect(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def grown(self, margin: int, frame: Shape) -> "Rect":
        """With this margin on each side, as far as the frame goes."""
        x0, y0, x1, y1 = self
        return Box(x0 - margin, y0 - margin, x1 + margin, y1 + margin).pixels(frame)

    def within(self, outer: "Rect") -> "Rect":
        """The same pixels, counted from the top left of `outer`."""
        return Rect(self.x0 - outer.x0, self.y0 - outer.y0, self.x1 - outer.x0, self.y1 - outer.y0)


class Box(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    @property
    def size(self) -> tuple[float, float]:
        """Width and height."""
        return self.x2 - self.x1, self.y2 - self.y1

    @property
    def text(self) -> str:
        """In whole pixels, as messages give it."""
        return f"({', '.join(f'{value:.0f}' for value in self)})"

    def corners(self) -> Floats:
        """Four rows of x, y."""
        x1, y1, x2, y2 = self
        return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], float)

    def scaled(self, factor: float) -> "Box":
        """The box enlarged about its centre."""
        (x, y), (width, height) = self.centre, self.size
        dx, dy = width * factor / 2, height * factor / 2
        return Box(x - dx, y - dy, x + dx, y + dy)

    def pixels(self, frame: Shape) -> Rect:
        """The pixels of the frame that the box touches."""
        limits = frame[::-1]
        low = np.floor(np.clip(self[:2], 0, limits)).astype(int)
        high = np.ceil(np.clip(self[2:], 0, limits)).astype(int)
        return Rect(*low.tolist(), *high.tolist())


class RotatedBox(NamedTuple):
    """The angle is in radians and turns the w axis from +x towards +y."""

    cx: float
    cy: float
    w: float
    h: float
    angle: float

    def corners(self) -> Floats:
        """Four rows of x, y."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        upright = Box(-self.w / 2, -self.h / 2, self.w / 2, self.h / 2).corners()
        return np.asarray(upright @ np.array([[cos, sin], [-sin, cos]]) + self[:2])

    def enclosing(self) -> Box:
        corners = self.corners()
        return Box(*corners.min(0).tolist(), *corners.max(0).tolist())


Outline = Box | RotatedBox
_Polygon = list[list[float]]


def box_iou(first: ArrayLike, second: ArrayLike) -> Floats:
    """IoU of upright boxes, broadcast over all axes but the last."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return np.asarray(shared / np.where(union > 0, union, np.inf))


def iou(first: Outline, second: Outline) -> float:
    """IoU of two boxes; that of the exact polygons if either is rotated."""
    if isinstance(first, Box) and isinstance(second, Box):
        width = min(first.x2, second.x2) - max(first.x1, second.x1)
        height = min(first.y2, second.y2) - max(first.y1, second.y1)
        if not (width > 0 and height > 0):
            return 0.0
        return width * height / (math.prod(first.size) + math.prod(second.size) - width * height)
    a, b = first.corners().tolist(), second.corners().tolist()
    shared = _area(_clip(a, b))
    union = _area(a) + _area(b) - shared
    return min(shared / union, 1.0) if union > 0 else 0.0


def contains(outline: Outline, x: ArrayLike, y: ArrayLike) -> NDArray[np.bool_]:
    """Which of the points lie in the box."""
    cx, cy, width, height, angle = (
        outline if isinstance(outline, RotatedBox) else (*outline.centre, *outline.size, 0.0)
    )
    dx, dy, cos, sin = np.subtract(x, cx), np.subtract(y, cy), np.cos(angle), np.sin(angle)
    along, across = dx * cos + dy * sin, dy * cos - dx * sin
    return np.asarray((abs(along) <= width / 2) & (abs(across) <= height / 2))


def inside_mask(outline: Outline, area: Rect) -> NDArray[np.bool_]:
    """The pixels of `area` whose centres lie in the box."""
    y, x = np.ogrid[area.slices]
    return contains(outline, x + 0.5, y + 0.5)


def _clip(polygon: _Polygon, window: _Polygon) -> _Polygon:
    """The part of a convex polygon inside another (Sutherland and Hodgman's method)."""
    for (x0, y0), (x1, y1) in _edges(window):
        kept: _Polygon = []
        for (ax, ay), (bx, by) in _edges(polygon):
            first = (ay - y0) * (x1 - x0) - (ax - x0) * (y1 - y0)
            second = (by - y0) * (x1 - x0) - (bx - x0) * (y1 - y0)
            if (first >= 0) != (second >= 0):
                share = first / (first - second)
                kept.append([ax + share * (bx - ax), ay + share * (by - ay)])
            if second >= 0:
                kept.append([bx, by])
        polygon = kept
    return polygon if _area(window) > 0 else []


def _edges(polygon: _Polygon) -> Iterator[tuple[list[float], list[float]]]:
    return zip(polygon[-1:] + polygon, polygon, strict=False)


def _area(polygon: _Polygon) -> float:
    return abs(sum((bx - ax) * (ay + by) for (ax, ay), (bx, by) in _edges(polygon))) / 2
