"""One detection, whether a model or a file gave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan

import numpy as np

from napari_yoru_explain.core.boxes import Box, Outline, RotatedBox, Shape, iou
from napari_yoru_explain.core.frames import Flip

REPRODUCTION_IOU = 0.9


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
    def is_sought(self) -> bool:
        """Whether a person gave the box, so that the model's best candidate stands for it."""
        return isnan(self.confidence)

    @property
    def label(self) -> str:
        """Class and confidence, as drawn beside the box."""
        name = self.class_name or str(self.class_id)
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


def found_again(wanted: Detection, detections: Sequence[Detection]) -> Detection | None:
    """The detection that is `wanted`: of its class, and with an IoU of at least 0.9."""
    if wanted in detections:
        return detections[detections.index(wanted)]
    same = (one for one in detections if one.class_id == wanted.class_id)
    best = max(same, key=wanted.iou, default=None)
    return best if best is not None and wanted.iou(best) >= REPRODUCTION_IOU else None
