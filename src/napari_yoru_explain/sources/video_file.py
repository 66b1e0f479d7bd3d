"""Open a video file, and get its packets and decoded frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import av

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.sources.video_syntax import Numbered, without_first_leading

# A playlist named like a video would otherwise make FFmpeg open other files, or the network.
_CONTAINERS = (
    "asf,avi,cine,dhav,dv,flv,gif,h264,hevc,ivf,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,"
    "mpegvideo,mpjpeg,mxf,nut,obu,ogg,rm,ser,yuv4mpegpipe"
)

Threads = Literal["NONE", "SLICE", "AUTO"]
"""How a decoder shares its work. `AUTO` is the quickest, but delays every frame after a jump."""


def open_video(path: Path, threads: Threads = "SLICE") -> Any:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    container = av.open(path, container_options=options)
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise bad_data(f"{path} holds no video that can be decoded.")
    codec = container.streams.video[0].codec_context
    codec.thread_type = threads
    if codec.name == "hevc":  # YORU's FFmpeg counts the frames that lack a reference
        codec.options = {"flags": "+output_corrupt"}
    return container


def stored_packets(container: Any) -> Iterator[Any]:
    """Give the packets from the current position, up to the end or to where the file was cut."""
    with suppress(av.InvalidDataError):
        yield from (packet for packet in container.demux(video=0) if packet.size)


def decode(
    container: Any,
    packets: Iterable[Numbered],
    on_error: Callable[[], None] = lambda: None,
) -> Iterator[Any]:
    """Give the frames of numbered packets in the order shown, with the packet's number as `pts`."""
    codec = container.streams.video[0].codec_context
    codec.flush_buffers()

    def frames_of(packet: Any) -> list[Any]:
        try:
            return list(codec.decode(packet))
        except av.FFmpegError:
            on_error()
            return []

    for number, packet in without_first_leading(codec, packets):
        packet.pts = packet.dts = number
        yield from frames_of(packet)
    yield from frames_of(None)
