"""RT-DETR. Its queries are chosen anew for every frame, so it is followed by re-detection."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import network_class
from napari_yoru_explain.detectors.grid import locate_on_grid
from napari_yoru_explain.detectors.letterbox import Letterbox, network_input
from napari_yoru_explain.detectors.network import Outputs, Trunk
from napari_yoru_explain.detectors.ultralytics_model import MAX_DETECTIONS, RTDETR, UltralyticsModel
from napari_yoru_explain.detectors.yolo_layers import head_inputs, run_layers

# isort: split
from ultralytics.models.rtdetr import RTDETRPredictor
from ultralytics.nn.modules import AIFI
from ultralytics.utils import ops


def load(info: ModelInfo, checkpoint: Any) -> Detector | None:
    return RtDetr(info, checkpoint) if network_class(checkpoint) == RTDETR else None


class RtDetr(UltralyticsModel):
    identity_modes = ("redetect",)
    predictor = RTDETRPredictor

    def __init__(self, info: ModelInfo, checkpoint: Any) -> None:
        super().__init__(info, checkpoint, stretch=True)
        self.info = replace(self.info, family="RT-DETR", backend="rtdetr")
        # From the first attention on, a patch changes everything.
        layers = self.network.model
        self.backbone_length = next(
            (index for index, layer in enumerate(layers) if isinstance(layer, AIFI)),
            len(layers) - 1,
        )

    def run_network(self, canvases: Tensor) -> Outputs:
        return self.trunk(canvases)

    @property
    def trunk(self) -> Trunk:
        return Trunk(
            partial(network_input, rgb=True), self._backbone, self._transformer, self.letterbox, 0.3
        )

    def _backbone(self, images: Tensor) -> list[Tensor]:
        return list(run_layers(self.network, {-1: images}, self.backbone_length).values())

    def _transformer(self, maps: Sequence[Tensor]) -> Outputs:
        """Each query's box and scores, its logits and its token, and then the levels' shapes."""
        last, decoder = self.backbone_length - 1, self.network.model[-1]
        layers = [*sorted({index for index in self.network.save if index < last}), last]
        token_scores: list[Tensor] = []
        with (
            torch.device(maps[0].device),  # the library would make its ranges on the host
            decoder.enc_score_head.register_forward_hook(
                lambda *call: token_scores.append(call[2])
            ),
        ):
            features = head_inputs(self.network, dict(zip(layers, maps, strict=True)))
            boxes, logits = (by_layer[0] for by_layer in decoder(features)[1][:2])
        tokens = token_scores[0].amax(2).topk(boxes.shape[1]).indices
        without_channels = (feature[:, :0] for feature in features)
        return torch.cat([boxes, logits.sigmoid()], 2), logits, tokens, *without_channels

    def finish(self, outputs: Outputs, letterbox: Letterbox) -> list[Prediction]:
        levels = [(level.shape[2], level.shape[3]) for level in outputs[3:]]
        return [
            _Prediction(self.info, letterbox, rows, logits, tokens, levels)
            for rows, logits, tokens in zip(*outputs[:3], strict=True)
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
