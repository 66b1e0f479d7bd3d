"""Runs in YORU's own Python (3.9 or later), and needs nothing there but YORU and NumPy.

It reads a line of JSON and, for a frame, that many bytes; it answers with a line of JSON.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any, Callable  # noqa: UP035

FIRST, BETA_1, LATER = "1", "2.0.0b1", "2.0.0b2 or later"
_UNKNOWN_BACKENDS = {FIRST: ("ultralytics", "rtdetr", "torchvision", "onnx"), BETA_1: ("onnx",)}


def _has(module: str) -> bool:
    path = Path(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()


def _as_dictionaries(rows: Any) -> list[dict[str, float]]:
    keys = ("x1", "y1", "x2", "y2", "conf", "class_id")
    return [{key: float(row[index]) for index, key in enumerate(keys)} for row in rows]


def _find_entry() -> tuple[str, Any]:
    """Give the version of this YORU and the module that loads its models, and enter its folder."""
    if Path.cwd().name == "yoru" and not _has("yoru") and _has("libs"):
        os.chdir("..")  # the package was named, not the checkout around it
    sys.path[0] = str(Path.cwd())
    if _has("yoru.libs.plugins"):
        return LATER, importlib.import_module("yoru.libs.plugins")
    if _has("yoru.libs.yolo_wrapper"):
        if not _has("libs.yolov5"):
            os.chdir("yoru")  # it looks for ./libs/yolov5, but keeps that in its package
        return BETA_1, importlib.import_module("yoru.libs.yolo_wrapper")
    if _hub_folder() is None:
        raise FileNotFoundError("the folder holds no YORU")
    return FIRST, importlib.import_module("torch").hub


def _hub_folder() -> Path | None:
    found = (one for depth in range(4) for one in Path().glob("*/" * depth + "yolov5/hubconf.py"))
    return next((one.parent for one in found), None)


def _load(entry: str, loader: Any, request: dict[str, Any]) -> tuple[Any, Callable[[Any], Any]]:
    """Give YORU's model, and a function from a frame to dictionaries."""
    path, swap = request["model"], request["rgb_input"]
    if request["backend"] in _UNKNOWN_BACKENDS.get(entry, ()):
        raise NotImplementedError(f"this version has no {request['backend']} backend")
    if entry == LATER:
        # It knows a card by its number alone, and chooses for itself if given any other name.
        extra = {"device": request["device"].removeprefix("cuda:")}
        extra |= {"rgb_input": True} if swap else {}
        thresholds = {"conf_thresh": request["conf"], "iou_thresh": request["iou"]}
        model = loader.get_detector("auto", path, **thresholds, **extra)
        return model, model.detect
    if entry == BETA_1:
        model = loader.load_yolo_model(path)
    else:
        model = loader.load(str(_hub_folder()), "custom", path=path, source="local")
        model.conf, model.iou = min(request["conf"], 0.25), request["iou"]

    def detect(frame: Any) -> list[dict[str, float]]:
        rows = model(frame[..., ::-1].copy() if swap else frame).xyxy[0]
        return [row for row in _as_dictionaries(rows) if row["conf"] >= request["conf"]]

    return model, detect


def _thresholds(entry: str, request: dict[str, Any]) -> tuple[float, float]:
    """Give the confidence and the NMS IoU that are in force. The first beta takes neither."""
    if entry != BETA_1:
        return request["conf"], request["iou"]
    floor = 0.5 if request["backend"] == "torchvision" else 0.25
    iou = {"yolov5": 0.45, "ultralytics": 0.7}.get(request["backend"], request["iou"])
    return max(request["conf"], floor), iou


def _parts(model: Any, depth: int = 3) -> list[Any]:
    """List the model and the objects that it holds, the nearest first."""
    parts = level = [model]
    for _ in range(depth):
        held = (one for part in level for one in getattr(part, "__dict__", {}).values())
        level = [one for one in held if not isinstance(one, (type, type(sys)))]
        parts = parts + level
    return parts


def _device(model: Any) -> str | None:
    """Find where the model really runs, from its predictor, its weights or its ONNX session."""
    for part in _parts(model):
        if predictor := getattr(part, "predictor", None):
            return str(predictor.device)
        if callable(getattr(part, "parameters", None)):
            for weights in part.parameters():
                return str(weights.device)
        if hasattr(part, "get_providers"):
            provider = part.get_providers()[0]
            card = part.get_provider_options().get(provider, {}).get("device_id", 0)
            names = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": f"cuda:{card}"}
            return names.get(provider, str(provider))
    if (stated := getattr(model, "device", None)) is not None:
        return f"cuda:{stated}" if str(stated).isdigit() else str(stated)
    torch = sys.modules.get("torch")
    has_choice = torch and (torch.cuda.is_available() or torch.backends.mps.is_available())
    return None if has_choice else "cpu"


def main() -> None:
    # YORU and its libraries print. Only this private copy of standard output carries answers.
    answers, requests = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def answer(message: Any) -> None:
        answers.write(json.dumps(message, default=float) + "\n")
        answers.flush()

    sys.path[0] = str(Path.cwd())  # this file's neighbours must not stand in for libraries
    import numpy as np

    request = json.loads(requests.readline())
    entry, loader = _find_entry()
    try:
        model, detect = _load(entry, loader, request)
        detect(np.zeros((64, 64, 3), np.uint8))  # ultralytics sets torch's threads at first
    except Exception as error:
        answer({"entry": entry, "refusal": f"{type(error).__name__}: {error}"})
        return
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(request["threads"])
    names = getattr(model, "names", None) or {}
    answer(
        {
            "entry": entry,
            "names": dict(enumerate(names)) if isinstance(names, list) else names,
            "device": _device(model),
            "thresholds": _thresholds(entry, request),
            "versions": {
                name: getattr(sys.modules[name], "__version__", None)
                for name in request["libraries"]
                if name in sys.modules
            },
        }
    )
    for line in requests:
        height, width = json.loads(line)
        pixels = np.frombuffer(requests.read(height * width * 3), np.uint8)
        answer(list(detect(pixels.reshape(height, width, 3).copy())))


if __name__ == "__main__":
    main()
