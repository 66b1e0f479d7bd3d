"""Frames as YORU's detectors take them, and YORU's flips."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats, Shape
from napari_yoru_explain.core.errors import bad_data

Frame = NDArray[np.uint8]
"""Height × width × 3, in B,G,R order."""

MAX_FRAME_SIDE = 16_384


def check_frame_shape(shape: Shape, name: object = "The frame") -> None:
    if not 0 < min(shape) <= max(shape) <= MAX_FRAME_SIDE:
        raise bad_data(
            f"{name} is {shape[1]} × {shape[0]} pixels; a side must have 1 to {MAX_FRAME_SIDE:,}."
        )


def as_frame(pixels: NDArray[Any]) -> Frame:
    """Replicate grey and drop alpha, as YORU does. Anything but 8-bit pixels is refused."""
    pixels = np.asarray(pixels)
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise bad_data(
            "A frame must be a uint8 array of height × width × 3 (B,G,R), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    check_frame_shape(shape_of(pixels))
    if channels == 1:
        pixels = np.dstack([pixels] * 3)
    return np.ascontiguousarray(pixels[..., :3])


def shape_of(picture: NDArray[Any]) -> Shape:
    return picture.shape[0], picture.shape[1]


def padded(picture: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """The picture at the top left of this shape. The rest is NaN in a map and black in a frame."""
    if shape_of(picture) == shape:
        return picture
    result = blank((*shape, *picture.shape[2:]), picture.dtype).copy()
    result[: len(picture), : picture.shape[1]] = picture
    return result


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A read-only picture of nothing, which takes no memory."""
    return np.broadcast_to(np.array(np.nan if dtype.kind == "f" else 0, dtype), shape)


def frame_sha1(frame: Frame) -> str:
    """The hash of the frame's shape, type and pixels, as YORU-Explain makes it."""
    return _sha1(f"{frame.shape}|{frame.dtype.str}|".encode(), frame)


def frame_has_hash(frame: Frame, recorded: str) -> bool:
    """Runs of schema 0.2.0 recorded the hash of the pixels alone."""
    return recorded == frame_sha1(frame) or recorded == _sha1(b"", frame)


def _sha1(start: bytes, frame: Frame) -> str:
    digest = hashlib.sha1(start, usedforsecurity=False)
    digest.update(np.ascontiguousarray(frame).data)
    return digest.hexdigest()


class Flip(NamedTuple):
    """YORU's flips. Each is its own inverse, so the same calls lead back to the file's pixels."""

    vertical: bool = False
    horizontal: bool = False

    def picture(self, picture: NDArray[Any]) -> NDArray[Any]:
        return picture[:: -1 if self.vertical else 1, :: -1 if self.horizontal else 1]

    def points(self, xy: Floats, frame: Shape) -> Floats:
        return np.where(self[::-1], np.subtract(frame[::-1], xy), xy)


NO_FLIP = Flip()
