"""A model of every family, built from its configuration and saved as YORU's trainers save it.

The weights are random. Batch norms are fitted to drawn flies, and the class biases are set so that
a few candidates pass the threshold.
"""

import sys
import types
import warnings
from functools import cache, partial
from pathlib import PureWindowsPath
from unittest import mock

import numpy as np
import torch
from torch import nn

from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.detectors import offline  # noqa: F401
from napari_yoru_explain.detectors.letterbox import network_input
from napari_yoru_explain.detectors.yolov5_network import Detect
from napari_yoru_explain.sample.video import scenes

# isort: split
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from ultralytics.data.augment import LetterBox
from ultralytics.nn import modules, tasks

NAMES = {0: "pair", 1: "solo"}
NARROW = (23, 330)
_ANCHORS = [(10, 13, 16, 30, 33, 23), (30, 61, 62, 45, 59, 119), (116, 90, 156, 198, 373, 326)]


@cache
def _scene():
    return next(scenes())[0]


def flies(shape=(240, 320)):
    """Drawn flies, with noise so that no two cells score the same."""
    picture = cv2.resize(_scene(), shape[::-1], interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(0).integers(-12, 13, picture.shape)
    return (picture + noise).clip(0, 255).astype(np.uint8)


def _images(size, rgb=True, stretch=False):
    """The flies as a network of this input size sees them, in both formats and with patches."""
    patched = flies()
    patched[40:72, 60:92], patched[150:182, 200:232] = (180, 105, 255), 0
    place = LetterBox((size, size), scale_fill=stretch)
    canvases = np.stack([place(image=one) for one in (flies(), flies((333, 250)), patched)])
    return network_input(canvases, rgb=rgb)


@torch.no_grad()
def _fit_norms(network, run):
    """With a small gain the activations stay nearly linear, so rounding is not amplified."""
    norms = [one for one in network.modules() if isinstance(one, nn.BatchNorm2d)]
    network.eval()
    for norm in norms:
        norm.train().momentum = 1
        norm.weight.fill_(0.12)
    run()
    network.eval()


@torch.no_grad()
def _let_pass(layers, run, channels=slice(None), count=20, threshold=-1.1):
    """Spread these layers' logits, and shift them so that `count` pass on each frame."""

    def logits():
        seen = []
        hooks = [one.register_forward_hook(lambda *call: seen.append(call[2])) for one in layers]
        run()
        for hook in hooks:
            hook.remove()
        return torch.cat([x[:, channels].flatten(1) for x in seen], 1)[:2]

    for layer in layers:
        layer.bias[channels] = 0
    edge = logits().topk(count + 1).values[:, -2:].mean(1).min()
    gain = 2.5 / (logits().max() - edge)
    for layer in layers:
        layer.weight[channels] *= gain
        layer.bias[channels] = threshold - gain * edge


def ultralytics(config, path, size=160, end2end=False):
    torch.manual_seed(0)
    kinds = {"obb": tasks.OBBModel, "seg": tasks.SegmentationModel, "pose": tasks.PoseModel}
    kind = next((kinds[k] for k in kinds if k in config), tasks.DetectionModel)
    if "rtdetr" in config:
        kind = tasks.RTDETRDetectionModel
    model = kind(f"{config}.yaml", nc=2, verbose=False)
    model.names, head = NAMES, model.model[-1]
    run = partial(model, _images(size, stretch="rtdetr" in config))
    _fit_norms(model, run)
    if "rtdetr" in config:
        _let_pass([head.dec_score_head[-1]], run)
    else:
        for prefix in ("", "one2one_") if hasattr(head, "one2one_cv2") else ("",):
            for branch in getattr(head, f"{prefix}cv2"):  # boxes of about the size of a fly
                bins = torch.arange(head.reg_max).repeat(4)
                branch[-1].weight.data *= 0.5
                branch[-1].bias.data = -((bins - 2.0) ** 2) if head.reg_max > 1 else bins + 2.0
            branches = getattr(head, f"{prefix}cv3")
            features = _head_inputs(model, run)
            scores = lambda: [b(x) for b, x in zip(branches, features, strict=True)]  # noqa: B023, E731
            _let_pass([branch[-1] for branch in branches], scores)
        if "seg" in config:  # masks that are clearly not empty
            head.proto.cv3.bn.bias.data += 1
            for branch in head.cv4:
                branch[-1].bias.data += 1
        if end2end:  # as a model is saved once it has been fused
            head.cv2 = head.cv3 = None
    torch.save({"model": model.half(), "train_args": {"imgsz": size}}, path)


@torch.no_grad()
def _head_inputs(model, run):
    seen = []
    with model.model[-1].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0])):
        run()
    return seen


