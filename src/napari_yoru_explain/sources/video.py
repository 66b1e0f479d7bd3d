"""A video as frames, where frame i is the i-th that decodes, in whatever order they are read."""

import threading
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from napari_yoru_explain.core.errors import reading
from napari_yoru_explain.core.frames import Flip, Frame, check_frame_shape
from napari_yoru_explain.sources.frames import Decoding, Frames, OnProgress
from napari_yoru_explain.sources.video_decoder import VideoDecoder
from napari_yoru_explain.sources.video_index import VideoIndex, index_video

_CACHE_BYTES = 100e6
_TWIN_CACHE_BYTES = 20e6
_UNSPECIFIED = 0  # FFmpeg's number for a place of the colour samples that is not known


class VideoFrames(Frames):
    kind = "video"

    def __init__(self, path: Path, on_progress: OnProgress | None = None) -> None:
        self.path, self.name = path, path.name
        with reading(path, av.FFmpegError):
            self._index = index_video(path, on_progress)
            self._start_reading(_CACHE_BYTES)
            try:
                first = self._decoder.frame(0)
                codec = self._decoder.container.streams.video[0].codec_context
                self._container_rotates = "display_matrix" in codec.coded_side_data
            finally:
                self.close()
        self._size, self._rotation = (first.width, first.height), first.rotation
        self._set_decoding(Decoding())
        check_frame_shape(self.shape, path)
        self.note = _note(self._index)
        timed = np.flatnonzero(self._index.times > 0)
        self.fps = float(timed[-1] / self._index.times[timed[-1]]) if len(timed) else None

    def _start_reading(self, cache_bytes: float) -> None:
        self._decoder = VideoDecoder(self._index, cache_bytes)
        self._converter = VideoReformatter()
        self._lock = threading.Lock()

    def _set_decoding(self, decoding: Decoding, on_progress: OnProgress | None = None) -> None:
        self.decoding = decoding
        # OpenCV 4.10 heeds only the container's rotation, and only by right angles.
        is_heeded = self._container_rotates and self._rotation % 90 == 0
        self._turns = round(self._rotation / 90) if is_heeded or decoding.follow_colour_tags else 0
        width, height = self._size
        self.shape = (width, height) if self._turns % 2 else (height, width)

    def __len__(self) -> int:
        return len(self._index)

    def read(self, index: int) -> Frame:
        with self._lock, reading(self._index.path, av.FFmpegError):
            decoded = self._decoder.frame(index)
            colours = {} if self.decoding.follow_colour_tags else _ignore_tags(decoded)
            converted = self._converter.reformat(
                decoded, *self._size, "bgr24", interpolation="BICUBIC", **colours
            )
        return np.rot90(converted.to_ndarray(), self._turns).astype(np.uint8, order="C")

    def flipped(self, flip: Flip) -> Self:
        twin = super().flipped(flip)
        twin._start_reading(_TWIN_CACHE_BYTES)
        return twin

    def close(self) -> None:
        with self._lock:
            self._decoder.close()

    def timestamp_ms(self, index: int) -> float | None:
        seconds = float(self._index.times[index])
        return 1000 * seconds if seconds >= 0 else None


def _ignore_tags(decoded: Any) -> dict[str, Any]:
    """Prepare a frame, and give the options, for converting it as OpenCV 4.10 does.

    That is with the BT.601 matrix, and with the range that the pixel format implies.
    """
    decoded.chroma_location = _UNSPECIFIED
    is_full_range = decoded.format.name.startswith(("yuvj", "gray", "ya"))
    return {
        "src_colorspace": "ITU601",
        "dst_colorspace": "ITU601",
        "src_color_range": "JPEG" if is_full_range else "MPEG",
    }


def _note(index: VideoIndex) -> str:
    name, survey, sentences = index.path.name, index.survey, []
    if survey is not None and survey.is_resized.any():
        sentences.append(
            f"{name} changes its size at frame {survey.is_resized.argmax()}. Frames of another "
            "size are scaled to the first, and YORU's pixels differ there."
        )
    if survey is not None and survey.is_damaged.any():
        sentences.append(
            f"{name} is damaged near frame {survey.is_damaged.argmax()}. Only frames that decode "
            "are counted; YORU may see other pixels there, or stop reading."
        )
    timed = np.flatnonzero(index.times >= 0)
    if len(timed) and timed[-1] + 2 < len(index):
        sentences.append(
            f"The clock of {name} jumps after frame {timed[-1]}, as it does between joined clips, "
            "so later frames have no time."
        )
    return " ".join(sentences)
