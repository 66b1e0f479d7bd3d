"""A sequence of frames that are read when they are asked for."""

import copy
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, SupportsIndex, overload

import numpy as np

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Flip, Frame
from napari_yoru_explain.core.settings import SourceOptions

MAX_ABSENT_FRAMES = 10_000_000

OnProgress = Callable[[float], object]
"""Is told the share of a long job that is done, from 0 to 1. It may raise to stop the job."""


@dataclass(frozen=True)
class Decoding:
    """How a file's samples become 8-bit B,G,R. The defaults give the pixels that YORU sees."""

    follow_colour_tags: bool = False
    """Convert a video as its tags say, as OpenCV 5 does. YORU's OpenCV 4.10 ignores them."""
    scale_to_8_bit: bool = False
    """Scale 16-bit images by the bits that they use. YORU keeps their upper 8 bits."""


class Frames(Sequence[Frame]):
    """B,G,R frames, counted from 0 in decoding order and flipped as `flip` says."""

    kind: str
    """`video`, `images`, `layer` or `absent`."""
    name: str
    path: Path | None = None
    shape: Shape
    """The size that holds any of the frames."""
    fps: float | None = None
    flip = Flip()
    conversion: str | None = None
    """How pixels that were not 8-bit were made so."""
    decoding = Decoding()
    note = ""
    """What the user should be told about these frames."""

    @abstractmethod
    def read(self, index: int) -> Frame:
        """A frame as the file holds it, unflipped. The caller may change it."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self.name} has no frame {index}: it has {len(self)}, from 0.")
        return np.ascontiguousarray(self.flip.picture(self.read(int(index) % len(self))))

    def flipped(self, flip: Flip) -> Self:
        """The same frames under other flips, with a reading position of their own."""
        twin = copy.copy(self)
        twin.flip = flip
        return twin

    def decoded_as(self, decoding: Decoding, on_progress: OnProgress | None = None) -> Self:
        """Give the same source read in another way, or these frames if the way is theirs."""
        if decoding == self.decoding:
            return self
        twin = self.flipped(self.flip)
        twin._set_decoding(decoding, on_progress)
        return twin

    def read_as(self, options: SourceOptions) -> Self:
        """Give the same source under these flips and this decoding, with a position of its own."""
        decoding = Decoding(options.follow_colour_tags, options.scale_to_8_bit)
        return self.flipped(options.flip).decoded_as(decoding)

    def _set_decoding(self, decoding: Decoding, on_progress: OnProgress | None = None) -> None:
        self.decoding = decoding

    def close(self) -> None:
        """Release the file and the memory that reading holds. The next read opens it again."""

    @property
    def leading(self) -> tuple[int, ...]:
        """The axes that its frames are counted through."""
        return (len(self),)

    def shape_of(self, index: int) -> Shape:
        return self.shape

    def file_of(self, index: int) -> Path | None:
        return self.path

    def name_of(self, index: int) -> str:
        """Give an image's path within the source, with its page if it has several, or nothing."""
        return ""

    def stem_of(self, index: int) -> str:
        """Give the name that YORU's image analysis knows a frame by."""
        return Path(self.file_of(index) or "").stem

    def split_of(self, index: int) -> str:
        """Give `train`, `val` or `test` for an image in that part of a data set, or nothing."""
        return ""

    def timestamp_ms(self, index: int) -> float | None:
        return None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # napari copies a layer's data with the layer, and these never change


class AbsentFrames(Frames):
    """Stands for a source that cannot be found, so that its maps or boxes can still be seen."""

    kind = name = "absent"

    def __init__(self, count: int, shape: Shape, reason: str) -> None:
        if count > MAX_ABSENT_FRAMES:
            raise bad_data(f"{reason} Without it, at most {MAX_ABSENT_FRAMES:,} frames are shown.")
        self.count_of_frames, self.shape, self.reason = count, shape, reason

    def __len__(self) -> int:
        return self.count_of_frames

    def read(self, index: int) -> Frame:
        raise bad_data(self.reason)