def _yolov5_network(config):
    """ultralytics' YOLOv5 body under the anchor head."""
    torch.manual_seed(0)
    model = tasks.DetectionModel(f"{config}.yaml", nc=2, verbose=False)
    old, head = model.model[-1], Detect()
    head.m = nn.ModuleList(nn.Conv2d(one[0].conv.in_channels, 3 * 7, 1) for one in old.cv2)
    anchors = torch.tensor([*_ANCHORS, (436, 615, 739, 380, 925, 792)][: len(head.m)])
    head.register_buffer("anchors", anchors.view(-1, 3, 2) / old.stride[:, None, None])
    head.stride, head.f, head.i = old.stride, old.f, old.i
    model.model[-1] = head
    run = partial(model.predict, _images(640, rgb=False))
    _fit_norms(model, run)
    for conv in head.m:
        conv.bias.data.view(3, 7)[:, 5:] = 2.0
    _let_pass(list(head.m), run, slice(4, None, 7), threshold=-0.9)
    return model


def yolov5(config, path):
    """Pickled under the top-level `models` package, with a Windows path among the options."""
    model = _yolov5_network(config)
    packages = {name: types.ModuleType(name) for name in ("models", "models.common", "models.yolo")}

    @cache
    def renamed(name, package):
        setattr(packages[package], name, type(name, (nn.Module,), {"__module__": package}))
        return getattr(packages[package], name)

    model.names = list(NAMES.values())
    for layer in model.half().modules():
        if not type(layer).__module__.startswith("torch"):
            is_block = hasattr(modules, type(layer).__name__) and not isinstance(layer, Detect)
            layer.__class__ = renamed(
                type(layer).__name__, "models.common" if is_block else "models.yolo"
            )
    with mock.patch.dict(sys.modules, packages):
        torch.save({"model": model, "ema": None, "opt": {"data": PureWindowsPath("C:/x")}}, path)


class _FirstOutput(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        output = self.model.predict(images)
        return output[0] if isinstance(output, tuple) else output


def export_onnx(network, shape, path, **metadata):
    import onnx

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _FirstOutput(network).eval(), torch.zeros(1, 3, *shape), path, dynamo=False
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"names": str(NAMES), **metadata})
    onnx.save(model, path)


def onnx_of(config, path, size=160, **metadata):
    if config.startswith("yolov5"):
        return export_onnx(_yolov5_network(config), (512, 640), path)
    ultralytics(config, path, size)
    network = torch.load(path, weights_only=False)["model"].float().fuse(verbose=False)
    network.model[-1].export, network.model[-1].format = True, "onnx"
    return export_onnx(network, (size, size), path, **metadata)


@torch.no_grad()
def torchvision(kind, path):
    torch.manual_seed(0)
    if kind == "ssd":
        model = detection.ssd300_vgg16(weights=None, weights_backbone=None, num_classes=3)
        layers = list(model.head.classification_head.module_list)
        boxes = model.head.regression_head.module_list
    else:
        backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None)
        for name, value in backbone.state_dict().items():
            if name.endswith("bn3.weight"):  # frozen norms do not hold the activations in check
                value.fill_(0.2)
        build = detection.MaskRCNN if kind == "maskrcnn" else detection.FasterRCNN
        model = build(backbone, 3, box_detections_per_img=1)
        layers = [model.roi_heads.box_predictor.cls_score]
        boxes = [model.roi_heads.box_predictor.bbox_pred]
    for layer in boxes:
        layer.weight.mul_(0.01)
    seen = []
    for layer in layers:
        layer.bias.zero_()
        layer.register_forward_hook(lambda *call: seen.append(call[2]))
    model.eval()(list(network_input((flies() if kind == "ssd" else flies(NARROW))[None], rgb=True)))
    logits = torch.cat([x.movedim(1, -1).reshape(-1, 3) for x in seen])
    lead = (logits[:, 1:].amax(1) - logits[:, 0]).sort(descending=True).values
    gain = 6 / (lead[0] - lead[len(lead) // 2])
    for layer in layers:
        layer.weight.mul_(gain)
        layer.bias[::3] = gain * lead[20] + 1.1
    state = {"model_state_dict": model.state_dict(), "num_classes": 2, "names": NAMES}
    torch.save({"epoch": 1, "model_type": kind, **state}, path)


FAMILIES = {
    "yolov5": partial(yolov5, "yolov5n"),
    "yolov5-p6": partial(yolov5, "yolov5n-p6"),
    "yolov5u": partial(ultralytics, "yolov5n"),
    "yolov8": partial(ultralytics, "yolov8n"),
    "yolov10": partial(ultralytics, "yolov10n"),
    "yolov10-end-to-end": partial(ultralytics, "yolov10n", end2end=True),
    "yolo11": partial(ultralytics, "yolo11n"),
    "yolo26-end-to-end": partial(ultralytics, "yolo26n", end2end=True),
    "yolo11-obb": partial(ultralytics, "yolo11n-obb"),
    "yolov8-seg": partial(ultralytics, "yolov8n-seg"),
    "yolov8-pose": partial(ultralytics, "yolov8n-pose"),
    "rtdetr": partial(ultralytics, "rtdetr-l"),
    "fasterrcnn": partial(torchvision, "fasterrcnn"),
    "maskrcnn": partial(torchvision, "maskrcnn"),
    "ssd": partial(torchvision, "ssd"),
    "onnx-yolov5": partial(onnx_of, "yolov5n"),
    "onnx-yolov8": partial(onnx_of, "yolov8n"),
    "onnx-yolo11": partial(onnx_of, "yolo11n"),
}
