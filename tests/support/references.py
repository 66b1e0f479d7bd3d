"""YORU's procedures for the families without a library predictor, written apart from ours."""

import math
import sys
import types
from unittest import mock

import numpy as np
import onnxruntime
import torch

from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.detectors.yolov5_network import Detect

# isort: split
from ultralytics.nn import modules, tasks


def _letterbox(frame, height, width):
    ratio = min(height / frame.shape[0], width / frame.shape[1])
    rows, columns = round(frame.shape[0] * ratio), round(frame.shape[1] * ratio)
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas = np.full((height, width, 3), 114, np.uint8)
    canvas[top : top + rows, left : left + columns] = cv2.resize(frame, (columns, rows))
    image = canvas.transpose(2, 0, 1)[None].astype(np.float32) / 255
    return image, ratio, ((width - columns) / 2, (height - rows) / 2)


def _greedy(boxes, scores, classes):
    kept = []
    for i in sorted(np.flatnonzero(scores > 0.25), key=lambda i: -scores[i]):
        rivals = boxes[[k for k in kept if classes[k] == classes[i]]]
        sides = np.minimum(rivals[:, 2:], boxes[i, 2:]) - np.maximum(rivals[:, :2], boxes[i, :2])
        shared = sides.clip(0).prod(1)
        areas = (rivals[:, 2:] - rivals[:, :2]).prod(1) + (boxes[i, 2:] - boxes[i, :2]).prod()
        kept += [i] * bool((shared <= 0.45 * (areas - shared)).all())
    return kept


def _corners(rows):
    return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])


def _back(boxes, pad, ratio, frame):
    return ((boxes - np.float32(pad * 2)) / np.float32(ratio)).clip(0, frame.shape[1::-1] * 2)


def decode_onnx(path, frame):
    session = onnxruntime.InferenceSession(path.read_bytes())
    (inlet,) = session.get_inputs()
    image, ratio, pad = _letterbox(frame, *inlet.shape[2:])
    rows = session.run(None, {inlet.name: image[:, ::-1].copy()})[0][0]
    rows = rows.T if len(rows) < rows.shape[1] else rows
    scores = rows[:, 5:] * rows[:, 4:5] if rows.shape[1] == 7 else rows[:, 4:]
    boxes, classes, scores = (
        _back(_corners(rows), pad, ratio, frame),
        scores.argmax(1),
        scores.max(1),
    )
    return [
        (*boxes[i].tolist(), float(scores[i]), classes[i]) for i in _greedy(boxes, scores, classes)
    ]


def run_yolov5(path, frame):
    """With the batch norms left unfolded, so it agrees only up to rounding."""
    own = types.SimpleNamespace(Detect=Detect, DetectionModel=tasks.DetectionModel)
    with mock.patch.dict(
        sys.modules, {"models": own, "models.common": modules, "models.yolo": own}
    ):
        model = torch.load(path, weights_only=False)["model"].float().eval()
    stride, gain = int(model.stride.max()), 640 / max(frame.shape[:2])
    height, width = (math.ceil(int(side * gain) / stride) * stride for side in frame.shape[:2])
    image, ratio, _ = _letterbox(frame, height, width)
    with torch.no_grad():
        rows = model.predict(torch.from_numpy(image))[0][0].numpy()
    scores = rows[:, 5:] * rows[:, 4:5]
    boxes, classes, scores = _corners(rows), scores.argmax(1), scores.max(1)
    pad = (width - frame.shape[1] * ratio) / 2, (height - frame.shape[0] * ratio) / 2
    back = _back(boxes, pad, ratio, frame)
    return [(*back[i], scores[i], classes[i]) for i in _greedy(boxes, scores, classes)]
