"""Images have the pixels that YORU's OpenCV gives them, and a TIFF has all of its pages."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_yoru_explain import ExplainError, open_frames, read_detections
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.sources import tiff_pages
from napari_yoru_explain.sources.frames import Decoding
from napari_yoru_explain.sources.yoru_csv import write_detections
from tests.support.yoru_opencv import frames_for_yoru, needs_yoru_opencv

STACK = np.random.default_rng(0).integers(0, 256, (5, 40, 60, 3), np.uint8)
GREY = STACK[..., 0]


def by_pillow(path, **options):
    first, *rest = map(Image.fromarray, STACK)
    first.save(path, **({"save_all": True, "append_images": rest} | options))


def with_thumbnails(path):
    with tifffile.TiffWriter(path) as file:
        for page in STACK:
            file.write(page, metadata=None)
            file.write(page[::4, ::4], subfiletype=1, metadata=None)


STACKS = {
    "plain": (lambda path: tifffile.imwrite(path, STACK), STACK),
    "big-endian BigTIFF": (
        lambda p: tifffile.imwrite(p, STACK, bigtiff=True, byteorder=">"),
        STACK,
    ),
    "LZW": (lambda path: by_pillow(path, compression="tiff_lzw"), STACK),
    "thumbnails": (with_thumbnails, STACK),
    "ImageJ's large stacks": (
        lambda path: tifffile.imwrite(path, GREY, imagej=True, truncate=True),
        np.stack([GREY] * 3, -1),
    ),
}


@pytest.mark.parametrize("kind", STACKS)
def test_every_page_is_a_frame(tmp_path, kind):
    make, wanted = STACKS[kind]
    make(path := tmp_path / "a.tif")
    before = path.read_bytes()
    np.testing.assert_array_equal(open_frames(path)[::-1], wanted[::-1, ..., ::-1])
    assert path.read_bytes() == before


def test_a_stack_that_is_too_large_for_opencv(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_pages, "_OPENCV_MAX_BYTES", 0)
    tifffile.imwrite(tmp_path / "a.tif", STACK, compression="zlib")
    np.testing.assert_array_equal(open_frames(tmp_path / "a.tif")[:], STACK[..., ::-1])


def test_pages_have_names_that_survive_a_table(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:2])
    Image.fromarray(STACK[0]).save(tmp_path / "b.png")
    frames = open_frames(tmp_path)
    names = [frames.name_of(index) for index in range(len(frames))]
    assert names == ["a.tif (page 1)", "a.tif (page 2)", "b.png"]
    found = [(index, Detection(Box(1, 2, 3, 4), 0.5, 0, "a")) for index in range(3)]
    write_detections(tmp_path / "found.csv", found, frames)
    assert read_detections(tmp_path / "found.csv", frames).frames.tolist() == [0, 1, 2]


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("channels", [0, slice(None)], ids=["grey", "colour"])
def test_twelve_bits_are_dark_as_for_yoru_unless_scaled(tmp_path, suffix, channels):
    bright = STACK[0].astype(np.uint16) * 16 + 15
    for name, pixels in (("a", bright // 8), ("b", bright)):
        cv2.imwrite(str(tmp_path / f"{name}{suffix}"), pixels[..., channels])
    frames = open_frames(tmp_path)
    assert frames[1].max() <= 16
    assert "12 of its 16 bits, so it is nearly black" in frames.note
    scaled = open_frames(tmp_path, scale_to_8_bit=True)
    for frame, pixels in zip(scaled, (bright // 8, bright), strict=True):  # one scale for all
        wanted = np.rint(pixels[..., channels] / 4095 * 255)
        np.testing.assert_array_equal(frame[..., channels], wanted)
    assert ("4095" in scaled.conversion, "not YORU's" in scaled.note) == (True, True)
    back = scaled.decoded_as(Decoding())
    assert (back.note, back.conversion, back[1].max()) == (frames.note, None, frames[1].max())


@pytest.mark.parametrize("pixels", [GREY[0] // 16, GREY[0].astype(np.uint16) * 257])
def test_scaling_leaves_8_and_full_16_bits_alone(tmp_path, pixels):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels)
    plain, scaled = open_frames(path), open_frames(path, scale_to_8_bit=True)
    np.testing.assert_array_equal(plain[0], scaled[0])
    assert (plain.note, scaled.note, scaled.conversion) == ("", "", None)


def without_end(path):
    Image.fromarray(STACK[0]).save(path)
    path.write_bytes(path.read_bytes()[:-2])


def test_a_jpeg_without_its_end_marker(tmp_path):
    Image.fromarray(STACK[0]).save(tmp_path / "a.jpg")
    without_end(tmp_path / "b.jpg")
    np.testing.assert_array_equal(*open_frames(tmp_path))


def test_an_animation_says_that_it_is_read_as_one_picture(tmp_path):
    by_pillow(tmp_path / "a.png")
    assert "only its first picture" in open_frames(tmp_path / "a.png").note


def test_a_stack_that_was_cut_short_is_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(ExplainError, match=r"a\.tif cannot be read"):
        open_frames(path)[:]


@needs_yoru_opencv
def test_pixels_equal_those_of_yorus_opencv(tmp_path):
    deep, turned = STACK.astype(np.uint16) * 251, Image.Exif()
    turned[0x0112] = 6
    without_end(tmp_path / "without-end.jpg")
    by_pillow(tmp_path / "jpeg.tif", compression="jpeg")
    tifffile.imwrite(tmp_path / "deep-colour.tif", deep)
    tifffile.imwrite(tmp_path / "deep-grey.tif", deep[..., 0])
    tifffile.imwrite(tmp_path / "inverted.tif", GREY, photometric="miniswhite")
    cv2.imwrite(str(tmp_path / "deep.png"), deep[0])
    Image.fromarray(STACK[0]).save(tmp_path / "turned.jpg", exif=turned)
    Image.fromarray(STACK[0]).save(tmp_path / "a.webp")
    for name, wanted in frames_for_yoru(list(tmp_path.iterdir())).items():
        frames = open_frames(tmp_path / name)
        assert frames.shape == wanted.shape[1:3], name
        np.testing.assert_array_equal(frames[:], wanted, name)
