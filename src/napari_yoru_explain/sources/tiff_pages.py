"""The pages of a TIFF file, each of which OpenCV can be given as a file of its own."""

import io
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Shape

# tifffile reports a damaged file with whatever error its parsing runs into.
DAMAGED_TIFF = (
    tifffile.TiffFileError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    struct.error,
)
_OPENCV_MAX_BYTES = 2**31 - 1


class Page(NamedTuple):
    directory: int
    """Where in the file the page is described."""
    shape: Shape
    is_16_bit: bool
    plane: int | None = None
    """Its place in a stack that describes only its first page, as ImageJ's large ones do."""


def pages_of(file: Path) -> list[Page]:
    """List the pages, without thumbnails and the smaller levels of a pyramid."""
    with tifffile.TiffFile(file) as tiff:
        every: Any = tiff.pages
        pages = [_describe(page) for page in every if not (page.is_reduced and page.index)]
        if len(every) == 1 and (tiff.is_imagej or tiff.is_shaped or tiff.is_stk):
            first = every[0]
            stored = (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes
            count = min(tiff.series[0].size // first.size, stored)
            if count > 1 and first.is_contiguous:
                return [pages[0]._replace(plane=plane) for plane in range(count)]
    return pages


def _describe(page: Any) -> Page:
    height, width = int(page.imagelength), int(page.imagewidth)
    is_turned = page.tags.valueof("Orientation", 1) > 4
    shape = (width, height) if is_turned else (height, width)
    return Page(page.offset, shape, page.dtype == np.uint16)


def page_as_file(file: Path, page: Page) -> NDArray[np.uint8]:
    """Give the bytes of a TIFF that begins with this page. The other pages are not read."""
    if page.plane is not None or file.stat().st_size > _OPENCV_MAX_BYTES:
        return _copied_out(file, page)
    data = np.memmap(file, np.uint8, "c")  # what is changed here never reaches the file
    order = "<" if bytes(data[:2]) == b"II" else ">"
    is_big_tiff = 43 in data[2:4]
    layout, place = ("Q", 8) if is_big_tiff else ("I", 4)
    struct.pack_into(order + layout, data.data, place, page.directory)
    return data


def _copied_out(file: Path, page: Page) -> NDArray[np.uint8]:
    with tifffile.TiffFile(file) as tiff:
        tiff.filehandle.seek(page.directory)
        stored: Any = tifffile.TiffPage(tiff, 0)
        if page.plane:
            skipped = page.plane * stored.nbytes
            stored.dataoffsets = tuple(offset + skipped for offset in stored.dataoffsets)
        copy = io.BytesIO()
        tifffile.imwrite(
            copy,
            stored.asarray(),
            photometric=stored.photometric,
            planarconfig=stored.planarconfig if stored.samplesperpixel > 1 else None,
            colormap=stored.colormap,
            extratags=[("Orientation", "H", 1, stored.tags.valueof("Orientation", 1), True)],
        )
    return np.frombuffer(copy.getvalue(), np.uint8)
