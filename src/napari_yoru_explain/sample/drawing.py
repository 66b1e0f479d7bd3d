"""Draw fruit flies in an arena, with the boxes that label them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from skimage.draw import ellipse
from skimage.filters import gaussian

CLASS_NAMES = {0: "pair", 1: "solo"}
PAIR, SOLO = CLASS_NAMES

_DARK, _TAN, _RED, _WING = (30, 42, 58), (70, 120, 160), (35, 35, 165), (215, 212, 205)

# Ellipses in body lengths: forward, sideways, half length, half width, turn, B,G,R, opacity.
# Each is drawn on both sides of the body's axis.
_BODY = (
    (0.30, 0.17, 0.15, 0.014, 0.8, _DARK, 0.8),  # legs
    (0.10, 0.21, 0.14, 0.014, 1.6, _DARK, 0.8),
    (-0.10, 0.20, 0.18, 0.014, 2.3, _DARK, 0.8),
    (-0.18, 0.0, 0.25, 0.135, 0.0, _TAN, 1.0),  # abdomen and its stripes
    (-0.14, 0.0, 0.025, 0.13, 0.0, _DARK, 0.6),
    (-0.24, 0.0, 0.025, 0.125, 0.0, _DARK, 0.6),
    (-0.36, 0.0, 0.06, 0.08, 0.0, _DARK, 0.8),
    (-0.24, 0.09, 0.30, 0.10, -0.25, _WING, 0.4),
    (0.15, 0.0, 0.16, 0.13, 0.0, (48, 82, 112), 1.0),  # thorax
    (0.36, 0.0, 0.075, 0.10, 0.0, _TAN, 1.0),  # head
    (0.37, 0.085, 0.06, 0.045, 0.0, _RED, 1.0),  # eyes
)


class Fly(NamedTuple):
    """Centre and length in pixels; the heading turns from +x towards +y, in radians."""

    x: float
    y: float
    heading: float
    length: float

    def follower(self, distance: float, turn: float = 0.0) -> "Fly":
        """A smaller fly `distance` body lengths behind this one."""
        heading = self.heading + turn
        back = distance * self.length
        x, y = self.x - back * np.cos(heading), self.y - back * np.sin(heading)
        return Fly(x, y, heading, 0.88 * self.length)


def draw_arena(shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float32]:
    """A lit, slightly mottled floor that darkens away from its centre."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    light = rng.uniform(195, 230) - rng.uniform(15, 35) * (x**2 + y**2)
    mottle = gaussian(rng.normal(0, 14, shape), 2)
    floor = (light + mottle)[..., None] * rng.uniform(0.96, 1.0, 3)
    return np.asarray(floor, np.float32)


def draw_scene(
    arena: NDArray[np.float32], groups: Sequence[Sequence[Fly]]
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """A B,G,R frame, and a row of class, x1, y1, x2, y2 for each single fly or pair."""
    picture = arena.copy()
    labels = []
    for group in groups:
        pixels = np.concatenate([_draw_fly(picture, fly) for fly in group], axis=1)
        labels.append([PAIR if len(group) > 1 else SOLO, *pixels.min(1), *pixels.max(1) + 1])
    soft = gaussian(picture, 0.7, channel_axis=-1, preserve_range=True, truncate=2)
    return soft.clip(0, 255).astype(np.uint8), np.array(labels, np.float32).reshape(-1, 5)


def _draw_fly(picture: NDArray[np.float32], fly: Fly) -> NDArray[np.intp]:
    """Paint one fly and return the x and y of its pixels."""
    cos, sin = np.cos(fly.heading), np.sin(fly.heading)
    pixels = []
    for forward, sideways, half_length, half_width, turn, colour, opacity in _BODY:
        for side in (-1, 1) if sideways else (1,):
            rows, columns = ellipse(
                fly.y + fly.length * (forward * sin + side * sideways * cos),
                fly.x + fly.length * (forward * cos - side * sideways * sin),
                fly.length * half_width,
                fly.length * half_length,
                shape=picture.shape[:2],
                rotation=-(fly.heading + side * turn),
            )
            picture[rows, columns] += opacity * (np.array(colour) - picture[rows, columns])
            pixels.append(np.stack([columns, rows]))
    return np.concatenate(pixels, axis=1)
