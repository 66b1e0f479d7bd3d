"""torchvision's Faster R-CNN, Mask R-CNN and SSD300, run from the library's own pieces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision
from torch import Tensor
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.transform import resize_boxes
from torchvision.ops import clip_boxes_to_image

from napari_yoru_explain.core.boxes import Box, Rect
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, Layer, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import class_names, unsupported
from napari_yoru_explain.detectors.letterbox import Letterbox, network_input


def load(info: ModelInfo, checkpoint: Any) -> Detector | None:
    """Build the network that YORU builds, but without downloading a backbone first."""
    if not (isinstance(checkpoint, dict) and "model_state_dict" in checkpoint):
        return None
    kind, classes = checkpoint.get("model_type"), int(checkpoint["num_classes"]) + 1
    if kind == "ssd":
        network = detection.ssd300_vgg16(weights=None, weights_backbone=None, num_classes=classes)
        return Ssd(replace(info, family="SSD300", input_size=(300, 300)), network, checkpoint)
    if kind not in ("fasterrcnn", "maskrcnn"):
        assert info.path is not None
        raise unsupported(info.path, f"its model_type {kind!r} is not fasterrcnn, maskrcnn or ssd")
    # Unlike the detector builders, this keeps the frozen batch norm that YORU ends up with.
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None)
    build, family = (
        (detection.MaskRCNN, "Mask R-CNN")
        if kind == "maskrcnn"
        else (detection.FasterRCNN, "Faster R-CNN")
    )
    return Rcnn(replace(info, family=family), build(backbone, classes), checkpoint)


class _TorchvisionModel(Detector):
    score_types = ("confidence", "cls_softmax", "cls_logit")

    def __init__(self, info: ModelInfo, network: Any, checkpoint: Mapping[str, Any]) -> None:
        names = class_names(checkpoint.get("names"))
        super().__init__(replace(info, backend="torchvision", class_names=names))
        network.load_state_dict(checkpoint["model_state_dict"])
        self.network = network.eval().requires_grad_(False).to(info.device)

    def _name_levels(self, count: int) -> None:
        self.neck = [f"backbone.{level}" for level in range(count)]
        self.layers |= {
            name: Layer(self.network.backbone, str(level)) for level, name in enumerate(self.neck)
        }

    def _images(self, frames: Sequence[Frame]) -> list[Tensor]:
        return list(network_input(np.stack(frames), rgb=True, device=self.info.device))

    def _features(self, frames: Sequence[Frame]) -> tuple[Any, dict[str, Tensor], Letterbox]:
        images, _ = self.network.transform(self._images(frames))
        height, width = images.image_sizes[0]
        canvas = tuple(images.tensors.shape[2:])
        letterbox = Letterbox.exact(shape_of(frames[0]), canvas, Rect(0, 0, width, height))
        return images, self.network.backbone(images.tensors), letterbox

    def library_detections(self, frame: Frame) -> tuple[str, list[Detection]]:
        with self.lock, torch.no_grad():
            output = self.network(self._images([frame]))[0]
        rows = zip(*(output[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
        found = [Detection(Box(*box), score, label - 1) for box, score, label in rows]
        name = f"torchvision {torchvision.__version__} {type(self.network).__name__}"
        return name, [one for one in found if one.confidence > self.info.options.conf]


class Rcnn(_TorchvisionModel):
    """Proposals differ from frame to frame. Masks, which YORU discards, are not computed."""

    identity_modes = ("redetect",)

    def __init__(self, info: ModelInfo, network: Any, checkpoint: Mapping[str, Any]) -> None:
        super().__init__(info, network, checkpoint)
        stages = [f"layer{stage}" for stage in range(1, 5)]
        self.layers = {f"backbone.body.{s}": Layer(network.backbone.body[s]) for s in stages}
        self._name_levels(len(stages))

    def forward(self, frames: Sequence[Frame]) -> list[Prediction]:
        images, features, letterbox = self._features(frames)
        heads, sizes = self.network.roi_heads, images.image_sizes
        proposals, _ = self.network.rpn(images, features)
        pooled = heads.box_roi_pool(features, proposals, sizes)
        logits, offsets = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_coder.decode(offsets, proposals)
        kept = zip(*heads.postprocess_detections(logits, offsets, proposals, sizes), strict=True)
        counts = [len(one) for one in proposals]
        parts = (tensor.split(counts) for tensor in (logits, logits.softmax(-1), boxes))
        places = (partial(self._locate, heads.box_roi_pool.map_levels([p])) for p in proposals)
        return [
            _Prediction(self.info, letterbox, *one)
            for one in zip(*parts, kept, places, strict=True)
        ]

    @staticmethod
    def _locate(levels: Tensor, row: int) -> dict[str, int]:
        level = int(levels[row])
        return {"proposal": row, "level": level, "stride": 4 << level}


class Ssd(_TorchvisionModel):
    def __init__(self, info: ModelInfo, network: Any, checkpoint: Mapping[str, Any]) -> None:
        super().__init__(info, network, checkpoint)
        self._name_levels(len(network.anchor_generator.steps))

    def forward(self, frames: Sequence[Frame]) -> list[Prediction]:
        images, by_name, letterbox = self._features(frames)
        network, features = self.network, list(by_name.values())
        outputs, anchors = network.head(features), network.anchor_generator(images, features)
        logits = outputs["cls_logits"]
        kept = network.postprocess_detections(outputs, anchors, images.image_sizes)
        locate = partial(self._locate, [feature.shape[-1] for feature in features])
        return [
            _Prediction(
                self.info,
                letterbox,
                logits[i],
                scores,
                network.box_coder.decode_single(outputs["bbox_regression"][i], anchors[i])[:, None],
                (kept[i]["boxes"], kept[i]["scores"], kept[i]["labels"]),
                locate,
            )
            for i, scores in enumerate(logits.softmax(-1))
        ]

    def _locate(self, sides: Sequence[int], row: int) -> dict[str, int]:
        """Default boxes are numbered by level, row, column and shape."""
        generator = self.network.anchor_generator
        levels: Iterator[tuple[int, int, int]] = zip(
            sides, generator.num_anchors_per_location(), generator.steps, strict=True
        )
        for level, (side, slots, stride) in enumerate(levels):
            if row < side * side * slots:
                y, x, slot = map(int, np.unravel_index(row, (side, side, slots)))
                return {"level": level, "stride": stride, "anchor": slot, "grid_y": y, "grid_x": x}
            row -= side * side * slots
        raise IndexError(row)


class _Prediction(Prediction):
    """The library's label 0 is the background, so a class is its label minus 1."""

    def __init__(
        self,
        info: ModelInfo,
        letterbox: Letterbox,
        logits: Tensor,
        softmax: Tensor,
        boxes: Tensor,
        kept: tuple[Tensor, Tensor, Tensor],
        locate: Callable[[int], dict[str, int]],
    ) -> None:
        super().__init__(info, letterbox, logits)
        self.softmax = softmax
        clipped = clip_boxes_to_image(boxes.detach(), letterbox.content.shape)
        self.boxes: Tensor = clipped.expand(-1, logits.shape[1], -1)
        self.kept = kept
        self._locate = locate

    def scores(self, rows: Tensor, score_type: ScoreType) -> Tensor:
        return (self.raw if score_type == "cls_logit" else self.softmax)[rows, 1:]

    def outlines(self, rows: Tensor, classes: Tensor) -> Tensor:
        letterbox = self.letterbox
        boxes: Tensor = resize_boxes(
            self.boxes[rows, classes + 1], letterbox.content.shape, letterbox.frame
        )
        return boxes

    def reported(self) -> tuple[Tensor, Tensor]:
        """The library drops the rows' numbers: find each again by its exact box and score."""
        passed = self.kept[1].cpu().double() > self.info.options.conf
        boxes, scores, labels = (tensor[passed] for tensor in self.kept)
        if not len(labels):
            return labels, labels
        same = (self.softmax[:, labels] == scores) & (self.boxes[:, labels] == boxes).all(2)
        if not same.any(0).all():
            raise LookupError("a detection equals none of the network's candidates")
        return same.byte().argmax(0), labels - 1

    def locate(self, row: int) -> dict[str, int]:
        return self._locate(row)
