"""Detectors whose answers can be worked out by hand."""

from dataclasses import replace

import numpy as np
import torch

from napari_yoru_explain.core.boxes import Box, Rect
from napari_yoru_explain.core.frames import shape_of
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.letterbox import Letterbox

LEFT, RIGHT = Box(16, 16, 48, 48), Box(80, 16, 112, 48)
BLACK = {"color": "#000000", "patch_size": 16, "stride": 16, "previews": False}


def two_squares():
    """Two white animals on black."""
    frame = np.zeros((64, 128, 3), np.uint8)
    frame[16:48, 16:48] = frame[16:48, 80:112] = 255
    return frame


def light(frame, box):
    """The mean brightness in a box, from 0 to 1."""
    x0, y0, x1, y1 = map(int, box)
    return float(frame[y0:y1, x0:x1].mean()) / 255


def by_brightness(frame):
    return [[0.8 * light(frame, LEFT), 0.0], [0.9 * light(frame, RIGHT), 0.0]]


class Toy(Detector):
    """A fixed candidate for each box, scored for each class by a function of the frame."""

    score_types = ("confidence", "cls_prob")

    def __init__(self, scores=by_brightness, boxes=(LEFT, RIGHT), **options):
        info = ModelInfo("A toy", "toy", {0: "solo", 1: "pair"}, DetectorOptions(**options))
        super().__init__(replace(info, sha256="0" * 64))
        self.scores, self.boxes, self.batches = scores, boxes, []

    def forward(self, frames):
        self.batches.append(len(frames))
        return [_Prediction(self, frame) for frame in frames]


class _Prediction(Prediction):
    def __init__(self, toy, frame):
        shape = shape_of(frame)
        letterbox = Letterbox.exact(shape, shape, Rect(0, 0, *shape[::-1]))
        super().__init__(toy.info, letterbox, torch.tensor(toy.scores(frame), dtype=torch.float64))
        self.boxes = torch.tensor(toy.boxes, dtype=torch.float64)

    def scores(self, rows, score_type):
        return self.raw[rows]

    def outlines(self, rows, classes):
        return self.boxes[rows]

    def reported(self):
        from torchvision.ops import batched_nms

        scores, classes = self.raw.max(1)
        kept = batched_nms(self.boxes, scores, classes, self.info.options.nms_iou)
        kept = kept[scores[kept] > self.info.options.conf]
        return kept, classes[kept]


FLOOR = (48, 0, 64, 16)


def with_floor_mark():
    """The two animals, and a white mark on the floor beside the left one."""
    frame = two_squares()
    frame[Rect(*FLOOR).slices] = 255
    return frame


def twins(**options):
    """Two candidates on the left animal. The stronger one also needs the mark on the floor."""

    def scores(frame):
        animal = light(frame, LEFT)
        return [[0.8 * animal * light(frame, FLOOR), 0], [0.75 * animal, 0]]

    return Toy(scores, [LEFT, Box(18, 16, 50, 48)], **options)
