"""Frames that are in no file."""

from collections.abc import Callable, Sequence

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.sources.frames import Frames


class MadeFrames(Frames):
    """Each is made by a function of its number when it is read."""

    kind = "layer"

    def __init__(self, name: str, shapes: Sequence[Shape], make: Callable[[int], Frame]) -> None:
        self.name, self._shapes, self._make = name, shapes, make
        self.shape = max(height for height, _ in shapes), max(width for _, width in shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def read(self, index: int) -> Frame:
        return self._make(index)

    def shape_of(self, index: int) -> Shape:
        return self._shapes[index]
