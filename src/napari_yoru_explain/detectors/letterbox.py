"""How a frame is placed on the network's input, and how boxes come back from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Box, Rect, Shape
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.opencv import cv2

GREY = (114, 114, 114)


@dataclass(frozen=True)
class Letterbox:
    frame: Shape
    canvas: Shape
    content: Rect
    """Where the resized frame lies on the canvas."""
    gain: tuple[float, float]
    pad: tuple[float, float]
    """Gain and pad (x, y) are what the family assumes for boxes. They can differ from the real
    placement by half a pixel."""

    @classmethod
    def exact(cls, frame: Shape, canvas: Shape, content: Rect) -> Self:
        """A placement whose boxes come back along the way that the pixels went."""
        height, width = content.shape
        return cls(frame, canvas, content, (width / frame[1], height / frame[0]), content[:2])

    @classmethod
    def unchanged(cls, frame: Shape) -> Self:
        """The frame is its own canvas."""
        return cls.exact(frame, frame, Rect(0, 0, *frame[::-1]))

    @classmethod
    def centred(cls, frame: Shape, canvas: Shape) -> Self:
        """YOLOv5's placement: the frame as large as fits, in the middle."""
        gain = min(canvas[0] / frame[0], canvas[1] / frame[1])
        height, width = (max(round(side * gain), 1) for side in frame)
        top, left = round((canvas[0] - height) / 2 - 0.1), round((canvas[1] - width) / 2 - 0.1)
        pad = (canvas[1] - frame[1] * gain) / 2, (canvas[0] - frame[0] * gain) / 2
        return cls(frame, canvas, Rect(left, top, left + width, top + height), (gain, gain), pad)

    def apply(self, frame: Frame) -> Frame:
        x0, y0, x1, y1 = self.content
        picture: cv2.typing.MatLike = frame
        if self.content.shape != self.frame:
            picture = cv2.resize(frame, (x1 - x0, y1 - y0), interpolation=cv2.INTER_LINEAR)
        if self.content.shape != self.canvas:
            borders = y0, self.canvas[0] - y1, x0, self.canvas[1] - x1
            picture = cv2.copyMakeBorder(picture, *borders, cv2.BORDER_CONSTANT, value=GREY)
        return np.asarray(picture, np.uint8)

    def to_frame(self, boxes: Tensor) -> Tensor:
        """Upright boxes from the canvas to the frame, clipped to it."""
        x = ((boxes[:, 0::2] - self.pad[0]) / self.gain[0]).clamp(0, self.frame[1])
        y = ((boxes[:, 1::2] - self.pad[1]) / self.gain[1]).clamp(0, self.frame[0])
        return torch.stack([x, y], 2).flatten(1)

    def to_canvas(self, box: Box) -> Box:
        return Box(*(np.multiply(box, self.gain * 2) + self.pad * 2).tolist())


def network_input(canvases: Frame | Tensor, *, rgb: bool) -> Tensor:
    """A stack of B,G,R pictures as a contiguous batch × 3 × height × width tensor of 0 to 1."""
    pixels = torch.as_tensor(canvases).permute(0, 3, 1, 2).contiguous()
    return (pixels.flip(1) if rgb else pixels).float().div_(255)


def corners_from_centres(boxes: Tensor) -> Tensor:
    """Rows that start with cx, cy, w, h as x1, y1, x2, y2."""
    centres, halves = boxes[:, :2], boxes[:, 2:4] / 2
    return torch.cat([centres - halves, centres + halves], 1)
