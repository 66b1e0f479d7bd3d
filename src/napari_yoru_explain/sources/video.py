"""A video as frames, where frame i is the i-th that decodes, in whatever order they are read."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from napari_yoru_explain.core.errors import ExplainError, bad_data, reading
from napari_yoru_explain.core.frames import Flip, Frame, check_frame_shape, shape_of
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.video_index import (
    VideoIndex,
    decode,
    index_video,
    key_of,
    open_video,
    stored_packets,
)

# Frames decoded on the way are kept, so that stepping backwards does not decode them again.
_CACHE_BYTES = 100e6
_TWIN_CACHE_BYTES = 20e6
_CACHE_FRAMES = 300


class VideoFrames(Frames):
    kind = "video"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        with reading(path, av.FFmpegError):
            self._index = index_video(path)
        self._decoder = _Decoder(path, self._index, _CACHE_BYTES)
        self.shape = shape_of(self.read(0))
        check_frame_shape(self.shape, path)
        self._drop_cut_off_frames()
        seconds = self._index.times[-1]
        self.fps = float((len(self) - 1) / seconds) if seconds > 0 else None

    def _drop_cut_off_frames(self) -> None:
        """A recording that crashed ends in a partial packet, which may not decode."""
        if self._index.cut_off:
            try:
                self.read(last := int(self._index.packets.argmax()))
            except ExplainError:
                self._index = self._index.without(last)
                self.rest()

    def __len__(self) -> int:
        return len(self._index.packets)

    def read(self, index: int) -> Frame:
        decoder = self._decoder
        with decoder.lock, reading(decoder.path, av.FFmpegError):
            decoded = decoder.frame(index)
            converted = decoder.converter.reformat(decoded, format="bgr24", interpolation="BICUBIC")
        upright = np.rot90(converted.to_ndarray(), round(decoded.rotation / 90))
        return upright.astype(np.uint8, order="C")

    def flipped(self, flip: Flip) -> Self:
        twin = super().flipped(flip)
        twin._decoder = _Decoder(self._decoder.path, self._index, _TWIN_CACHE_BYTES)
        return twin

    def rest(self) -> None:
        self._decoder = _Decoder(self._decoder.path, self._index, self._decoder.cache_bytes)

    def timestamp_ms(self, index: int) -> float | None:
        seconds = float(self._index.times[index])
        return 1000 * seconds if seconds >= 0 else None


class _Decoder:
    def __init__(self, path: Path, index: VideoIndex, cache_bytes: float) -> None:
        self.path, self.index, self.cache_bytes = path, index, cache_bytes
        self.lock = threading.Lock()
        self.converter = av.video.reformatter.VideoReformatter()
        self.container: Any = None
        self.frames: Iterator[tuple[int, Any]] = iter(())
        self.position = -1
        """The frame that comes next."""
        self.cache: OrderedDict[int, Any] = OrderedDict()

    def frame(self, wanted: int) -> Any:
        if wanted in self.cache:
            return self.cache[wanted]
        keyframes = self.index.keyframes
        start = int(keyframes[np.searchsorted(keyframes, wanted, "right") - 1])
        if not start <= self.position <= wanted:
            self.frames = self._from(start)
        self.position = -1
        for number, frame in self.frames:
            self.cache[number] = frame
            self.cache.move_to_end(number)
            room = self.cache_bytes / sum(plane.buffer_size for plane in frame.planes)
            while len(self.cache) > max(min(room, _CACHE_FRAMES), 1):
                self.cache.popitem(last=False)
            if number == wanted:
                self.position = wanted + 1
                return frame
        raise bad_data(f"{self.path} is damaged: frame {wanted} cannot be found in it.")

    def _from(self, start: int) -> Iterator[tuple[int, Any]]:
        """Numbered frames from a keyframe on. They end at one that the index does not expect."""
        expected = self.index.packets
        packets = self._packets_from(int(expected[start]) if start else 0)
        # In an open group of pictures, frames that need the group before come out first.
        frames = itertools.dropwhile(
            lambda f: f.pts != expected[start], decode(self.container, packets)
        )
        for number, frame in zip(range(start, len(expected)), frames, strict=False):
            if frame.pts != expected[number]:
                return
            yield number, frame

    def _packets_from(self, first: int) -> Iterator[tuple[int, Any]]:
        """Seek, and go by where that really landed. Failing that, read from the beginning."""
        self.container = self.container or open_video(self.path)
        for earlier in (0, 1, 30, 300):
            time = self.index.seek_times[first - earlier] if earlier < first else np.nan
            if np.isnan(time):
                break
            try:
                self.container.seek(int(time), stream=self.container.streams.video[0])
            except av.FFmpegError:
                break
            packets = stored_packets(self.container)
            landing = next((p for p in packets if key_of(p) in self.index.numbers), None)
            if landing is not None and (number := self.index.numbers[key_of(landing)]) <= first:
                numbered = enumerate(itertools.chain([landing], packets), number)
                return itertools.islice(numbered, first - number, None)
        self.container.close()
        self.container = open_video(self.path)
        return itertools.islice(enumerate(stored_packets(self.container)), first, None)
