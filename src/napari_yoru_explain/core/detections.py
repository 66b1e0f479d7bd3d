"""One detection, whether a model or a file gave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, sqrt

import numpy as np

from napari_yoru_explain.core.boxes import Box, Outline, RotatedBox, Shape, iou
from napari_yoru_explain.core.frames import Flip


@dataclass(frozen=True)
class Detection:
    box: Box
    """The upright box; for a rotated detection, the one that encloses it."""
    confidence: float
    """NaN for a label or a drawn box, which has none."""
    class_id: int
    class_name: str = ""
    obb: RotatedBox | None = None
    candidate: int | None = None
    """Its row among the network's candidates before NMS, if a loaded model found it."""
    locator: Mapping[str, int] = field(default_factory=dict, compare=False)
    """Where that candidate sits: level, stride, anchor and cell, or the family's own terms."""
    track_id: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", Box(*map(float, self.box)))
        if self.obb is not None:
            object.__setattr__(self, "obb", RotatedBox(*map(float, self.obb)))

    @property
    def outline(self) -> Outline:
        return self.obb or self.box

    @property
    def size(self) -> float:
        """The side of a square that is as large as its box, or as its rotated box."""
        width, height = self.box.size if self.obb is None else (self.obb.w, self.obb.h)
        return sqrt(max(width * height, 0))

    @property
    def is_sought(self) -> bool:
        """Whether a person gave the box, so that the model's best candidate stands for it."""
        return isnan(self.confidence)

    @property
    def class_text(self) -> str:
        """The class's name, or else its number."""
        return self.class_name or str(self.class_id)

    @property
    def label(self) -> str:
        """Class and confidence, as drawn beside the box."""
        name = self.class_text
        return f"{name} {self.confidence:.2f}" if self.confidence >= 0 else name

    def flipped(self, flip: Flip, frame: Shape) -> "Detection":
        """The same detection on the flipped frame."""
        if not any(flip):
            return self
        corners, obb = flip.points(self.box.corners(), frame), self.obb
        if obb is not None:
            x, y = flip.points(np.array(obb[:2]), frame)
            obb = RotatedBox(x, y, obb.w, obb.h, obb.angle if all(flip) else -obb.angle)
        return replace(self, box=Box(*corners.min(0), *corners.max(0)), obb=obb)

    def iou(self, other: "Detection") -> float:
        upright = iou(self.box, other.box)
        return iou(self.outline, other.outline) if upright and (self.obb or other.obb) else upright


def upright_and_rotated(numbers: Sequence[float]) -> tuple[Box, RotatedBox | None]:
    """Read four numbers as an upright box, and five as a rotated one."""
    if len(numbers) == 4:
        return Box(*numbers), None
    rotated = RotatedBox(*numbers)
    return rotated.enclosing(), rotated
