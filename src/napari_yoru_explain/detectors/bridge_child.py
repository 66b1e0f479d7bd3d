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


def _has(module: str) -> bool:
    path = Path(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()


def _as_dictionaries(rows: Any) -> list[dict[str, float]]:
    keys = ("x1", "y1", "x2", "y2", "conf", "class_id")
    return [{key: float(row[index]) for index, key in enumerate(keys)} for row in rows]


def _load(request: dict[str, Any]) -> tuple[str, Any, Callable[[Any], Any]]:
    """The entry point's name, its model, and a function from a frame to dictionaries."""
    path, swap = request["model"], request["rgb_input"]
    if _has("yoru.libs.plugins"):
        plugins = importlib.import_module("yoru.libs.plugins")
        extra = {"device": request["device"], **({"rgb_input": True} if swap else {})}
        thresholds = {"conf_thresh": request["conf"], "iou_thresh": request["iou"]}
        model = plugins.get_detector("auto", path, **thresholds, **extra)
        return "2.0.0b2 or later", model, model.detect
    if _has("yoru.libs.yolo_wrapper"):
        name, model = (
            "2.0.0b1",
            importlib.import_module("yoru.libs.yolo_wrapper").load_yolo_model(path),
        )
    else:
        found = [
            one for depth in range(4) for one in Path().glob("*/" * depth + "yolov5/hubconf.py")
        ]
        if not found:
            raise FileNotFoundError("the folder holds no YORU")
        hub = importlib.import_module("torch").hub
        name, model = "1", hub.load(str(found[0].parent), "custom", path=path, source="local")
        model.conf, model.iou = min(request["conf"], 0.25), request["iou"]

    def detect(frame: Any) -> list[dict[str, float]]:
        rows = model(frame[..., ::-1].copy() if swap else frame).xyxy[0]
        return [row for row in _as_dictionaries(rows) if row["conf"] >= request["conf"]]

    return name, model, detect


def _device(model: Any) -> str | None:
    for holder in (model, getattr(model, "model", None)):
        if holder is not None and hasattr(holder, "parameters"):
            return str(next(iter(holder.parameters())).device)
    torch = sys.modules.get("torch")
    return None if torch is None else "cuda:0" if torch.cuda.is_available() else "cpu"


def main() -> None:
    # YORU and its libraries print. Only this private copy of standard output carries answers.
    answers, requests = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def answer(message: Any) -> None:
        answers.write(json.dumps(message, default=float) + "\n")
        answers.flush()

    sys.path[0] = str(Path.cwd())
    import numpy as np

    request = json.loads(requests.readline())
    entry, model, detect = _load(request)
    detect(np.zeros((64, 64, 3), np.uint8))  # ultralytics sets torch's threads on its first call
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(request["threads"])
    names = getattr(model, "names", None) or {}
    answer(
        {
            "entry": entry,
            "names": dict(enumerate(names)) if isinstance(names, list) else names,
            "device": request["device"] if entry.endswith("later") else _device(model),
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
