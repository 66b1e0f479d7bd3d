"""Frame i is the i-th frame that OpenCV reads in order, for any file and order of access."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from napari_yoru_explain import ExplainError, open_frames
from napari_yoru_explain.core.opencv import cv2

COUNT = 50


def picture(index, shape):
    y, x = np.indices(shape)
    rgb = np.dstack([(3 * x + 5 * index) % 256, (4 * y + index) % 256, (x + y) * 2 % 256])
    rgb[index % 30 : index % 30 + 9, index : index + 9] = 255
    return rgb.astype(np.uint8)


def write(path, codec="libx264", *, shape=(48, 64), pixels="yuv420p", times=None, box=None, **more):
    options = more.pop("options", {"x264-params": "keyint=12:bframes=3:b-adapt=0"})
    with av.open(str(path), "w", options=box or {}) as container:
        stream = container.add_stream(codec, 30, options if codec == "libx264" else {"g": "12"})
        (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt = shape, pixels
        stream.codec_context.time_base = Fraction(1, 30)
        for name, value in more.items():
            setattr(stream.codec_context, name, value)
        for index in range(COUNT):
            frame = av.VideoFrame.from_ndarray(picture(index, shape), "rgb24")
            frame.pts = times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def edit(path, tag, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(tag) + offset, *values)
    path.write_bytes(data)


def rotated(path):
    write(path)
    edit(path, b"tkhd", 44, ">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)


def trimmed(path):
    write(path, times=range(-7, COUNT))  # the muxer hides what comes before 0 with an edit list


def wrong_header(path):
    write(path, "mpeg4", codec_tag="DIVX")
    edit(path, b"strh", 28, "<3I", 1, 77, 0)
    edit(path, b"strh", 40, "<I", 999)


def crashed(path, codec="mpeg4", **more):
    write(path, codec, **more)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


VIDEOS = {
    "b-frames.mp4": write,
    "open-gop.mp4": lambda p: write(p, options={"x264-params": "keyint=10:open-gop=1:b-adapt=0"}),
    "variable-rate.mp4": lambda p: write(p, times=np.cumsum([1, 1, 9, 2, 30] * 10).tolist()),
    "variable-rate.mkv": lambda p: write(p, times=np.cumsum([1, 1, 9, 2, 30] * 10).tolist()),
    "trimmed.mp4": trimmed,
    "rotated.mp4": rotated,
    "wrong-header.avi": wrong_header,
    "divx.avi": lambda p: write(p, "mpeg4", codec_tag="DIVX"),
    "divx-b-frames.avi": lambda p: write(p, "mpeg4", codec_tag="DIVX", max_b_frames=2),
    "h264.avi": write,
    "mjpeg.avi": lambda p: write(p, "mjpeg", pixels="yuvj420p"),
    "grey.avi": lambda p: write(p, "ffv1", pixels="gray"),
    "odd.avi": lambda p: write(p, "mpeg4", shape=(47, 63)),
    "odd.mp4": lambda p: write(p, shape=(47, 63), pixels="yuv444p"),
    "bt709.mp4": lambda p: write(p, colorspace=1, color_primaries=1, color_trc=1),
    "full-range.mp4": lambda p: write(p, color_range=2, colorspace=1),
    "crashed.avi": crashed,
    "crashed-mjpeg.avi": lambda p: crashed(p, "mjpeg", pixels="yuvj420p"),
    "crashed.mp4": lambda p: crashed(p, "libx264", box={"movflags": "frag_keyframe+empty_moov"}),
}


@pytest.mark.parametrize("name", VIDEOS)
def test_frames_equal_those_that_opencv_reads_in_order(name, tmp_path, monkeypatch):
    VIDEOS[name](tmp_path / name)
    capture, wanted = cv2.VideoCapture(str(tmp_path / name)), []
    while (read := capture.read())[0]:
        wanted.append(read[1])
    monkeypatch.setattr("napari_yoru_explain.sources.video._CACHE_FRAMES", 2)
    frames = open_frames(tmp_path / name)
    assert len(frames) == len(wanted) > 20
    assert (len(frames) < COUNT) == name.startswith(("trimmed", "crashed"))
    assert frames.shape == wanted[0].shape[:2]
    shuffled = np.random.default_rng(0).permutation(len(frames))
    for index in [*shuffled, *reversed(range(len(frames))), *range(len(frames))]:
        np.testing.assert_array_equal(frames[index], wanted[index], f"frame {index}")


def test_flips_and_a_japanese_path(tmp_path):
    write(path := tmp_path / "ハエ.mp4")
    plain = open_frames(path)[3]
    np.testing.assert_array_equal(open_frames(path, v_flip=True)[3], cv2.flip(plain, 0))
    np.testing.assert_array_equal(open_frames(path, h_flip=True)[3], cv2.flip(plain, 1))


@pytest.mark.parametrize("content", [b"", b"no video", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    write(tmp_path / "other.mp4")
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(ExplainError, match=r"bad\.mp4"):
        open_frames(tmp_path / "bad.mp4")
