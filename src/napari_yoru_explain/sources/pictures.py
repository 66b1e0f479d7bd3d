"""One picture in an image file: what its header says, and its pixels as OpenCV reads them."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.core.frames import check_frame_shape
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.private_names import unpatched_image_open
from napari_yoru_explain.sources.tiff_pages import DAMAGED_TIFF, Page, page_as_file, pages_of

_ORIENTATION = 0x0112
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


class Picture(NamedTuple):
    file: Path
    shape: Shape | None
    """It is None for a damaged file, which is reported when its pixels are read."""
    is_16_bit: bool = False
    is_animated: bool = False
    page_number: int = 0
    """Its page, from 1, in a file that has several. Otherwise it is 0."""
    page: Page | None = None

    def pixels(self, *, keep_depth: bool = False) -> NDArray[Any]:
        """Read B,G,R as `cv2.imread` does, which YORU uses, but from any path."""
        flags = cv2.IMREAD_COLOR | (cv2.IMREAD_ANYDEPTH if keep_depth else 0)
        with reading(self.file, cv2.error, *DAMAGED_TIFF):
            data = page_as_file(self.file, self.page) if self.page else _file_bytes(self.file)
            pixels = cv2.imdecode(data, flags) if data.size else None
        if pixels is None:
            raise bad_data(f"{self.file} cannot be read: it is damaged or is no image.")
        return pixels


def _file_bytes(file: Path) -> NDArray[np.uint8]:
    data = file.read_bytes()
    if data.startswith(_JPEG_START):  # OpenCV supplies a missing end for a file, but not for bytes
        data += _JPEG_END
    return np.frombuffer(data, np.uint8)


def open_picture(file: Path) -> Image.Image:
    return unpatched_image_open(Image.open)(file)  # type: ignore[no-any-return]


def pictures_in(file: Path) -> list[Picture]:
    """List a file's pictures from its header: the pages of a TIFF, and otherwise one."""
    pictures = _tiff_pictures(file) or [_single_picture(file)]
    for shape in {picture.shape for picture in pictures if picture.shape}:
        check_frame_shape(shape, file)
    return pictures


def _tiff_pictures(file: Path) -> list[Picture]:
    pages = []
    if file.suffix.lower() in (".tif", ".tiff"):
        with suppress(OSError, *DAMAGED_TIFF):
            pages = pages_of(file)
    if len(pages) == 1:
        return [Picture(file, pages[0].shape, pages[0].is_16_bit)]
    return [
        Picture(file, page.shape, page.is_16_bit, page_number=number, page=page)
        for number, page in enumerate(pages, 1)
    ]


def _single_picture(file: Path) -> Picture:
    try:
        with open_picture(file) as image:
            width, height = image.size
            # Without EXIF in its header a PNG would be decoded in search of some.
            turned = "exif" in image.info and image.getexif().get(_ORIENTATION, 1) > 4
            is_16_bit = image.format == "PNG" and ";16" in str(getattr(image, "tile", ""))
            is_animated = image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False)
    except Image.DecompressionBombError as error:
        raise bad_data(f"{file} is too large to be a frame: {error}") from error
    except (OSError, ValueError):
        return Picture(file, None)
    return Picture(file, (width, height) if turned else (height, width), is_16_bit, is_animated)
