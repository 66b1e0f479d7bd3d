"""What ultralytics' families share: loading, the library's letterbox and its public predictor."""

import re
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_yoru_explain.core.boxes import Rect, Shape
from napari_yoru_explain.core.detections import Detection, upright_and_rotated
from napari_yoru_explain.core.errors import ErrorCode, ExplainError
from napari_yoru_explain.core.files import sha256
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.detectors import offline  # noqa: F401
from napari_yoru_explain.detectors.base import ModelInfo
from napari_yoru_explain.detectors.checkpoint import (
    build_module,
    read_checkpoint,
    refuse_other_channels,
    saved_network,
    unsupported,
)
from napari_yoru_explain.detectors.letterbox import Letterbox
from napari_yoru_explain.detectors.network import NetworkDetector
from napari_yoru_explain.detectors.yolo_layers import named_layers

# isort: split
from ultralytics.data.augment import LetterBox
from ultralytics.nn import modules, tasks
from ultralytics.nn.autobackend import AutoBackend
from ultralytics.utils import DEFAULT_CFG, ops
from ultralytics.utils.checks import check_imgsz

MAX_DETECTIONS: int = DEFAULT_CFG.max_det
RTDETR = "ultralytics.nn.tasks.RTDETRDetectionModel"
_MODELS = "DetectionModel OBBModel PoseModel RTDETRDetectionModel SegmentationModel"


def _resolve(name: str) -> type[nn.Module] | None:
    package, _, kind = name.rpartition(".")
    if package == "ultralytics.nn.tasks":
        kind = kind.removeprefix("YOLOv10")
        return getattr(tasks, kind) if kind in _MODELS.split() else None
    if package.startswith("ultralytics.nn.modules"):
        home = getattr(modules, package.rpartition(".")[2], modules)
        return getattr(home, kind, None)
    return None


def build_network(checkpoint: Any, info: ModelInfo) -> Any:
    shell = saved_network(checkpoint)
    assert shell is not None
    assert info.path is not None
    if _resolve(shell.name) is None:
        kind = shell.name.rpartition(".")[2]
        raise unsupported(info.path, f"an ultralytics {kind} is not a detector that YORU trains")
    network = build_module(shell, _resolve, info.path)
    for layer in network.modules():
        if isinstance(layer, nn.Upsample):
            layer.recompute_scale_factor = None
    refuse_other_channels(network, info.path)
    return network


@dataclass(frozen=True)
class LibraryLetterbox(Letterbox):
    """Pixels and boxes go through the library's own functions."""

    transform: Any = field(default=None, compare=False)

    def apply(self, frame: Frame) -> Frame:
        return (
            frame
            if self.frame == self.canvas == self.content.shape
            else self.transform(image=frame)
        )

    def to_frame(self, boxes: Tensor) -> Tensor:
        boxes = boxes.clone()
        rotated = boxes.shape[1] == 5
        boxes[:, :4] = ops.scale_boxes(self.canvas, boxes[:, :4], self.frame, xywh=rotated)
        return boxes


class UltralyticsModel(NetworkDetector):
    score_types = ("confidence", "cls_prob", "cls_logit")
    predictor: Any
    """The library's predictor class for this kind of model."""

    def __init__(self, info: ModelInfo, checkpoint: Any, *, stretch: bool = False) -> None:
        # The predictor's own set-up: it fuses, picks the head's branch and the memory layout.
        backend = AutoBackend(
            build_network(checkpoint, info), torch.device(info.device), verbose=False, end2end=False
        ).eval()
        self.network: Any = backend.model
        arguments = checkpoint.get("train_args") if isinstance(checkpoint, dict) else None
        size = (arguments or {}).get("imgsz", DEFAULT_CFG.imgsz)
        height, width = check_imgsz(size, stride=backend.stride, min_dim=2)
        self.transform = LetterBox(
            (height, width), auto=not stretch, scale_fill=stretch, stride=backend.stride
        )
        found = re.search(r"yolo(v?\d+)", str(self.network.yaml.get("yaml_file", "")).lower())
        super().__init__(
            replace(
                info,
                family=f"YOLO{found[1]}".replace("v5", "v5u") if found else "ultralytics YOLO",
                backend="ultralytics",
                class_names=backend.names,
                input_size=(height, width),
            )
        )
        self.layers, self.neck = named_layers(self.network)

    def letterbox(self, frame: Shape) -> Letterbox:
        plan = self.transform.get_params({"img": np.broadcast_to(0, frame)})
        left, top, (width, height) = int(plan["left"]), int(plan["top"]), plan["new_unpad"]
        canvas = top + height + int(plan["bottom"]), left + width + int(plan["right"])
        placed = LibraryLetterbox.exact(frame, canvas, Rect(left, top, left + width, top + height))
        return replace(placed, transform=self.transform)

    def library_detections(self, frame: Frame) -> tuple[str, list[Detection]]:
        result = self.library_predictor()(frame)[0]
        rows = (result.boxes if result.obb is None else result.obb).data.tolist()
        found = []
        for *outline, confidence, class_id in rows:
            box, obb = upright_and_rotated(outline)
            found.append(Detection(box, confidence, int(class_id), obb=obb))
        return f"ultralytics {version('ultralytics')} {self.predictor.__name__}", found

    def library_predictor(self) -> Any:
        """The library's predictor, on a copy of the model that is read from the file again."""
        info = self.info
        assert info.path is not None
        if sha256(info.path) != info.sha256:
            raise ExplainError(
                ErrorCode.MODEL_LOAD_FAILED, f"{info.path} changed after it was loaded: reload it."
            )
        arguments = {
            "conf": info.options.conf,
            "iou": info.options.nms_iou,
            "imgsz": list(info.input_size or ()),
            "device": torch.device(info.device),
        }
        quiet = {"mode": "predict", "batch": 1, "rect": True, "save": False, "verbose": False}
        predictor = self.predictor(overrides=arguments | quiet)
        predictor.callbacks.clear()  # they would send analytics
        # Its set-up takes a core away from the whole process, and the last bit of a convolution
        # depends on whether torch has one thread or several.
        threads = torch.get_num_threads()
        try:
            predictor.setup_model(build_network(read_checkpoint(info.path), info), verbose=False)
        finally:
            torch.set_num_threads(threads)
        return predictor
