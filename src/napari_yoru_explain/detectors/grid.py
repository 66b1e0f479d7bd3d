"""A convolutional YOLO model as the fast engines see it: maps of cells, then NMS."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from torch import Tensor

from napari_yoru_explain.core.boxes import Floats, Shape, box_iou
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.letterbox import Letterbox


class Head(ABC):
    """Turns the numbers in a cell into its candidates, and knows how far their boxes reach.

    Candidates are numbered by level, slot, row and column.
    """

    strides: Sequence[int]
    slots: int = 1
    """Candidates in each cell."""

    @abstractmethod
    def scores(self, cells: Tensor, score_type: ScoreType) -> Tensor:
        """Cells × channels of a score map as cells × slots × classes."""

    @abstractmethod
    def outlines(self, level: int, slots: Tensor, xy: Tensor, cells: Sequence[Tensor]) -> Tensor:
        """Canvas boxes of candidates, given their cells in each of the level's box maps."""

    @abstractmethod
    def reach(self, level: int, boxes: Floats, iou: float) -> Floats:
        """For each box, the lowest x, y and the highest x, y of any cell on the level whose
        candidates could have at least this IoU with it, whatever the network puts out."""

    def shapes(self, canvas: Shape) -> list[Shape]:
        return [(-(-canvas[0] // stride), -(-canvas[1] // stride)) for stride in self.strides]

    def locate(self, row: int, canvas: Shape) -> dict[str, int]:
        return locate_on_grid(row, self.strides, self.shapes(canvas), self.slots)


def locate_on_grid(
    row: int, strides: Sequence[int], shapes: Sequence[Shape], slots: int = 1
) -> dict[str, int]:
    """The place of a candidate that is numbered by level, slot, row and column."""
    for level, (stride, (height, width)) in enumerate(zip(strides, shapes, strict=True)):
        slot, cell = divmod(row, height * width)
        if slot < slots:
            y, x = divmod(cell, width)
            return {"level": level, "stride": stride, "anchor": slot, "grid_y": y, "grid_x": x}
        row -= slots * height * width
    raise IndexError(row)


@dataclass(frozen=True)
class Suppression:
    """How a family chooses its detections among the candidates."""

    conf: float
    iou: float
    limit: float
    """The most detections that are reported."""
    kind: Literal["greedy", "matrix", "none"] = "greedy"
    """In greedy NMS only a kept box suppresses, in matrix NMS any box does. An end-to-end head
    has no NMS, and reports a candidate once for each class that passes."""
    overlap: Callable[[Floats, Floats], Floats] = box_iou
    """It compares two tables of outlines, row by row."""
    clipped: bool = False
    """Whether NMS compares boxes after they were clipped to the frame."""


class HeadMaps(NamedTuple):
    """The head's raw output, each map being 1 × channels × rows × columns."""

    scores: Sequence[Tensor]
    boxes: Sequence[Sequence[Tensor]]
    """For each level the maps that its boxes come from, which may include the score map."""
    coefficients: Sequence[Tensor] = ()
    prototypes: Tensor | None = None
    """A segmentation model drops a detection whose mask, made from these two, is empty."""


@dataclass(frozen=True, eq=False)
class Grid:
    letterbox: Callable[[Shape], Letterbox]
    rgb: bool
    maps: Callable[[Tensor], HeadMaps]
    head: Head
    suppression: Suppression
