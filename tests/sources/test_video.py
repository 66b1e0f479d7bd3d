"""Frame i is the i-th frame that YORU's OpenCV reads in order, for any file and order of access."""

import os
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import yaml

import napari_yoru_explain
from napari_yoru_explain import ExplainError, open_frames
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.sources import video_decoder, video_index
from napari_yoru_explain.sources.frames import Decoding
from napari_yoru_explain.sources.kinds import VIDEO_SUFFIXES
from napari_yoru_explain.viewer.io.reader import get_reader
from tests.support.videos import COUNT, PLAIN_VIDEOS, VIDEOS, divx, edit, joined, write
from tests.support.yoru_opencv import frames_for_yoru, needs_yoru_opencv


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name, make in VIDEOS.items():
        make(folder / name)
    return folder


@pytest.fixture(scope="module")
def for_yoru(folder):
    return frames_for_yoru([folder / name for name in VIDEOS])


@pytest.fixture
def as_if_long(monkeypatch):
    """Short videos are otherwise always decoded in order, and fit into the cache of frames."""
    monkeypatch.setattr(video_index, "_SHORT_VIDEO_PIXELS", 0)
    monkeypatch.setattr(video_decoder, "_CACHE_FRAMES", 2)


@needs_yoru_opencv
@pytest.mark.parametrize("name", VIDEOS)
def test_frames_equal_those_of_yorus_opencv(name, folder, for_yoru):
    frames, wanted = open_frames(folder / name), for_yoru[name]
    assert (len(frames), *frames.shape) == wanted.shape[:3]
    whole = len(frames) - name.startswith("crashed-mjpeg")  # each FFmpeg fills the rest its own way
    np.testing.assert_array_equal(frames[:whole], wanted[:whole])


