"""Recognise a model by its content and load it."""

import os
import pkgutil
import traceback
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from napari_yoru_explain.core.environment import keep_triton_from_crashing
from napari_yoru_explain.core.errors import (
    ErrorCode,
    as_explain_error,
    bad_setting,
    cause,
)
from napari_yoru_explain.core.files import sha256
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors import families
from napari_yoru_explain.detectors.base import Detector, ModelInfo
from napari_yoru_explain.detectors.black_box import BACKEND, BlackBox, DetectFunction
from napari_yoru_explain.detectors.checkpoint import (
    backend_of,
    damaged,
    read_checkpoint,
    saved_network,
    unsupported,
)

_TRIAL_FRAME = (40, 160, 3)  # a flat frame makes a small input


def load_detector(
    model: str | os.PathLike[str] | DetectFunction,
    options: DetectorOptions | None = None,
    *,
    device: str | None = None,
    conf: float | None = None,
    nms_iou: float | None = None,
    rgb_input: bool | None = None,
    black_box: bool | None = None,
    yoru_python: str | os.PathLike[str] | None = None,
    yoru_dir: str | os.PathLike[str] | None = None,
) -> Detector:
    """Load a model file, or wrap a function from a B,G,R frame to detections.

    A keyword that is given replaces that field of `options`. No code from the file is run.
    """
    given = {
        "device": device,
        "conf": conf,
        "nms_iou": nms_iou,
        "rgb_input": rgb_input,
        "black_box": black_box,
        "yoru_python": yoru_python,
        "yoru_dir": yoru_dir,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    options = (options or DetectorOptions()).but(**changes)
    info = ModelInfo("A black box", BACKEND, {}, options, channel_order="BGR")
    if callable(model):
        return BlackBox(replace(info, precision="unknown", device="unknown"), model)
    path = Path(model).absolute()
    if not path.is_file():
        raise damaged(path, "it is a folder" if path.is_dir() else "there is no such file")
    device = choose_device(options.device)
    info = replace(info, path=path, sha256=sha256(path), device=device, channel_order="RGB")
    try:
        return _load(path, info)
    except ImportError as error:
        raise damaged(path, f"a library is missing or broken ({cause(error)})") from error
    except Exception as error:
        if (known := as_explain_error(error)).code is not ErrorCode.INTERNAL_ERROR:
            raise known from error.__cause__
        if layer := _failing_layer(error):
            raise unsupported(
                path,
                f"its layer {layer} is not the known one of that name, so it may come from a "
                f"modified YOLO ({cause(error)})",
            ) from error
        raise damaged(path, f"its network is damaged or unknown ({cause(error)})") from error


def _load(path: Path, info: ModelInfo) -> Detector:
    keep_triton_from_crashing()
    with path.open("rb") as file:
        is_onnx = file.read(1) == b"\x08"  # the tag of an ONNX model's first field, its version
    checkpoint = None if is_onnx else read_checkpoint(path)
    if info.options.black_box:
        from napari_yoru_explain.detectors.bridge import yoru_black_box

        return yoru_black_box(info, backend_of(checkpoint))
    for family in pkgutil.iter_modules(families.__path__):
        module = import_module(f"{families.__name__}.{family.name}")
        detector: Detector | None = module.load(info, checkpoint)
        if detector is None:
            continue
        if saved_network(checkpoint):  # a known name does not make a layer the known layer
            detector.detect(np.zeros(_TRIAL_FRAME, np.uint8))
        return detector
    raise unsupported(path, "it holds no YOLOv5, ultralytics or YORU torchvision detector")


def _failing_layer(error: Exception) -> str:
    """Name the innermost of a YOLO's layers that was at work when the error arose."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    kinds = [type(one) for one in owners if isinstance(one, torch.nn.Module)]
    layers = [kind for kind in kinds if kind.__module__.startswith("ultralytics.nn.modules")]
    return layers[-1].__name__ if layers else ""


def choose_device(wanted: str) -> str:
    """`auto` is CUDA, then Apple's MPS, then the CPU. A device that is not here is refused."""
    here = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    here = (here if torch.cuda.is_available() else []) + (
        ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    )
    device = {"auto": here[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if device not in here:
        raise bad_setting(f"The device {wanted} is not available here: use {' or '.join(here)}.")
    return device
