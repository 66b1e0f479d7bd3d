"""An image, the pages of a TIFF, or a folder of them, as frames."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.sources.frames import Decoding, Frames, OnProgress
from napari_yoru_explain.sources.pictures import Picture, open_picture, pictures_in

__all__ = ["ImageFrames", "open_picture"]

_CAMERA_BITS = (8, 10, 12, 14, 16)
_PICTURES_SAMPLED = 5


class ImageFrames(Frames):
    kind = "images"

    def __init__(
        self,
        path: Path,
        files: Sequence[Path],
        split_of_file: Callable[[Path], str] = lambda file: "",
    ) -> None:
        if not files:
            raise bad_data(f"{path} holds no PNG, JPEG, BMP, TIFF or WebP image.")
        self.path, self.name, self._split_of_file = path, path.name, split_of_file
        self._folder = path if path.is_dir() else path.parent
        self.pictures = [picture for file in files for picture in pictures_in(file)]
        self.files = [picture.file for picture in self.pictures]
        """Each frame's file. A file with several pages is listed once for each."""
        shapes = [picture.shape for picture in self.pictures if picture.shape]
        heights, widths = zip(*(shapes or [shape_of(self.pictures[0].pixels())]), strict=True)
        self.shape = max(heights), max(widths)
        self._deep = [picture for picture in self.pictures if picture.is_16_bit]
        self._white: int | None = None
        """The 16-bit value that is scaled to 255."""
        self._label_note = ""
        self._write_note()

    def __len__(self) -> int:
        return len(self.pictures)

    def read(self, index: int) -> Frame:
        picture = self.pictures[index]
        if self._white is None or not picture.is_16_bit:
            return np.asarray(picture.pixels(), np.uint8)
        scaled = picture.pixels(keep_depth=True).clip(max=self._white) * (255 / self._white)
        return np.asarray(np.rint(scaled), np.uint8)

    def _set_decoding(self, decoding: Decoding, on_progress: OnProgress | None = None) -> None:
        """One scale serves all frames, so it takes a look at every 16-bit picture."""
        if decoding.scale_to_8_bit != self.decoding.scale_to_8_bit:
            self._white = self.conversion = None
            bits = _bits_used(self._deep, on_progress) if decoding.scale_to_8_bit else 16
            if bits < 16:
                self._white = 2**bits - 1
                self.conversion = f"16-bit pixels from 0 to {self._white} scaled to 0–255"
        self.decoding = decoding
        self._write_note()

    def note_labels(self, note: str) -> None:
        """Add to the note what was found on reading these frames' labels."""
        self._label_note = note
        self._write_note()

    @cached_property
    def _bits_in_sample(self) -> int:
        return _bits_used(self._deep[:: len(self._deep) // _PICTURES_SAMPLED + 1])

    def _write_note(self) -> None:
        sentences = []
        if self._white is not None:
            sentences.append(f"{self.name} is scaled to 8 bits, so its pixels are not YORU's.")
        elif not self.decoding.scale_to_8_bit and self._bits_in_sample < 16:
            sentences.append(
                f"{self.name} uses only about {self._bits_in_sample} of its 16 bits, so it is "
                "nearly black, as it is for YORU. Scale it to 8 bits to make it bright."
            )
        if animated := next((one.file for one in self.pictures if one.is_animated), None):
            sentences.append(f"{animated.name} is animated, and only its first picture is read.")
        self.note = " ".join([*sentences, self._label_note]).strip()

    def shape_of(self, index: int) -> Shape:
        return self.pictures[index].shape or self.shape

    def file_of(self, index: int) -> Path:
        return self.files[index]

    def name_of(self, index: int) -> str:
        file = self.files[index]
        is_inside = file.is_relative_to(self._folder)
        name = file.relative_to(self._folder) if is_inside else file
        return name.as_posix() + self._page_of(index)

    def stem_of(self, index: int) -> str:
        """A file's own stem means its first page, which is all that YORU reads."""
        is_first = self.pictures[index].page_number <= 1
        return self.files[index].stem + ("" if is_first else self._page_of(index))

    def _page_of(self, index: int) -> str:
        number = self.pictures[index].page_number
        return f" (page {number})" if number else ""

    def split_of(self, index: int) -> str:
        return self._split_of_file(self.files[index])


def _bits_used(pictures: Sequence[Picture], on_progress: OnProgress | None = None) -> int:
    """Give the smallest camera depth that holds these pictures, or 16 if none can be read."""
    peaks = []
    for done, picture in enumerate(pictures, 1):
        with suppress(ExplainError):  # a damaged picture is reported when its frame is read
            peaks.append(int(picture.pixels(keep_depth=True).max()))
        if on_progress:
            on_progress(done / len(pictures))
    return next((bits for bits in _CAMERA_BITS if peaks and max(peaks) < 2**bits), 16)