def decoded_in_order(path):
    """Decode with nothing but PyAV, which follows the colour tags."""
    frames = []
    with av.open(path) as file:
        for packet in file.demux(video=0):
            try:
                frames += packet.decode()
            except av.InvalidDataError:
                continue
    pictures = (frame.to_ndarray(format="bgr24", interpolation="BICUBIC") for frame in frames)
    return [np.rot90(picture, frames[0].rotation // 90) for picture in pictures]


@pytest.mark.parametrize("name", VIDEOS)
def test_a_jump_gives_the_frame_that_reading_in_order_gives(name, folder, as_if_long):
    wanted, progress = decoded_in_order(folder / name), []
    frames = open_frames(folder / name, follow_colour_tags=True, on_progress=progress.append)
    held_back = 2 if name == "crashed.mp4" else 0  # YORU stops at the packet that is cut short
    assert len(frames) == len(wanted) - held_back
    assert ("damaged near" in frames.note) == name.startswith("crashed")
    assert bool(progress) == (name not in PLAIN_VIDEOS)
    assert get_reader(folder / name) is not None
    shuffled = np.random.default_rng(0).permutation(len(frames))
    for index in [*shuffled, *range(len(frames))]:
        np.testing.assert_array_equal(frames[index], wanted[index], f"frame {index}")


@pytest.mark.parametrize(
    ("name", "count"), [("not-coded.avi", 38), ("hidden.webm", 38), ("trimmed.mp4", 33)]
)
def test_a_packet_that_shows_nothing_is_no_frame(name, count, folder, as_if_long):
    assert len(open_frames(folder / name)) == count


@pytest.mark.parametrize("tags", [{}, {"colorspace": 1}, {"colorspace": 9, "color_range": 2}])
def test_colours_are_bt601_of_limited_range_whatever_the_tags(tmp_path, tags):
    path = write(tmp_path / "a.mkv", "ffv1", pixels="yuv444p", times=[0], **tags)
    with av.open(path) as file:
        y, u, v = next(file.decode()).to_ndarray().astype(float)
    y, u, v = (y - 16) * 255 / 219, (u - 128) * 255 / 224, (v - 128) * 255 / 224
    wanted = np.dstack([y + 1.772 * u, y - 0.344136 * u - 0.714136 * v, y + 1.402 * v])
    frames = open_frames(path)
    assert abs(frames[0] - wanted).max() <= 0.51
    following = frames.decoded_as(Decoding(follow_colour_tags=True))
    assert (abs(following[0] - wanted).max() > 4) == bool(tags)
    assert frames.decoded_as(Decoding()) is frames


def test_decoding_in_order_reports_progress_and_is_remembered(tmp_path, as_if_long, own_cache):
    def progress_of_opening():
        progress = []
        assert len(open_frames(path, on_progress=progress.append)) == COUNT - 2
        return progress

    VIDEOS["hidden.webm"](path := tmp_path / "a.webm")
    progress = progress_of_opening()
    assert (progress[0], progress[-1], sorted(progress)) == (0, 1, progress)
    assert not progress_of_opening()
    os.utime(path, (1, 1))
    assert progress_of_opening()
    for kept in own_cache.rglob("*.npz"):
        kept.write_bytes(kept.read_bytes()[:99])
    assert progress_of_opening()


def test_a_count_that_proves_wrong_is_refused_and_then_corrected(tmp_path, as_if_long):
    def spoil(packets):  # no check of the packets sees that this one is cut short
        packets[20] = packets[20][:50]
        return packets

    frames = open_frames(write(tmp_path / "a.avi", "utvideo", change=spoil))
    for index in (20, 30):
        with pytest.raises(ExplainError, match="from 20 on cannot be numbered: open it again"):
            frames[index]
    again = open_frames(tmp_path / "a.avi")
    assert (len(again), "damaged near frame 19" in again.note) == (COUNT - 1, True)
    np.testing.assert_array_equal(again[19], frames[19])


@pytest.mark.parametrize(
    ("name", "clip"),
    [("a.h264", {"x264": "bframes=0"}), ("a.mjpeg", {"codec": "mjpeg", "pixels": "yuvj420p"})],
)
def test_the_first_size_is_kept(tmp_path, as_if_long, name, clip):
    frames = open_frames(joined(tmp_path / name, clip, clip | {"shape": (96, 128)}))
    assert {frame.shape for frame in frames} == {(48, 64, 3)}
    assert f"size at frame {COUNT}" in frames.note
    assert "YORU's pixels differ" in frames.note


def times_of(frames):
    return [frames.timestamp_ms(index) for index in range(len(frames))]


@pytest.mark.parametrize("name", ["b-frames.mp4", "camcorder.m2ts", "h264.avi", "packed.avi"])
def test_times_are_those_of_showing(name, folder):
    frames = open_frames(folder / name)
    assert times_of(frames) == pytest.approx(np.arange(len(frames)) * 1000 / 30)
    assert (frames.fps, frames.note) == (pytest.approx(30), "")


@pytest.mark.parametrize("name", ["pi.h264", "b-frames.h264", "pi.mjpeg"])
def test_a_raw_stream_has_no_times(name, folder):
    frames = open_frames(folder / name)
    assert (set(times_of(frames)), frames.fps) == ({None}, None)


@pytest.mark.parametrize("start", [0, 9000])
def test_times_end_where_another_clip_begins(tmp_path, start):
    frames = open_frames(joined(tmp_path / "a.mts", {}, {"times": range(start, start + 10)}))
    assert times_of(frames) == pytest.approx([*np.arange(COUNT) * 1000 / 30, *[None] * 10])
    assert frames.fps == pytest.approx(30)
    assert f"jumps after frame {COUNT - 1}" in frames.note


def is_open(path):
    if sys.platform == "win32":
        try:
            path.replace(path.with_name("moved")).replace(path)
        except PermissionError:
            return True
        return False
    descriptors = Path("/dev/fd").iterdir()
    return any(one.exists() and os.path.samestat(one.stat(), path.stat()) for one in descriptors)


def test_closing_releases_the_file_until_the_next_read(tmp_path):
    frames = open_frames(path := divx(tmp_path / "a.avi"))
    assert not is_open(path)
    first = frames[20]
    assert is_open(path)
    frames.close()
    assert not is_open(path)
    np.testing.assert_array_equal(frames[20], first)
    del frames
    assert not is_open(path)


def test_flips_a_japanese_path_and_a_title_in_its_code_page(tmp_path):
    edit(divx(path := tmp_path / "ハエ.avi"), b"Lavf", 0, "4s", "交尾".encode("cp932"))
    plain = open_frames(path)[3]
    np.testing.assert_array_equal(open_frames(path, v_flip=True)[3], cv2.flip(plain, 0))
    np.testing.assert_array_equal(open_frames(path, h_flip=True)[3], cv2.flip(plain, 1))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"no video",
        b"ffconcat version 1.0\nfile other.ts\n",
        b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["bad.mp4", "bad.ts", "bad.h264"])
def test_a_file_that_is_no_video_is_named(tmp_path, content, name):
    write(tmp_path / "other.ts", times=range(2))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ExplainError, match=name):
        open_frames(tmp_path / name)


def test_napari_offers_every_video_but_no_typescript(tmp_path):
    manifest = Path(napari_yoru_explain.__file__).with_name("napari.yaml").read_text("utf-8")
    patterns = yaml.safe_load(manifest)["contributions"]["readers"][0]["filename_patterns"]
    assert {f"*{suffix}" for suffix in VIDEO_SUFFIXES} <= set(patterns)
    (tmp_path / "main.ts").write_text("export const a = 1;\n")
    assert get_reader(tmp_path / "main.ts") is None
