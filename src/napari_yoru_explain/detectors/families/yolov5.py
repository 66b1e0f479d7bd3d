"""YOLOv5, as YORU's bundled copy runs it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import nms

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import Shell, class_names, saved_network
from napari_yoru_explain.detectors.grid import Grid, Head, HeadMaps, Suppression
from napari_yoru_explain.detectors.heads import AnchorHead, objectness_scores
from napari_yoru_explain.detectors.letterbox import Letterbox, corners_from_centres, network_input
from napari_yoru_explain.detectors.network import GridPrediction, NetworkDetector, Outputs
from napari_yoru_explain.detectors.yolo_layers import head_inputs, named_layers
from napari_yoru_explain.detectors.yolov5_network import build_network

INPUT_SIZE = 640  # whatever size the model was trained at
_MAX_CANDIDATES = 30_000
_MAX_DETECTIONS = 1000
_CLASS_OFFSET = 7680


def load(info: ModelInfo, checkpoint: Any) -> Detector | None:
    network = saved_network(checkpoint)
    return YoloV5(info, network) if network and network.name.startswith("models.") else None


def round_convolutions(network: nn.Module) -> None:
    """Round the weights to fp16 once, as autocast would otherwise do in every pass."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.half()


class YoloV5(NetworkDetector):
    score_types = ("confidence", "obj_x_cls", "cls_prob", "obj_prob", "cls_logit", "obj_logit")

    def __init__(self, info: ModelInfo, shell: Shell) -> None:
        assert info.path is not None
        self.network: Any = build_network(shell, info.path)
        detect = self.network.model[-1]
        anchors = detect.anchors * detect.stride[:, None, None]
        self.head = AnchorHead(detect.stride.int().tolist(), anchors)
        self.network.to(info.device)
        if info.device.startswith("cuda"):
            round_convolutions(self.network)
        super().__init__(
            replace(
                info,
                family="YOLOv5",
                backend="yolov5",
                class_names=class_names(self.network.names),
                input_size=(INPUT_SIZE, INPUT_SIZE),
                channel_order="RGB" if info.options.rgb_input else "BGR",
                precision="fp16 autocast" if info.device.startswith("cuda") else "fp32",
            )
        )
        self.layers, self.neck = named_layers(self.network)

    def letterbox(self, frame: Shape) -> Letterbox:
        gain, stride = INPUT_SIZE / max(frame), max(32, *self.head.strides)
        height, width = (math.ceil(max(int(side * gain), 1) / stride) * stride for side in frame)
        return Letterbox.centred(frame, (height, width))

    def run_network(self, canvases: Tensor) -> Outputs:
        images = network_input(canvases, rgb=self.info.options.rgb_input)
        # A captured graph would point at autocast's cached weights after they were freed.
        with torch.autocast("cuda", enabled=images.is_cuda, cache_enabled=False):
            outputs: Outputs = self.network.model[-1](head_inputs(self.network, images))
        return outputs

    def finish(self, outputs: Outputs, letterbox: Letterbox) -> list[Prediction]:
        return [
            _Prediction(self.info, letterbox, decoded, logits, self.head)
            for decoded, logits in zip(*outputs, strict=True)
        ]

    @cached_property
    def grid(self) -> Grid:
        def maps(images: Tensor) -> HeadMaps:
            levels = self.network.model[-1].maps(head_inputs(self.network, images))
            return HeadMaps(levels, [[level] for level in levels])

        options = self.info.options
        suppression = Suppression(options.conf, options.nms_iou, _MAX_DETECTIONS)
        return Grid(self.letterbox, options.rgb_input, maps, self.head, suppression)


class _Prediction(GridPrediction):
    def __init__(
        self, info: ModelInfo, letterbox: Letterbox, decoded: Tensor, logits: Tensor, head: Head
    ) -> None:
        super().__init__(info, letterbox, decoded)
        self.logits = logits
        self.head = head

    def scores(self, rows: Tensor, score_type: ScoreType) -> Tensor:
        values = self.logits if "logit" in score_type else self.raw
        return objectness_scores(values[rows], score_type)

    def on_canvas(self, rows: Tensor) -> Tensor:
        return corners_from_centres(self.raw[rows])

    def reported(self) -> tuple[Tensor, Tensor]:
        options = self.info.options
        floor = min(options.conf, 0.25)  # YORU applies a higher threshold only after NMS
        rows = (self.raw[:, 4] > floor).nonzero()[:, 0]
        scores, classes = self.scores(rows, "confidence").max(1)
        order = (scores > floor).nonzero()[:, 0]
        order = order[scores[order].argsort(descending=True)[:_MAX_CANDIDATES]]
        boxes = self.on_canvas(rows[order])
        boxes = boxes + classes[order, None].float() * _CLASS_OFFSET
        kept = order[nms(boxes, scores[order], options.nms_iou)[:_MAX_DETECTIONS]]
        kept = kept[scores[kept].cpu().double() >= options.conf]
        return rows[kept], classes[kept]

    def locate(self, row: int) -> dict[str, int]:
        return self.head.locate(row, self.letterbox.canvas)
