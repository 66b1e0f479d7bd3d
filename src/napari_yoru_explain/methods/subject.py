"""What every method starts from: the detection, found again by the loaded model."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.baselines import Fill, baseline
from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.detectors.base import Detector, Prediction
from napari_yoru_explain.engines.following import Target, match, reproduce
from napari_yoru_explain.methods.candidates import Candidate, best_candidate, in_classes_of

if TYPE_CHECKING:
    from napari_yoru_explain.methods.arena import Arena


@dataclass(frozen=True, eq=False)
class Subject:
    asked: Detection
    target: Target
    settings: Settings
    frame_shape: Shape
    detection_id: int | None
    """Its place among the frame's detections. None for a candidate that is not reported."""
    candidate: Candidate | None = None
    """What was found for a label or a drawn box."""
    arena: "Arena | None" = None
    """This frame's empty arena, if the baseline needs it."""
    silhouette: NDArray[np.bool_] | None = None
    """The animal's pixels in the frame. They are sought only together with the arena."""

    @classmethod
    def find(
        cls,
        detector: Detector,
        frame: Frame,
        asked: Detection | int,
        settings: Settings,
        arena: "Arena | None" = None,
    ) -> "Subject":
        """`asked` is a detection, its place in the detector's order, or a box that is sought.

        `arena` is that of the frame's source. Without it, the settings' picture is taken, or the
        frame is inpainted.
        """
        settings = detector.complete_settings(settings)
        (prediction,) = detector.predict([frame])
        detections = prediction.detections
        if not isinstance(asked, Detection):
            asked = numbered(detections, asked)
        if asked.is_sought:
            asked = in_classes_of(asked, detector.info.class_names)
        candidate = seek(detector, prediction, asked, settings) if asked.is_sought else None
        found = candidate.detection if candidate else reproduce(asked, detections)
        place = detections.index(found) if found in detections else None
        if place is None:
            settings = settings.but(identity_mode="fixed_candidate")
        tracked = replace(found, track_id=asked.track_id)
        target = Target.of(tracked, settings, detector.info.class_names)
        score = target.read(prediction, found)
        if not math.isfinite(score + sum(found.box)):
            raise ExplainError(ErrorCode.NON_FINITE, "The detection's score or box is not finite.")
        target = replace(
            target,
            original_score=score,
            is_reported=place is not None,
            n_detections=len(detections),
        )
        subject = cls(asked, target, settings, shape_of(frame), place, candidate)
        return subject._with_arena(frame, detections, arena) if settings.needs_arena else subject

    def _with_arena(
        self, frame: Frame, detections: list[Detection], arena: "Arena | None"
    ) -> "Subject":
        # Imported only here, because scikit-image and scipy would delay every other map.
        from napari_yoru_explain.methods.arena import INPAINTED, given_arena
        from napari_yoru_explain.methods.cutouts import CutFrame

        if arena is None:
            picture = self.settings.arena_picture
            arena = INPAINTED if picture is None else given_arena(picture)
        scene = CutFrame.of(frame, [*detections, self.asked], arena)
        return replace(self, arena=scene.empty_arena, silhouette=scene.silhouette_of(self.asked))

    def fill(self, frame: Frame, settings: Settings | None = None) -> Fill:
        """The baseline of its own settings, or of these."""
        picture = self.arena.picture if self.arena else None
        return baseline(frame, settings or self.settings, picture)

    @property
    def original_score(self) -> float:
        return self.target.original_score

    @property
    def reproduction(self) -> str:
        """How the model's detection was recognised as the one that was asked for."""
        if self.candidate is not None:
            return "candidate"
        if self.asked.candidate is None:
            return "iou"
        is_same = self.asked.candidate == self.detection.candidate
        return "same_candidate" if is_same else "iou_candidate_changed"

    @property
    def detection(self) -> Detection:
        return self.target.detection

    def summary(self) -> dict[str, Any]:
        asked, found = self.asked, self.detection
        return {
            "detection_id": self.detection_id,
            "target_class": self.target.class_id,
            "against_class": self.target.against,
            "stored_score": asked.confidence,
            "reproduction": self.reproduction,
            "reproduction_iou": asked.iou(found),
            "candidate_fate": self.candidate and self.candidate.fate,
            "candidate_reason": self.candidate and self.candidate.reason,
            "original_score": self.original_score,
            "method": self.settings.method,
            "method_kind": METHODS[self.settings.method].kind,
            "target_size_px": found.size,
            "score_type": self.settings.score_type,
        }


def seek(
    detector: Detector, prediction: Prediction, sought: Detection, settings: Settings
) -> Candidate:
    """A model without fixed candidates can only offer what it reports."""
    if "fixed_candidate" in detector.identity_modes:
        return best_candidate(prediction, sought, settings.iou_threshold)
    target = Target(sought, "confidence", False, settings.iou_threshold, sought.class_id)
    _, found, _, overlapping = match(prediction.detections, target)
    if found is None or not overlapping:
        raise ExplainError(
            ErrorCode.TARGET_NOT_REPRODUCED,
            f"{detector.info.family} reports no {sought.label} there, and has no fixed candidate "
            "that could be explained instead.",
        )
    return Candidate(found, "reported", f"The model reports {found.label} there.")


def numbered(detections: list[Detection], number: int) -> Detection:
    if not 0 <= number < len(detections):
        raise bad_setting(
            f"There is no detection {number} on this frame: it has {len(detections)}, "
            "counted from 0."
        )
    return detections[number]
