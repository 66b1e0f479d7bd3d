"""Convolve windows so that each cell has the very bits that the whole map would have there.

A library picks its kernel, and so the order of each sum, by shapes and threads and never by values.
One trial for each shape therefore shows whether a window is summed as the whole map is. If it is
not, a larger one often is.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_yoru_explain.core.boxes import Shape

_SUMS_IN_A_TRIAL = 24  # two orders may round a few sums alike, but not so many
_GROWTH = 1.2


class Geometry(NamedTuple):
    """How the plain pass convolves the whole map."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape
    groups: int
    cells: Shape
    layout: torch.memory_format

    @property
    def padded(self) -> Shape:
        return self.cells[0] + 2 * self.pad[0], self.cells[1] + 2 * self.pad[1]

    def output_cells(self, cells: Shape) -> Shape:
        """For an input that is already padded."""
        rows, columns = (
            (size - (kernel - 1) * dilation - 1) // stride + 1
            for size, kernel, dilation, stride in zip(
                cells, self.kernel, self.dilation, self.stride, strict=True
            )
        )
        return rows, columns


class _Way(NamedTuple):
    """One way to convolve padded windows: inside a map of so many cells, in one of two calls."""

    cells: Shape
    with_onednn: bool
    """torch would hand a small map to other code than a large one."""
    one_by_one: bool = False

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None, g: Geometry) -> Tensor:
        rows, columns = g.output_cells((x.shape[2], x.shape[3]))
        if x.shape[2:] != self.cells:
            x = functional.pad(x, (0, self.cells[1] - x.shape[3], 0, self.cells[0] - x.shape[2]))
        x, results = x.contiguous(memory_format=g.layout), []
        for part in x.split(1) if self.one_by_one else [x]:
            if self.with_onednn:
                y = torch.mkldnn_convolution(
                    part, weight, bias, (0, 0), g.stride, g.dilation, g.groups
                )
            else:
                y = torch.conv2d(part, weight, bias, g.stride, 0, g.dilation, g.groups)
            results.append(y[:, :, :rows, :columns])
        return _joined(results)


class SameBitsConvolution:
    def __init__(self, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> None:
        self.weight, self.bias, self.geometry = weight, bias, geometry
        self._passed: dict[tuple[int, _Way], bool] = {}
        # A trial's map has the same values in every cell, so one cell describes its output.
        count, channels = (
            math.ceil(_SUMS_IN_A_TRIAL / len(weight)),
            weight.shape[1] * geometry.groups,
        )
        generator = torch.Generator().manual_seed(0)
        self._inputs = torch.rand(count, 1, channels, 1, 1, generator=generator) - 0.5
        rows, columns = geometry.output_cells(geometry.padded)
        middle = slice(rows // 2, rows // 2 + 1), slice(columns // 2, columns // 2 + 1)
        self._wanted = [
            self._whole(one.expand(-1, -1, *geometry.cells))[:, :, *middle].clone()
            for one in self._inputs
        ]

    @property
    def works_on_windows(self) -> bool:
        """Whether the last resort does: each window inside a map of the whole one's size."""
        return self._way(1, self.geometry.padded) is not None

    def __call__(self, x: Tensor, pad: Shape = (0, 0)) -> Tensor:
        if (x.shape[2:], pad) == (self.geometry.cells, self.geometry.pad):
            return _joined([self._whole(one) for one in x.split(1)])
        if any(pad):
            x = functional.pad(x, (pad[1], pad[1], pad[0], pad[0]))
        way = self._way(len(x), (x.shape[2], x.shape[3]))
        if way is None:
            raise ArithmeticError("no window of a convolution gives the whole map's bits")
        return way(x, self.weight, self.bias, self.geometry)

    def _whole(self, x: Tensor) -> Tensor:
        g = self.geometry
        x = x.contiguous(memory_format=g.layout)
        return torch.conv2d(x, self.weight, self.bias, g.stride, g.pad, g.dilation, g.groups)

    def _way(self, count: int, cells: Shape) -> _Way | None:
        return next((way for way in self._ways(cells) if self._passes(count, way)), None)

    def _ways(self, cells: Shape) -> Iterator[_Way]:
        """From the cheapest to the dearest. Larger maps come in few sizes, to save trials."""
        whole, sizes = self.geometry.padded, [cells]
        calls = (False, True) if torch.backends.mkldnn.is_available() else (False,)
        for step in reversed(range(12)):
            rows, columns = (math.ceil(side / _GROWTH**step) for side in whole)
            if rows >= cells[0] and columns >= cells[1]:
                sizes.append((rows, columns))
        for size in sizes:
            yield from (_Way(size, call) for call in calls)
        yield from (_Way(whole, call, one_by_one=True) for call in calls)

    def _passes(self, count: int, way: _Way) -> bool:
        key = 1 if way.one_by_one else count, way
        if key not in self._passed:
            maps = (one.expand(key[0], -1, *way.cells) for one in self._inputs)
            self._passed[key] = all(
                (way(x, self.weight, self.bias, self.geometry) == wanted).all()
                for x, wanted in zip(maps, self._wanted, strict=True)
            )
        return self._passed[key]


def _joined(maps: list[Tensor]) -> Tensor:
    return maps[0] if len(maps) == 1 else torch.cat(maps)
