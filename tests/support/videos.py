"""Small videos with the properties that the files of real labs have."""

import struct
from fractions import Fraction
from functools import partial

import av
import numpy as np

COUNT = 40
_X264 = "keyint=12:bframes=3:b-adapt=0"
_OPTIONS = {
    "libx265": {"x265-params": "keyint=12:log-level=none:pools=none", "preset": "ultrafast"},
    "libvpx-vp9": {"g": "12", "cpu-used": "8"},
}
_EMPTY_MPEG4_FRAME = b"\0\0\1\xb6\x50\x4f"
_PACKED_DIVX = b"\0\0\1\xb2DivX503b1393p"


def picture(index, shape):
    """No sample comes near 0, where the MPEG-4 decoders of FFmpeg's versions round differently."""
    y, x = np.indices(shape)
    rgb = np.dstack([(3 * x + 5 * index) % 256, (4 * y + index) % 256, (x + y) * 2 % 256])
    rgb[index % 30 : index % 30 + 9, index : index + 9] = 255
    return (rgb // 2 + 64).astype(np.uint8)


def write(
    path,
    codec="libx264",
    *,
    shape=(48, 64),
    pixels="yuv420p",
    times=range(COUNT),
    rate=30,
    x264=_X264,
    container=None,
    muxer=None,
    change=None,
    **tags,
):
    """`change` may rewrite the list of the packets' bytes before they are stored."""
    options = {"x264-params": x264} if codec == "libx264" else _OPTIONS.get(codec, {"g": "12"})
    with av.open(path, "w", format=container, options=muxer or {}) as file:
        stream = file.add_stream(codec, rate, options)
        (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt = shape, pixels
        stream.cctx.time_base = 1 / Fraction(rate)
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        packets = []
        for index, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(picture(index, shape), "rgb24")
            frame.pts = time
            packets += stream.encode(frame)
        packets += stream.encode(None)
        contents = [bytes(packet) for packet in packets]
        for old, content in zip(packets, change(contents) if change else contents, strict=True):
            new = av.Packet(content)
            for name in ("stream", "time_base", "pts", "dts", "duration", "is_keyframe"):
                setattr(new, name, getattr(old, name))
            file.mux(new)
    return path


def edit(path, tag, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(tag) + offset, *values)
    path.write_bytes(data)


def rotated(path):
    write(path)
    edit(path, b"tkhd", 44, ">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)


def wrong_header(path):
    divx(path)
    edit(path, b"strh", 28, "<3I", 1, 77, 0)
    edit(path, b"strh", 40, "<I", 999)


def crashed(path, codec="mpeg4", **more):
    """Cut the file in the middle of a packet."""
    with av.open(write(path, codec, **more)) as file:
        end = [packet.pos + packet.size // 2 for packet in file.demux(video=0) if packet.size][30]
    path.write_bytes(path.read_bytes()[:end])


def joined(path, *clips):
    """Put streams end to end. Each clip is a dictionary of arguments for `write`."""
    path.write_bytes(b"".join(write(path, **clip).read_bytes() for clip in clips))
    return path


def begun_late(path, codec):
    """Drop the beginning of a transport stream, so that it starts between two keyframes."""
    with av.open(write(path, codec)) as file:
        start = [packet.pos for packet in file.demux(video=0)][5]
    path.write_bytes(path.read_bytes()[start:])


def _not_coded(packets):
    return [_EMPTY_MPEG4_FRAME if i in (15, 27) else data for i, data in enumerate(packets)]


def _packed(packets):
    """Put each B-frame into the packet before it, and leave an empty frame in its place."""
    packets[0] = packets[0].replace(b"\0\0\1\xb6", _PACKED_DIVX + b"\0\0\1\xb6")
    for index, data in enumerate(packets):
        if data[3] == 0xB6 and data[4] >> 6 == 2:
            packets[index - 1 : index + 1] = packets[index - 1] + data, _EMPTY_MPEG4_FRAME
    return packets


def _hidden(packets):
    """Clear the bit of two VP8 frames that says that they are shown."""
    return [bytes([d[0] & ~16]) + d[1:] if i in (15, 27) else d for i, d in enumerate(packets)]


divx = partial(write, codec="mpeg4", codec_tag="DIVX")
mjpeg = partial(write, codec="mjpeg", pixels="yuvj420p")
_UNEVEN = np.cumsum([1, 1, 9, 2, 30] * 8).tolist()
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}

# In these, the packets alone tell which frame is which.
PLAIN_VIDEOS = {
    "b-frames.mp4": write,
    "variable-rate.mp4": partial(write, times=_UNEVEN),
    "variable-rate.mkv": partial(write, times=_UNEVEN),
    "trimmed.mp4": partial(write, times=range(-7, COUNT - 7)),  # an edit list hides seven
    "rotated.mp4": rotated,
    "wrong-header.avi": wrong_header,
    "divx.avi": divx,
    "odd.avi": partial(divx, shape=(47, 63)),
    "mjpeg.avi": mjpeg,
    "grey.avi": partial(write, codec="ffv1", pixels="gray"),
    "odd.mp4": partial(write, shape=(47, 63), pixels="yuv444p"),
    "bt709.mp4": partial(write, colorspace=1, color_primaries=1, color_trc=1),
    "full-range.mp4": partial(write, color_range=2, colorspace=1),
    "ten-bit.mp4": partial(write, pixels="yuv420p10le", colorspace=9),
    "hevc.mp4": partial(write, codec="libx265", shape=(64, 64)),
    "camcorder.m2ts": write,
    "pi.h264": partial(write, x264="keyint=12:bframes=0"),
    "pi.mjpeg": mjpeg,
    "jpeg2000.mj2": partial(write, codec="jpeg2000", container="mov"),
    "tape.dv": partial(write, codec="dvvideo", shape=(576, 720), rate=25, times=range(3)),
}
AWKWARD_VIDEOS = {
    "open-gop.mp4": partial(write, x264="keyint=10:open-gop=1:b-adapt=0"),
    "intra-refresh.mp4": partial(write, x264="keyint=10:intra-refresh=1"),
    "interlaced.mts": partial(write, shape=(64, 64), x264="keyint=12:interlaced=1"),
    "h264.avi": write,
    "b-frames.h264": write,
    "divx-b-frames.avi": partial(divx, max_b_frames=2),
    "not-coded.avi": partial(divx, change=_not_coded),
    "packed.avi": partial(divx, max_b_frames=1, change=_packed),
    "hidden.webm": partial(write, codec="libvpx", change=_hidden),
    "full-range.webm": partial(write, codec="libvpx-vp9", color_range=2, colorspace=1),
    "broadcast.mxf": partial(write, codec="mpeg2video", rate=25, max_b_frames=2),
    "joined.mts": lambda path: joined(path, {}, {}),
    "begun-late.ts": partial(begun_late, codec="libx264"),
    "crashed.avi": crashed,
    "crashed-mjpeg.avi": partial(crashed, codec="mjpeg", pixels="yuvj420p"),
    "crashed.mp4": partial(crashed, codec="libx264", muxer=_FRAGMENTS),
}
VIDEOS = PLAIN_VIDEOS | AWKWARD_VIDEOS
