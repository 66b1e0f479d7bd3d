"""torchvision's Faster R-CNN, Mask R-CNN and SSD300, run from the library's own pieces."""

from abc import abstractmethod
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
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.models.detection.transform import resize_boxes
from torchvision.ops import clip_boxes_to_image

from napari_yoru_explain.core.boxes import Box, Rect, Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, Layer, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import class_names, unsupported
from napari_yoru_explain.detectors.letterbox import Letterbox, network_input
from napari_yoru_explain.detectors.network import NetworkDetector, Outputs, Trunk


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


class _TorchvisionModel(NetworkDetector):
    score_types = ("confidence", "cls_softmax", "cls_logit")

    def __init__(self, info: ModelInfo, network: Any, checkpoint: Mapping[str, Any]) -> None:
        names = class_names(checkpoint.get("names"))
        super().__init__(replace(info, backend="torchvision", class_names=names))
        network.load_state_dict(checkpoint["model_state_dict"])
        self.network = network.eval().requires_grad_(False).to(info.device)
        transform = network.transform
        statistics = torch.tensor([transform.image_mean, transform.image_std], device=info.device)
        self.mean, self.deviation = statistics[..., None, None]
        self._placed: Letterbox | None = None

    def _name_levels(self, count: int) -> None:
        self.neck = [f"backbone.{level}" for level in range(count)]
        self.layers |= {
            name: Layer(self.network.backbone, str(level)) for level, name in enumerate(self.neck)
        }

    def letterbox(self, frame: Shape) -> Letterbox:
        """The library resizes on the device, so that belongs to the network's step."""
        return Letterbox.unchanged(frame)

    def run_network(self, canvases: Tensor) -> Outputs:
        return self.trunk(canvases)

    @property
    def trunk(self) -> Trunk:
        return Trunk(self._images, self._maps, tuple, self._placement, 0.8)

    def _images(self, frames: Tensor) -> Tensor:
        """The library's transform, but for its copying of the statistics from the host."""
        return self._resized((network_input(frames, rgb=True) - self.mean) / self.deviation)[0]

    def _resized(self, images: Tensor) -> tuple[Tensor, Shape]:
        """The padded batch, and the shape of an image in it."""
        transform = self.network.transform
        resized = [transform.resize(image)[0] for image in images]
        return transform.batch_images(resized, transform.size_divisible), resized[0].shape[1:]

    @abstractmethod
    def _maps(self, images: Tensor) -> list[Tensor]:
        """The results of all convolutions that do not depend on proposals."""

    def _placement(self, frame: Shape) -> Letterbox:
        """The library's rule for sizes is inside its resizing, so a blank frame goes through it."""
        placed = self._placed
        if placed is None or placed.frame != frame:
            batch, (height, width) = self._resized(torch.zeros(1, 1, *frame))
            canvas = batch.shape[2], batch.shape[3]
            self._placed = placed = Letterbox.exact(frame, canvas, Rect(0, 0, width, height))
        return placed

    def library_detections(self, frame: Frame) -> tuple[str, list[Detection]]:
        (image,) = network_input(
            torch.from_numpy(frame[None].copy()).to(self.info.device), rgb=True
        )
        with self.lock, torch.no_grad():
            output = self.network([image])[0]
        rows = zip(*(output[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
        found = [Detection(Box(*box), score, label - 1) for box, score, label in rows]
        name = f"torchvision {torchvision.__version__} {type(self.network).__name__}"
        return name, [one for one in found if one.confidence > self.info.options.conf]


def _shapes_of_batch(letterbox: Letterbox, count: int) -> Any:
    """The library's record of a batch, of which its later steps read only the shapes."""
    batch = torch.empty(count, 3, *letterbox.canvas, device="meta")
    return ImageList(batch, [letterbox.content.shape] * count)


class Rcnn(_TorchvisionModel):
    """Proposals differ from frame to frame. Masks, which YORU discards, are not computed."""

    identity_modes = ("redetect",)

    def __init__(self, info: ModelInfo, network: Any, checkpoint: Mapping[str, Any]) -> None:
        super().__init__(info, network, checkpoint)
        stages = [f"layer{stage}" for stage in range(1, 5)]
        self.layers = {f"backbone.body.{s}": Layer(network.backbone.body[s]) for s in stages}
        self._name_levels(len(stages))

    def _maps(self, images: Tensor) -> list[Tensor]:
        """The pyramid's levels, then each level's objectness, then each level's box offsets."""
        features = list(self.network.backbone(images).values())
        objectness, offsets = self.network.rpn.head(features)
        return [*features, *objectness, *offsets]

    def _propose(self, images: Any, outputs: Outputs) -> list[Tensor]:
        """What the library's proposal network does after its convolutions."""
        rpn, levels = self.network.rpn, len(outputs) // 3
        objectness, offsets = outputs[levels : 2 * levels], outputs[2 * levels :]
        anchors = rpn.anchor_generator(images, objectness)
        scores, all_offsets = concat_box_prediction_layers(objectness, offsets)
        boxes = rpn.box_coder.decode(all_offsets.detach(), anchors).view(len(anchors), -1, 4)
        counts = [level[0].numel() for level in objectness]
        proposals: list[Tensor] = rpn.filter_proposals(boxes, scores, images.image_sizes, counts)[0]
        return proposals

    def finish(self, outputs: Outputs, letterbox: Letterbox) -> list[Prediction]:
        letterbox = self._placement(letterbox.frame)
        images = _shapes_of_batch(letterbox, len(outputs[0]))
        heads, sizes = self.network.roi_heads, images.image_sizes
        features = dict(zip(heads.box_roi_pool.featmap_names, outputs, strict=False))
        proposals = self._propose(images, outputs)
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
        self._default_boxes: Tensor | None = None

    def _maps(self, images: Tensor) -> list[Tensor]:
        """Each level's logits, then each level's box offsets."""
        features, head = self.network.backbone(images).values(), self.network.head
        return [
            layer(feature)
            for branch in (head.classification_head, head.regression_head)
            for layer, feature in zip(branch.module_list, features, strict=True)
        ]

    def finish(self, outputs: Outputs, letterbox: Letterbox) -> list[Prediction]:
        letterbox = self._placement(letterbox.frame)
        images = _shapes_of_batch(letterbox, len(outputs[0]))
        network, levels = self.network, outputs[: len(self.neck)]
        logits = _by_default_box(levels, network.head.classification_head.num_columns)
        offsets = _by_default_box(outputs[len(levels) :], 4)
        if self._default_boxes is None:  # every frame is resized to the same canvas
            self._default_boxes = network.anchor_generator(images, levels)[0]
        anchors = [self._default_boxes] * len(logits)
        kept = network.postprocess_detections(
            {"cls_logits": logits, "bbox_regression": offsets}, anchors, images.image_sizes
        )
        locate = partial(self._locate, [level.shape[-1] for level in levels])
        return [
            _Prediction(
                self.info,
                letterbox,
                logits[i],
                scores,
                network.box_coder.decode_single(offsets[i], anchors[i])[:, None],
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


def _by_default_box(levels: Sequence[Tensor], columns: int) -> Tensor:
    return torch.cat([x.permute(0, 2, 3, 1).reshape(len(x), -1, columns) for x in levels], 1)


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
        rows, places = (self.softmax[:, labels] == scores).nonzero().T
        same = (self.boxes[rows, labels[places]] == boxes[places]).all(1)
        missing = torch.full_like(labels, len(self.raw))
        first = missing.scatter_reduce(0, places[same], rows[same], "amin")
        if (first == missing).any():
            raise LookupError("a detection equals none of the network's candidates")
        return first, labels - 1

    def locate(self, row: int) -> dict[str, int]:
        return self._locate(row)
