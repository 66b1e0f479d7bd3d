"""The colours of maps, the same in the viewer, in figures and in videos."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.frames import Frame

TARGET = "#ffd21f"
MOVED = "#1f7bff"
CLASS_COLOURS = (
    "#00c2ff",
    "#ff7a1a",
    "#3ddc84",
    "#e066ff",
    "#ff5c7a",
    "#b5e61d",
    "#8c9bff",
    "#c49a6c",
)


class Scale(NamedTuple):
    """Evenly spaced R,G,B,A stops. NaN has no colour at all, so it differs from a value of 0."""

    name: str
    stops: tuple[tuple[float, float, float, float], ...]
    signed: bool = False

    def limits(self, limit: float) -> tuple[float, float]:
        limit = limit or 1e-6
        return -limit if self.signed else 0.0, limit

    def table(self, size: int = 255) -> NDArray[Any]:
        """An odd size keeps a colour for exactly 0."""
        known, wanted = np.linspace(0, 1, len(self.stops)), np.linspace(0, 1, size)
        return np.stack(
            [np.interp(wanted, known, channel) for channel in zip(*self.stops, strict=True)], 1
        )

    def over(self, rgb: Frame, values: NDArray[Any], limit: float) -> Frame:
        """The map laid over a picture."""
        low, high = self.limits(limit)
        scored = np.isfinite(values)
        places = np.rint((values.clip(low, high) - low) * (254 / (high - low)))
        colours = _blend_table(self).take(np.where(scored, places, 255).astype(np.uint8), axis=0)
        return np.asarray(np.rint(rgb * colours[..., 3:] + colours[..., :3]), np.uint8)


@cache
def _blend_table(scale: Scale) -> NDArray[np.float32]:
    """For each step its colour times its opacity, and what shows through. The last is for NaN."""
    table = np.vstack([scale.table(), np.zeros(4)])
    opacity = table[:, 3:]
    return np.hstack([255 * table[:, :3] * opacity, 1 - opacity]).astype(np.float32)


_DELTA = Scale(
    "yoru-delta",
    (
        (0.02, 0.19, 0.70, 0.85),
        (0.20, 0.58, 0.95, 0.65),
        (0.55, 0.55, 0.55, 0.30),
        (0.98, 0.45, 0.20, 0.65),
        (0.75, 0.00, 0.08, 0.85),
    ),
    signed=True,
)
SCALES = {
    "reported_delta_map": _DELTA,
    "delta_map": _DELTA,
    "handed_over": Scale("yoru-handed-over", ((0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.6))),
    "consensus": Scale(
        "yoru-consensus",
        ((0.45, 0.20, 0.75, 0.6), (0.55, 0.55, 0.55, 0.30), (0.95, 0.60, 0.05, 0.6)),
        signed=True,
    ),
    "lost_fraction": Scale("yoru-lost", ((0.0, 0.75, 0.35, 0.0), (0.0, 0.75, 0.35, 0.75))),
    "cam": Scale(
        "yoru-attribution",
        (
            (0.10, 0.05, 0.25, 0.20),
            (0.50, 0.12, 0.50, 0.55),
            (0.90, 0.32, 0.25, 0.70),
            (0.99, 0.95, 0.35, 0.85),
        ),
    ),
}


def class_colour(class_id: int) -> str:
    return CLASS_COLOURS[class_id % len(CLASS_COLOURS)]


def rgb_of(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))
