"""An image, or a folder of them, as frames."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.core.frames import Frame, check_frame_shape, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.kinds import is_image

_ORIENTATION = 0x0112


def natural_order(name: str) -> list[str | int]:
    """Sorts fly_2 before fly_10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def images_in(folder: Path) -> list[Path]:
    with reading(folder):
        names = [entry.name for entry in os.scandir(folder) if is_image(entry.name)]
    return [folder / name for name in sorted(names, key=lambda name: (natural_order(name), name))]


class ImageFrames(Frames):
    kind = "images"

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        if not files:
            raise bad_data(f"{path} holds no PNG, JPEG, BMP, TIFF or WebP image.")
        self.path, self.name, self.files = path, path.name, files
        self.shapes = [_header_shape(file) for file in files]
        if not any(self.shapes):
            self.shapes[0] = shape_of(self.read(0))
        heights, widths = zip(*filter(None, self.shapes), strict=True)
        self.shape = max(heights), max(widths)

    def __len__(self) -> int:
        return len(self.files)

    def read(self, index: int) -> Frame:
        """As `cv2.imread`, which YORU uses, but for any path."""
        file = self.files[index]
        with reading(file, cv2.error):
            data = np.fromfile(file, np.uint8)
            frame = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
        if frame is None:
            raise bad_data(f"{file} cannot be read: it is damaged or is no image.")
        return np.asarray(frame, np.uint8)

    def shape_of(self, index: int) -> Shape:
        return self.shapes[index] or self.shape

    def file_of(self, index: int) -> Path:
        return self.files[index]


def open_picture(file: Path) -> Image.Image:
    """By Pillow's own function. ultralytics swaps it for one that may install a package."""
    patches = sys.modules.get("ultralytics.utils.patches")
    return getattr(patches, "_image_open", Image.open)(file)


def _header_shape(file: Path) -> Shape | None:
    """None for a damaged file, which is reported when its frame is read."""
    try:
        with open_picture(file) as image:
            width, height = image.size
            # Without EXIF in its header a PNG would be decoded in search of some.
            turned = "exif" in image.info and image.getexif().get(_ORIENTATION, 1) > 4
    except Image.DecompressionBombError as error:
        raise bad_data(f"{file} is too large to be a frame: {error}") from error
    except (OSError, ValueError):
        return None
    check_frame_shape((height, width), file)
    return (width, height) if turned else (height, width)
