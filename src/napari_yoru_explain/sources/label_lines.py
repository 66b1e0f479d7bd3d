"""One line of a YOLO label file: a class, then a box, a rotated box, a polygon or a pose."""

import math
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box, Floats, RotatedBox, Shape

_MARGIN = 0.5  # labelling tools let a shape reach past the frame, here by this share of it
_OUTLINE_TASKS = ("segment", "obb")
_ROUNDING_PIXELS = 1.5
_ROUNDING_SHARE = 0.02


class LabelStyle(NamedTuple):
    """What a data set's YAML file says of its labels."""

    task: str = ""
    keypoint_numbers: int = 0
    """How many numbers follow the box of a pose."""


class Label(NamedTuple):
    class_id: int
    box: Box
    obb: RotatedBox | None = None
    is_guess: bool = False
    """Whether it was read as a box with keypoints, but could be a polygon."""


def read_label(line: str, frame: Shape, style: LabelStyle) -> Label:
    """Raise ValueError if the line is no label."""
    kind, *rest = (float(word.replace(",", ".")) for word in line.split())
    if len(rest) < 4 or not (kind.is_integer() and 0 <= kind < 2**31):
        raise ValueError(line)
    numbers, class_id = np.array(rest), int(kind)
    if _has_box_first(numbers, style):
        return Label(class_id, _centred_box(numbers, frame))
    pairs = numbers[: len(numbers) // 2 * 2].reshape(-1, 2)  # an odd one is a confidence or a track
    points = _in_pixels(pairs, frame)
    if len(points) == 4 and _is_rotated_box(points, pairs, style):
        obb = _rotated_box(points)
        return Label(class_id, obb.enclosing(), obb)
    if style.task not in _OUTLINE_TASKS and _looks_like_keypoints(pairs):
        return Label(class_id, _centred_box(numbers, frame), is_guess=True)
    return Label(class_id, Box(*points.min(0), *points.max(0)))


def _has_box_first(numbers: Floats, style: LabelStyle) -> bool:
    """Tell whether a box is followed by nothing but keypoints, a confidence or a track."""
    more = numbers[4:]
    if len(more) in (0, 1, style.keypoint_numbers, style.keypoint_numbers + 1):
        return True
    if len(more) == 2 and more[1] > 1 + _MARGIN and more[1].is_integer():
        return True
    if style.task in _OUTLINE_TASKS or len(more) < 3 or len(more) % 3 == 2:
        return False
    # Every third number of a pose says whether the point is absent, hidden or seen. The corner
    # of an outline can be 0 or 1 too, but not 2.
    triples = more[: len(more) // 3 * 3].reshape(-1, 3)
    pairs, flags = np.vstack([numbers[:4].reshape(2, 2), triples[:, :2]]), triples[:, 2]
    return bool(np.isin(flags, (0, 1, 2)).all() and (2 in flags or _looks_like_keypoints(pairs)))


def _looks_like_keypoints(pairs: Floats) -> bool:
    """Tell whether all later points lie in the box of the first two, while its size does not."""
    centre, size = pairs[:2]
    inside = (abs(pairs - centre) <= size / 2 + _ROUNDING_SHARE).all(1)
    return bool((inside | ~pairs.any(1))[2:].all() and not inside[1])


def _in_pixels(pairs: Floats, frame: Shape) -> Floats:
    if not ((pairs >= -_MARGIN) & (pairs <= 1 + _MARGIN)).all():
        raise ValueError("A place is not a share of the frame.")
    return np.multiply(pairs, frame[::-1])


def _centred_box(numbers: Floats, frame: Shape) -> Box:
    centre, size = _in_pixels(numbers[:4].reshape(2, 2), frame)
    if (size < 0).any():
        raise ValueError("A box has a negative size.")
    return Box(*centre - size / 2, *centre + size / 2)


def _is_rotated_box(points: Floats, pairs: Floats, style: LabelStyle) -> bool:
    """Tell whether four points are a rectangle, or were one before being clamped to the frame."""
    if style.task == "segment":
        return False
    forward = np.roll(points, -1, 0) - points
    backward = np.roll(points, 1, 0) - points
    ahead, behind = np.hypot(*forward.T), np.hypot(*backward.T)
    shorter, longer = np.minimum(ahead, behind), np.maximum(ahead, behind)
    slack = _ROUNDING_PIXELS + _ROUNDING_SHARE * shorter
    is_square = abs((forward * backward).sum(1)) <= slack * longer
    is_clamped = np.isin(pairs, (0, 1)).any(1)
    if is_square.all() or (style.task == "obb" and is_clamped.any()):
        return True
    return bool(is_clamped.sum() == 1 and is_square[is_clamped.argmax() - 2])


def _rotated_box(points: Floats) -> RotatedBox:
    """Opposite sides are averaged, because YORU clamps corners to the frame."""
    along = (points[1] - points[0] + points[2] - points[3]) / 2
    across = (points[3] - points[0] + points[2] - points[1]) / 2
    x, y = points.mean(0)
    return RotatedBox(x, y, math.hypot(*along), math.hypot(*across), math.atan2(*along[::-1]))
