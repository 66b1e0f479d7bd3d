"""A sequence of frames that are read when they are asked for."""

import copy
import operator
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, SupportsIndex, overload

import numpy as np

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Flip, Frame

MAX_ABSENT_FRAMES = 10_000_000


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

    def rest(self) -> None:
        """Give back the memory and the open file that reading quickly needs."""

    @property
    def leading(self) -> tuple[int, ...]:
        """The axes that its frames are counted through."""
        return (len(self),)

    def shape_of(self, index: int) -> Shape:
        return self.shape

    def file_of(self, index: int) -> Path | None:
        return self.path

    def timestamp_ms(self, index: int) -> float | None:
        return None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # napari copies a layer's data with the layer, and these never change


class AbsentFrames(Frames):
    """Stands for a source that cannot be found, so that its maps can still be seen."""

    kind = name = "absent"

    def __init__(self, count: int, shape: Shape, reason: str) -> None:
        if count > MAX_ABSENT_FRAMES:
            raise bad_data(
                f"{reason} Without it, maps are shown on at most {MAX_ABSENT_FRAMES:,} frames."
            )
        self.count_of_frames, self.shape, self.reason = count, shape, reason

    def __len__(self) -> int:
        return self.count_of_frames

    def read(self, index: int) -> Frame:
        raise bad_data(self.reason)
