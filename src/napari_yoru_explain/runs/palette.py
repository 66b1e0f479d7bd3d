"""The colours of maps, the same in the viewer, in figures and in videos."""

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
        return -limit * self.signed, limit

    def table(self, size: int = 255) -> NDArray[Any]:
        """An odd size keeps a colour for exactly 0."""
        known, wanted = np.linspace(0, 1, len(self.stops)), np.linspace(0, 1, size)
        return np.stack(
            [np.interp(wanted, known, channel) for channel in zip(*self.stops, strict=True)], 1
        )

    def over(self, rgb: Frame, values: NDArray[Any], limit: float) -> Frame:
        """The map laid over a picture."""
        low, high = self.limits(limit)
        scored, result = np.isfinite(values), rgb.copy()
        colours = self.table()[
            np.rint((values[scored].clip(low, high) - low) / (high - low) * 254).astype(int)
        ]
        alpha = colours[:, 3:]
        result[scored] = np.rint(rgb[scored] * (1 - alpha) + 255 * colours[:, :3] * alpha)
        return result


SCALES = {
    "delta_map": Scale(
        "yoru-delta",
        (
            (0.02, 0.19, 0.70, 0.85),
            (0.20, 0.58, 0.95, 0.65),
            (0.55, 0.55, 0.55, 0.30),
            (0.98, 0.45, 0.20, 0.65),
            (0.75, 0.00, 0.08, 0.85),
        ),
        signed=True,
    ),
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
