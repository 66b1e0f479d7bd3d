"""Any function from a frame to detections. Only its reported confidence can be explained."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, cause
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.letterbox import Letterbox

DetectFunction = Callable[[Frame], Iterable[Any]]
BACKEND = "black_box"


class BlackBox(Detector):
    identity_modes = ("redetect",)

    def __init__(self, info: ModelInfo, function: DetectFunction) -> None:
        super().__init__(info)
        self.function = function

    def forward(self, frames: Sequence[Frame]) -> list[Prediction]:
        # Each call gets a copy, because detectors like to draw on their input.
        return [
            _Prediction(self.info, frame, as_detections(self.function(frame.copy()), self.info))
            for frame in frames
        ]


def as_detections(items: Iterable[Any], info: ModelInfo) -> list[Detection]:
    """Read `Detection`s, YORU's dictionaries, or rows of x1, y1, x2, y2, confidence, class."""
    try:
        return [_read(item, info) for item in items]
    except (KeyError, TypeError, ValueError) as error:
        raise ExplainError(
            ErrorCode.MODEL_UNSUPPORTED,
            "The detector must return Detections, YORU's dictionaries or rows of x1, y1, x2, y2, "
            f"confidence, class ({cause(error)}).",
        ) from error


def _read(item: Any, info: ModelInfo) -> Detection:
    if isinstance(item, Detection):  # another model's candidates are not this one's
        return replace(item, candidate=None, locator={})
    if not isinstance(item, Mapping):
        item = dict(zip((*Box._fields, "conf", "class_id"), item, strict=True))
    class_id = int(item["class_id"])
    name = str(item.get("class_name") or info.class_name(class_id))
    obb = RotatedBox(*(item[key] for key in RotatedBox._fields)) if item.get("angle") else None
    return Detection(Box(*(item[k] for k in Box._fields)), float(item["conf"]), class_id, name, obb)


class _Prediction(Prediction):
    def __init__(self, info: ModelInfo, frame: Frame, detections: list[Detection]) -> None:
        rows = [(*one.box, one.confidence) for one in detections]
        letterbox = Letterbox.unchanged(shape_of(frame))
        super().__init__(info, letterbox, torch.tensor(rows, dtype=torch.float64))
        self.detections = detections

    def _no_candidates(self, *arguments: object) -> Any:
        raise ExplainError(ErrorCode.SCORE_UNAVAILABLE, "A black box shows no candidates.")

    def scores(self, rows: Tensor, score_type: ScoreType) -> Any:
        self._no_candidates()

    def outlines(self, rows: Tensor, classes: Tensor) -> Any:
        self._no_candidates()

    def reported(self) -> Any:
        self._no_candidates()
