"""ultralytics' YOLO models: upright and rotated boxes, segmentation, pose, end-to-end heads."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.private_names import decode_every_candidate
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import network_class
from napari_yoru_explain.detectors.grid import Grid, Head, HeadMaps, Suppression
from napari_yoru_explain.detectors.heads import PointHead, RotatedHead
from napari_yoru_explain.detectors.letterbox import Letterbox, network_input
from napari_yoru_explain.detectors.network import GridPrediction, Outputs
from napari_yoru_explain.detectors.ultralytics_model import MAX_DETECTIONS, RTDETR, UltralyticsModel
from napari_yoru_explain.detectors.yolo_layers import head_inputs

# isort: split
from ultralytics.models import yolo
from ultralytics.nn.modules import head as heads
from ultralytics.utils import metrics, nms, ops

_TASKS = (
    (heads.OBB, " OBB", yolo.obb.OBBPredictor),
    (heads.Segment, " segmentation", yolo.segment.SegmentationPredictor),
    (heads.Pose, " pose", yolo.pose.PosePredictor),
    (heads.Detect, "", yolo.detect.DetectionPredictor),
)


def load(info: ModelInfo, checkpoint: Any) -> Detector | None:
    name = network_class(checkpoint)
    is_yolo = name.startswith("ultralytics.") and name != RTDETR
    return UltralyticsYolo(info, checkpoint) if is_yolo else None


class UltralyticsYolo(UltralyticsModel):
    def __init__(self, info: ModelInfo, checkpoint: Any) -> None:
        super().__init__(info, checkpoint)
        self.module = module = self.network.model[-1]
        task, self.predictor = next(rest for kind, *rest in _TASKS if isinstance(module, kind))
        self.info = replace(self.info, family=self.info.family + task)
        self.rotated = isinstance(module, heads.OBB)
        strides = module.stride.int().tolist()
        self.head: Head = PointHead(strides, module.reg_max)
        if self.rotated:
            self.head = RotatedHead(strides, module.reg_max, self._angle)

    def _angle(self, raw: Tensor) -> Tensor:
        return raw if isinstance(self.module, heads.OBB26) else (raw.sigmoid() - 0.25) * math.pi

    def run_network(self, canvases: Tensor) -> Outputs:
        images = network_input(canvases, rgb=True)
        decoded, parts = self.module(head_inputs(self.network, images))
        decoded, *prototypes = decoded if isinstance(decoded, tuple) else (decoded,)
        parts = parts.get("one2one" if self.module.end2end else "one2many", parts)
        if self.module.end2end:  # its output is only the best rows, without their numbers
            decoded = decode_every_candidate(self.module, parts)
        return decoded.mT, parts["scores"].mT, *prototypes

    def finish(self, outputs: Outputs, letterbox: Letterbox) -> list[Prediction]:
        return [_Prediction(self, letterbox, *one) for one in zip(*outputs, strict=True)]

    @cached_property
    def grid(self) -> Grid:
        options = self.info.options
        suppression = Suppression(options.conf, options.nms_iou, MAX_DETECTIONS)
        if self.module.end2end:
            suppression = replace(suppression, kind="none", limit=self.module.max_det)
        elif self.rotated:
            suppression = replace(suppression, kind="matrix", overlap=_gaussian_overlap)
        return Grid(self.letterbox, True, self._maps, self.head, suppression)

    def _maps(self, images: Tensor) -> HeadMaps:
        features, module = head_inputs(self.network, images), self.module
        branches = module.one2one if module.end2end else module.one2many

        def levels(branch: str) -> list[Tensor]:
            return [layer(x) for layer, x in zip(branches[branch], features, strict=True)]

        boxes = [levels("box_head"), *([levels("angle_head")] if self.rotated else [])]
        maps = HeadMaps(levels("cls_head"), list(zip(*boxes, strict=True)))
        if isinstance(module, heads.Segment):
            source = features if isinstance(module, heads.Segment26) else features[0]
            maps = maps._replace(coefficients=levels("mask_head"), prototypes=module.proto(source))
        return maps


def _gaussian_overlap(first: Floats, second: Floats) -> Floats:
    return np.asarray(metrics.probiou(torch.from_numpy(first), torch.from_numpy(second))[:, 0])


class _Prediction(GridPrediction):
    """Its rows hold 4 box numbers, the classes, then the angle, mask coefficients or keypoints."""

    def __init__(
        self,
        model: UltralyticsYolo,
        letterbox: Letterbox,
        decoded: Tensor,
        logits: Tensor,
        prototypes: Tensor | None = None,
    ) -> None:
        super().__init__(model.info, letterbox, decoded)
        self.model = model
        self.logits = logits
        self.prototypes = prototypes
        self.extras = 4 + logits.shape[1]

    def scores(self, rows: Tensor, score_type: ScoreType) -> Tensor:
        return self.logits[rows] if score_type == "cls_logit" else self.raw[rows, 4 : self.extras]

    def on_canvas(self, rows: Tensor) -> Tensor:
        values = self.raw[rows]
        if self.model.rotated:
            return torch.cat([values[:, :4], values[:, -1:]], 1)
        return values[:, :4] if self.model.module.end2end else ops.xywh2xyxy(values[:, :4])

    def reported(self) -> tuple[Tensor, Tensor]:
        options, module = self.info.options, self.model.module
        if module.end2end:
            best = module.get_topk_index(self.raw[None, :, 4 : self.extras], module.max_det)
            scores, classes, rows = (values.flatten() for values in best)
            classes, rows = classes[scores > options.conf], rows[scores > options.conf]
        else:
            (found,), (rows,) = nms.non_max_suppression(
                self.raw.T[None],
                options.conf,
                options.nms_iou,
                max_det=MAX_DETECTIONS,
                nc=module.nc,
                rotated=self.model.rotated,
                return_idxs=True,
            )
            classes = found[:, 5]
        rows, classes = rows.flatten().long(), classes.long()
        if self.prototypes is not None and len(rows):
            coefficients, canvas = self.raw[rows, self.extras :], self.letterbox.canvas
            boxes = self.on_canvas(rows)
            masks = ops.process_mask(self.prototypes, coefficients, boxes, canvas, upsample=True)
            has_mask = masks.amax((1, 2)) > 0
            rows, classes = rows[has_mask], classes[has_mask]
        return rows, classes

    def locate(self, row: int) -> dict[str, int]:
        return self.model.head.locate(row, self.letterbox.canvas)
