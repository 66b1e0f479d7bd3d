"""What every method starts from: the detection, found again by the loaded model."""

import math
from dataclasses import dataclass, replace
from typing import Any

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.following import Target, reproduce


@dataclass(frozen=True)
class Subject:
    asked: Detection
    target: Target
    settings: Settings
    frame_shape: Shape
    original_score: float
    """The score on the unchanged frame at batch size 1."""
    n_detections: int
    detection_id: int
    """Its place among the frame's detections."""

    @classmethod
    def find(
        cls, detector: Detector, frame: Frame, asked: Detection | int, settings: Settings
    ) -> "Subject":
        """`asked` is a detection, or its place in the detector's order."""
        settings = detector.settle(settings)
        (prediction,) = detector.predict([frame])
        detections = prediction.detections
        if not isinstance(asked, Detection):
            asked = numbered(detections, asked)
        found = reproduce(asked, detections)
        target = Target.of(replace(found, track_id=asked.track_id), settings)
        score = target.read(prediction, found)
        if not math.isfinite(score + sum(found.box)):
            raise ExplainError(ErrorCode.NON_FINITE, "The detection's score or box is not finite.")
        place = detections.index(found)
        return cls(asked, target, settings, shape_of(frame), score, len(detections), place)

    @property
    def detection(self) -> Detection:
        return self.target.detection

    def summary(self) -> dict[str, Any]:
        same = (self.asked.box, self.asked.confidence) == (
            self.detection.box,
            self.detection.confidence,
        )
        return {
            "detection_id": self.detection_id,
            "stored_score": self.asked.confidence,
            "reproduction": "exact" if same else "matched",
            "reproduction_iou": self.asked.iou(self.detection),
            "original_score": self.original_score,
            "method": self.settings.method,
            "score_type": self.settings.score_type,
        }


def numbered(detections: list[Detection], number: int, where: str = "this frame") -> Detection:
    if not 0 <= number < len(detections):
        raise bad_setting(
            f"There is no detection {number} on {where}: it has {len(detections)}, counted from 0."
        )
    return detections[number]
