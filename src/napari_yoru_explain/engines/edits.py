"""Changes to a frame, and the interface of the engines that evaluate them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Outcome


class Edits(NamedTuple):
    """Numbered changes to one frame. Pixels are made on demand, so that memory stays flat."""

    rects: NDArray[np.int32]
    """A row of x0, y0, x1, y1 for each."""
    pixels: Callable[[int], ArrayLike]
    """What goes into the rectangle: a colour or a picture."""

    @classmethod
    def single(cls, rect: Rect, pixels: ArrayLike) -> "Edits":
        return cls(np.array([rect], np.int32), lambda _: pixels)

    @property
    def area(self) -> Rect:
        """The smallest rectangle that holds them all."""
        return Rect(*self.rects[:, :2].min(0).tolist(), *self.rects[:, 2:].max(0).tolist())

    def rect(self, index: int) -> Rect:
        return Rect(*self.rects[index].tolist())

    @contextmanager
    def applied(self, index: int, scratch: Frame) -> Iterator[Frame]:
        """Make one change in place for the length of the block."""
        area = scratch[self.rect(index).slices]
        before = area.copy()
        area[:] = self.pixels(index)
        try:
            yield scratch
        finally:
            area[:] = before


Finished = list[tuple[int, Outcome]]
"""Edits by number, with what each did to the target."""


class FastEngine(Protocol):
    """An engine that stands in for the plain one, and is audited against it."""

    name: str
    tolerance: float
    """How far its scores may lie from the plain pass's."""

    def pays_off(self, edits: Edits, *, nms: bool) -> bool:
        """Whether it is clearly faster than the plain engine on these edits."""

    def run(self, edits: Edits, order: Sequence[int], *, nms: bool) -> Iterator[Finished]:
        """Evaluate the edits roughly in this order, yielding every fraction of a second.

        An edit whose outcome it cannot prove is left out.
        """
