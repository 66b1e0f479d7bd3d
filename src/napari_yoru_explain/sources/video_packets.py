"""What a video's packets say of its frames and their times, without being decoded."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.sources.video_file import open_video, stored_packets
from napari_yoru_explain.sources.video_syntax import packet_check

PacketKey = tuple[int | None, int]

# In MPEG streams, a pause that is longer than both of these may be the start of another clip.
_LEAP_SECONDS = 1
_LEAP_FRAMES = 10


def key_of(packet: Any) -> PacketKey:
    return packet.pos, packet.size


@dataclass(frozen=True, eq=False)
class Packets:
    """The packets of a video's first picture stream, numbered as they are stored."""

    shown: Floats
    """When each is shown, in ticks. It is NaN where the file does not say."""
    decoded: Floats
    """When each is decoded, in ticks, or NaN."""
    positions: Floats
    """Where each starts in the file, or NaN."""
    is_key: NDArray[np.bool_]
    is_hidden: NDArray[np.bool_]
    """Whether the container says that its frame is not shown, as in a trimmed MP4."""
    keyframes: dict[PacketKey, int]
    """The keyframes' numbers, to tell where a seek has landed."""
    tick: float
    """The seconds in a tick. It is NaN for a raw stream, whose times FFmpeg makes up."""
    is_stream: bool
    """Whether the file has no table of contents, and may be several recordings end to end."""
    reorders: bool
    pixels: int
    """The size of a frame."""
    one_frame_each: bool
    """Whether each is known to hold one frame, and all frames to have one size."""

    def __len__(self) -> int:
        return len(self.shown)

    def frame_order(self) -> NDArray[np.int64] | None:
        """Give each frame's packet, or None if that takes decoding."""
        if not (self.one_frame_each and self.is_key[:1].any()):
            return None
        steps = np.diff(self.decoded)
        if self.is_stream and len(steps) and (steps > 1.5 * np.median(steps)).any():
            return None  # packets may have been lost, after which others give no frame
        order = np.argsort(self.shown, kind="stable")
        is_reordered = (np.diff(order) < 0).any()
        if self.reorders or is_reordered:
            is_timed = (np.diff(self.shown[order]) > 0).all() and self._clock_runs_on()
            if not (self.reorders and is_reordered and is_timed):
                return None
        elif np.isnan(self.shown).any():
            order = np.arange(len(self))
        return order[~self.is_hidden[order]]

    def times(self, order: NDArray[np.int64]) -> Floats:
        """Give the seconds since the first frame. They are NaN from where the clock jumps."""
        only_decoded = np.isnan(self.shown).any() and not np.isnan(self.decoded).any()
        times = (self.decoded if only_decoded else self.shown)[order] * self.tick
        known = np.flatnonzero(~np.isnan(times))
        if self._clock_runs_on():  # some files give reordered frames the times of their decoding
            times[known] = np.sort(times[known])
        lacks_shown = only_decoded or np.array_equal(self.shown, self.decoded)
        if self.reorders and lacks_shown and len(times) > 2:
            # A reordered frame is shown when the next is decoded, and XviD pauses after its first.
            times = np.append(times[1:], 2 * times[-1] - times[-2])
        steps = np.diff(times[known])
        jumps = steps < 0
        if self.is_stream and len(steps):
            jumps |= steps > max(_LEAP_SECONDS, _LEAP_FRAMES * float(np.median(steps)))
        if jumps.any():
            times[known[jumps.argmax() + 1] :] = np.nan
        return np.asarray(times - times[0])

    def _clock_runs_on(self) -> bool:
        return bool((np.diff(self.decoded[~np.isnan(self.decoded)]) >= 0).all())


def read_packets(path: Path) -> Packets:
    with open_video(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        check = packet_check(codec)
        rows, keys, size_headers = [], [], {b""}
        for number, packet in enumerate(stored_packets(container)):
            rows.append((packet.pts, packet.dts, packet.pos, packet.is_keyframe, packet.is_discard))
            if packet.is_keyframe and packet.pos is not None:
                keys.append((key_of(packet), number))
            if check is not None:
                header = check(packet)
                size_headers.add(header or b"")
                is_odd = packet.is_corrupt or (number and packet.has_sidedata("new_extradata"))
                if header is None or is_odd or len(size_headers) > 2:
                    check = None
        shown, decoded, positions, is_key, is_hidden = np.array(rows, float).reshape(-1, 5).T
        if container.format.name in ("avi", "asf"):  # they store no time of showing
            shown[:] = np.nan
        flags = av.format.Flags(container.format.flags)
        is_raw = av.format.Flags.no_timestamps in flags
        is_raw = is_raw or container.format.name in ("jpeg_pipe", "ser")
        uses = Counter(key for key, _ in keys)
        return Packets(
            shown=shown,
            decoded=decoded,
            positions=positions,
            is_key=is_key > 0,
            is_hidden=is_hidden > 0,
            keyframes={key: number for key, number in keys if uses[key] == 1},
            tick=np.nan if is_raw else float(stream.time_base or np.nan),
            is_stream=is_raw or av.format.Flags.ts_discont in flags,
            reorders=bool(codec.has_b_frames),
            pixels=codec.width * codec.height,
            one_frame_each=check is not None,
        )
