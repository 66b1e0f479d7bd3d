"""What every detector offers. Nothing outside this package asks which family it holds."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_yoru_explain.core.detections import Detection, upright_and_rotated
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.frames import Frame, as_frame
from napari_yoru_explain.core.settings import DetectorOptions, Settings, class_number
from napari_yoru_explain.core.vocabulary import METHODS, IdentityMode, MethodName, ScoreType
from napari_yoru_explain.detectors.grid import Grid
from napari_yoru_explain.detectors.letterbox import Letterbox


@dataclass(frozen=True)
class ModelInfo:
    """The model and how it is run, as a run's manifest records it."""

    family: str
    backend: str
    """YORU's name for the code that runs this family."""
    class_names: Mapping[int, str]
    options: DetectorOptions
    path: Path | None = None
    sha256: str | None = None
    input_size: tuple[int, int] | None = None
    channel_order: str = "RGB"
    device: str = "cpu"
    precision: str = "fp32"

    def class_name(self, class_id: int) -> str:
        return self.class_names.get(class_id, str(class_id))


class Layer(NamedTuple):
    """A feature map: the output of `module`, or the entry `key` of that output."""

    module: nn.Module
    key: str | None = None


class Prediction(ABC):
    """What a detector made of one frame: its candidates, and those that it reports."""

    def __init__(self, info: ModelInfo, letterbox: Letterbox, raw: Tensor) -> None:
        self.info = info
        self.letterbox = letterbox
        self.raw = raw
        """The network's output, with a row for each candidate."""

    @abstractmethod
    def scores(self, rows: Tensor, score_type: ScoreType) -> Tensor:
        """These candidates' scores, with a column for each class."""

    @abstractmethod
    def outlines(self, rows: Tensor, classes: Tensor) -> Tensor:
        """Their boxes in frame pixels: x1, y1, x2, y2, or cx, cy, w, h, angle."""

    @abstractmethod
    def reported(self) -> tuple[Tensor, Tensor]:
        """Rows and classes of the detections, in the detector's order."""

    def locate(self, row: int) -> dict[str, int]:
        """Where the candidate sits, in the family's own terms."""
        return {"row": row}

    @cached_property
    def detections(self) -> list[Detection]:
        return self.candidates(*self.reported())

    @property
    def finite(self) -> bool:
        """False if the network put out NaN or infinity, which a threshold would hide."""
        return bool(self.raw.isfinite().all())

    def candidates(self, rows: Tensor, classes: Tensor) -> list[Detection]:
        """Candidates as detections of the given classes, whether reported or not."""
        if not len(rows):
            return []
        confidences = self.scores(rows, "confidence").gather(1, classes[:, None])[:, 0]
        columns = (rows, classes, confidences, self.outlines(rows, classes))
        found = []
        for row, class_id, confidence, outline in zip(*(c.tolist() for c in columns), strict=True):
            box, obb = upright_and_rotated(outline)
            name = self.info.class_name(class_id)
            found.append(Detection(box, confidence, class_id, name, obb, row, self.locate(row)))
        return found

    def index(self, *numbers: int) -> Tensor:
        """Rows or classes as a tensor on this prediction's device."""
        return torch.tensor(numbers, device=self.raw.device)


class Detector(ABC):
    """A model, run as YORU runs it. It may be shared between threads."""

    score_types: tuple[ScoreType, ...] = ("confidence",)
    identity_modes: tuple[IdentityMode, ...] = ("fixed_candidate", "redetect")
    """The first is the default."""

    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        self.lock = threading.RLock()
        """Held during a forward pass: the libraries cache grids on the model."""
        self.layers: dict[str, Layer] = {}
        """Where a gradient map can be taken. Empty if the model has no gradients."""
        self.neck: Sequence[str] = ()
        """Those of the layers that feed the head, finest first."""

    @abstractmethod
    def forward(self, frames: Sequence[Frame]) -> Sequence[Prediction]:
        """One pass over frames of one shape, in the caller's gradient mode."""

    def predict(self, frames: Sequence[Frame]) -> Sequence[Prediction]:
        """One pass over frames of one shape, without gradients."""
        with self.lock, torch.no_grad():
            return self.forward(frames)

    def detect(self, frame: Frame) -> list[Detection]:
        """YORU's detections on a B,G,R frame, in its order."""
        return self.predict([as_frame(frame)])[0].detections

    @property
    def grid(self) -> Grid | None:
        """What the fast engines need, if the head is a convolutional YOLO head."""
        return None

    def library_detections(self, frame: Frame) -> tuple[str, list[Detection]] | None:
        """The name of the family's own public predictor and its detections, if there is one."""
        return None

    @property
    def methods(self) -> tuple[MethodName, ...]:
        return tuple(name for name, one in METHODS.items() if one.hides_patches or self.layers)

    def complete_settings(self, settings: Settings) -> Settings:
        """The settings with this model's default identity mode. Refuses what it cannot do."""
        family = self.info.family
        if settings.method not in self.methods:
            raise ExplainError(
                ErrorCode.GRADIENTS_UNAVAILABLE, f"{family} gives no gradients: use occlusion."
            )
        if settings.score_type not in self.score_types:
            raise ExplainError(
                ErrorCode.SCORE_UNAVAILABLE,
                f"{family} has no score {settings.score_type}: "
                f"choose from {', '.join(self.score_types)}.",
            )
        for name in filter(None, (settings.target_class, settings.against_class)):
            if len(self.score_types) == 1 or settings.score_type in ("obj_prob", "obj_logit"):
                raise ExplainError(
                    ErrorCode.SCORE_UNAVAILABLE,
                    f"{family} gives no {settings.score_type} for the class {name} alone.",
                )
            class_number(name, self.info.class_names)
        mode = settings.identity_mode or self.identity_modes[0]
        if mode not in self.identity_modes:
            raise bad_setting(
                f"{family} has no candidate that stays the same from frame to frame, so the "
                f"identity mode {mode} is not defined: use redetect."
            )
        if not settings.hides_patches and settings.layer not in (None, *self.layers):
            raise bad_setting(
                f"{family} has no layer {settings.layer!r}: choose from {', '.join(self.layers)}."
            )
        return settings.but(identity_mode=mode)
