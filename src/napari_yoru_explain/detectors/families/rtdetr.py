"""RT-DETR. Its queries are chosen anew for every frame, so it is followed by re-detection."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import network_class
from napari_yoru_explain.detectors.grid import locate_on_grid
from napari_yoru_explain.detectors.letterbox import Letterbox, network_input
from napari_yoru_explain.detectors.ultralytics_model import MAX_DETECTIONS, RTDETR, UltralyticsModel
from napari_yoru_explain.detectors.yolo_layers import head_inputs

# isort: split
from ultralytics.models.rtdetr import RTDETRPredictor
from ultralytics.utils import ops


def load(info: ModelInfo, checkpoint: Any) -> Detector | None:
    return RtDetr(info, checkpoint) if network_class(checkpoint) == RTDETR else None


class RtDetr(UltralyticsModel):
    identity_modes = ("redetect",)
    predictor = RTDETRPredictor

    def __init__(self, info: ModelInfo, checkpoint: Any) -> None:
        super().__init__(info, checkpoint, stretch=True)
        self.info = replace(self.info, family="RT-DETR", backend="rtdetr")

    def forward(self, frames: Sequence[Frame]) -> list[Prediction]:
        letterbox = self.letterbox(shape_of(frames[0]))
        canvases = np.stack([letterbox.apply(frame) for frame in frames])
        images = network_input(canvases, rgb=True, device=self.info.device)
        decoder, features = self.network.model[-1], head_inputs(self.network, images)
        token_scores: list[Tensor] = []
        with decoder.enc_score_head.register_forward_hook(
            lambda *call: token_scores.append(call[2])
        ):
            boxes, logits = (layers[0] for layers in decoder(features)[1][:2])
        tokens = token_scores[0].amax(2).topk(boxes.shape[1]).indices
        rows = torch.cat([boxes, logits.sigmoid()], 2)
        levels = [(feature.shape[2], feature.shape[3]) for feature in features]
        return [
            _Prediction(self.info, letterbox, rows[i], logits[i], tokens[i], levels)
            for i in range(len(frames))
        ]


class _Prediction(Prediction):
    def __init__(
        self,
        info: ModelInfo,
        letterbox: Letterbox,
        rows: Tensor,
        logits: Tensor,
        tokens: Tensor,
        levels: Sequence[Shape],
    ) -> None:
        super().__init__(info, letterbox, rows)
        self.logits = logits
        self.tokens = tokens
        """The encoder token that each query started from."""
        self.levels = levels

    def scores(self, rows: Tensor, score_type: ScoreType) -> Tensor:
        return self.logits[rows] if score_type == "cls_logit" else self.raw[rows, 4:]

    def outlines(self, rows: Tensor, classes: Tensor) -> Tensor:
        boxes: Tensor = ops.xywh2xyxy(self.raw[rows, :4])
        return boxes * self.index(*self.letterbox.frame[::-1] * 2)

    def reported(self) -> tuple[Tensor, Tensor]:
        queries, classes = self.logits.shape
        scores, places = self.raw[:, 4:].flatten().topk(queries)
        places = places[scores > self.info.options.conf][:MAX_DETECTIONS]
        return places // classes, places % classes

    def locate(self, row: int) -> dict[str, int]:
        strides = [self.letterbox.canvas[0] // height for height, _ in self.levels]
        place = locate_on_grid(int(self.tokens[row]), strides, self.levels)
        del place["anchor"]
        return {"query": row, **place}
