"""Decode any frame of a video, with the pixels that it has when the video is read in order."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from napari_yoru_explain.sources.video_file import decode, open_video, stored_packets
from napari_yoru_explain.sources.video_index import VideoIndex
from napari_yoru_explain.sources.video_packets import key_of
from napari_yoru_explain.sources.video_syntax import Numbered

_CACHE_FRAMES = 300


class VideoDecoder:
    """A reading position in a video. It opens the file when it needs it, and is for one thread."""

    def __init__(self, index: VideoIndex, cache_bytes: float) -> None:
        self.index, self.cache_bytes = index, cache_bytes
        self.container: Any = None
        self.frames: Iterator[Numbered] = iter(())
        self.position = -1
        """The frame that comes next."""
        self.cache: OrderedDict[int, Any] = OrderedDict()
        """Frames that were decoded on the way, so that stepping back need not decode them again."""

    def close(self) -> None:
        self.frames, self.position = iter(()), -1
        self.cache.clear()
        self._close_file()

    def __del__(self) -> None:
        self._close_file()  # PyAV's objects refer to each other, and would wait for the collector

    def _close_file(self) -> None:
        if self.container is not None:
            self.container.close()
            self.container = None

    def frame(self, wanted: int) -> Any:
        index = self.index
        if wanted >= index.trusted_frames:
            raise index.refusal()
        if wanted in self.cache:
            return self.cache[wanted]
        # Not every keyframe is a place to start: the checksums of a survey tell which are.
        for start in index.starts(wanted):
            if not start <= self.position <= wanted:
                self.frames = self._frames_from(start)
            if (frame := self._read_on(wanted)) is not None:
                return frame
            if index.survey is None:
                break
        index.distrust(start)
        raise index.refusal()

    def _read_on(self, wanted: int) -> Any:
        """Give the wanted frame, or None if it does not come."""
        self.position = -1
        for number, frame in self.frames:
            if frame is not None:
                self._keep(number, frame)
            if number == wanted and frame is not None:
                self.position = wanted + 1
                return frame
            if number >= wanted:
                break
        return None

    def _keep(self, number: int, frame: Any) -> None:
        self.cache[number] = frame
        self.cache.move_to_end(number)
        room = self.cache_bytes / sum(plane.buffer_size for plane in frame.planes)
        while len(self.cache) > max(min(room, _CACHE_FRAMES), 1):
            self.cache.popitem(last=False)

    def _frames_from(self, start: int) -> Iterator[Numbered]:
        packets = self._packets_from(int(self.index.order[start]) if start else 0)
        return _numbered(self.index, decode(self.container, packets), start)

    def _packets_from(self, first: int) -> Iterator[Numbered]:
        """Seek, and go by where that really landed. Failing that, read from the beginning."""
        keyframes = self.index.packets.keyframes
        if self.container is None and first:
            self._open()
            # The first packet may tell the decoder what no later one repeats, such as a palette.
            opening = itertools.islice(stored_packets(self.container), 1)
            list(decode(self.container, enumerate(opening)))
        for earlier in (0, 1, 30, 300):
            if earlier >= first or not self._seek(first - earlier):
                break
            packets = stored_packets(self.container)
            landing = next((one for one in packets if key_of(one) in keyframes), None)
            if landing is not None and (number := keyframes[key_of(landing)]) <= first:
                numbered = enumerate(itertools.chain([landing], packets), number)
                return itertools.islice(numbered, first - number, None)
        self._open()
        return itertools.islice(enumerate(stored_packets(self.container)), first, None)

    def _open(self) -> None:
        self._close_file()
        self.container = open_video(self.index.path, "NONE" if self.index.is_damaged else "SLICE")

    def _seek(self, packet: int) -> bool:
        """Seek by time, or by place in a file whose times may be missing or may start again."""
        packets = self.index.packets
        time = np.fmin(packets.decoded[packet], packets.shown[packet])
        offset = packets.positions[packet] if packets.is_stream else time
        if np.isnan(offset):
            return False
        stream = self.container.streams.video[0]
        try:
            self.container.seek(
                int(offset), stream=stream, unsupported_byte_offset=packets.is_stream
            )
        except av.FFmpegError:
            return False
        return True


def _numbered(index: VideoIndex, frames: Iterator[Any], start: int) -> Iterator[Numbered]:
    """Number what is decoded from a keyframe on. A frame with the wrong pixels becomes None."""
    if index.survey is None:
        # In an open group of pictures, frames that need the group before come out first.
        frames = itertools.dropwhile(lambda frame: index.number_of(frame) < start, frames)
        for number, frame in enumerate(frames, start):
            if index.number_of(frame) != number:
                return
            if frame.is_corrupt:
                index.ask_for_survey()
            yield number, frame
    elif start == 0:
        yield from enumerate(frames)
    else:
        for frame in frames:
            if (number := index.number_of(frame)) >= 0:
                yield number, frame if index.has_pixels(number, frame) else None
