"""Which packet of a video holds which frame.

Headers miscount frames and timestamps mislead, so packets are numbered as they are stored, and a
decoded frame is known by the number of its packet.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import bad_data

# A playlist named like a video would otherwise make FFmpeg open other files, or the network.
_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,flv,h264,hevc,m4v,mjpeg"

PacketKey = tuple[int | None, int]


def open_video(path: Path) -> Any:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    container = av.open(path, container_options=options)
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise bad_data(f"{path} holds no video that can be decoded.")
    # Threads by frame would delay every frame after a seek, and swallow errors.
    container.streams.video[0].codec_context.thread_type = "SLICE"
    return container


def stored_packets(container: Any) -> Iterator[Any]:
    """Packets from the current position, up to the end or to where the file was cut off."""
    try:
        yield from (packet for packet in container.demux(video=0) if packet.size)
    except av.InvalidDataError:
        return


def key_of(packet: Any) -> PacketKey:
    return packet.pos, packet.size


def decode(container: Any, packets: Iterable[tuple[int, Any]]) -> Iterator[Any]:
    """Frames in the order shown, each with the number of its packet as `pts`."""
    codec = container.streams.video[0].codec_context
    codec.flush_buffers()
    for number, packet in packets:
        packet.pts = packet.dts = number
        try:
            yield from codec.decode(packet)
        except av.FFmpegError:
            continue
    yield from codec.decode(None)


@dataclass(frozen=True, eq=False)
class VideoIndex:
    packets: NDArray[np.int64]
    """For each frame, the number of its packet."""
    times: NDArray[np.float64]
    """For each frame, seconds after the first."""
    keyframes: NDArray[np.int64]
    """The frames that decoding can start from. The first is always one."""
    seek_times: NDArray[np.float64]
    """For each packet, its decoding time in the stream's units, or NaN."""
    numbers: dict[PacketKey, int]
    """The keyframes' packets, to tell where a seek has landed."""
    cut_off: bool
    """Whether the last packet is incomplete."""

    def without(self, frame: int) -> "VideoIndex":
        keyframes = self.keyframes[self.keyframes != frame]
        return replace(
            self,
            packets=np.delete(self.packets, frame),
            times=np.delete(self.times, frame),
            keyframes=keyframes - (keyframes > frame),
        )


def index_video(path: Path) -> VideoIndex:
    with open_video(path) as container:
        stream = container.streams.video[0]
        rows, numbers = [], {}
        for number, p in enumerate(stored_packets(container)):
            rows.append((p.pts, p.dts, p.is_keyframe, p.is_discard, p.is_corrupt))
            if p.is_keyframe:
                numbers[key_of(p)] = number
        pts, dts, key, discard, corrupt = np.array(rows, float).reshape(-1, 5).T
        tick, rate = float(stream.time_base or 0), float(stream.average_rate or 0)
        reorders = stream.codec_context.has_b_frames
        # AVI and ASF store no time of showing; FFmpeg makes one up.
        timed = container.format.name not in ("avi", "asf") and np.isfinite(pts).all()
        timed = timed and len(np.unique(pts)) == len(pts)
        interlaced = stream.codec_context.field_order > 1  # a packet may be half a frame

    order = np.argsort(pts, kind="stable") if timed and reorders else np.arange(len(pts))
    order = order[discard[order] == 0]
    with open_video(path) as container:
        decoded = (frame.pts for frame in decode(container, enumerate(stored_packets(container))))
        first = next(decoded, None)
        if first is None:
            raise bad_data(f"{path} holds no frame that can be decoded.")
        if (reorders and not timed) or interlaced or corrupt[:-1].any() or first not in order:
            order = np.array([first, *decoded])
        else:
            order = order[np.flatnonzero(order == first)[0] :]
    times = pts[order] * tick if timed else np.sort(dts[order]) * tick
    if not np.isfinite(times).all():
        times = np.arange(len(order)) / (rate or np.nan)
    # What a damaged keyframe lacks is filled in from the frame before it.
    keyframes = np.union1d([0], np.flatnonzero(key[order] > corrupt[order]))
    return VideoIndex(
        order, times - times[0], keyframes, np.fmin(dts, pts), numbers, bool(corrupt[-1])
    )
