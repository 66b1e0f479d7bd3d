"""Frames and maps as arrays whose planes are made when napari asks for them."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.frames import blank, padded
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.reading import check_frame
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.scene import Scene

_MAX_BYTES = 2e9


class LazyStack:
    """Planes are numbered through the leading axes. Smaller ones lie at the top left."""

    def __init__(
        self,
        leading: tuple[int, ...],
        plane: tuple[int, ...],
        dtype: DTypeLike,
        read: Callable[[int], NDArray[Any] | None],
    ) -> None:
        self.leading, self.read, self.dtype = leading, read, np.dtype(dtype)
        self.shape = (*leading, *plane)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self._numbers = np.arange(math.prod(leading)).reshape(leading)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        key = key if isinstance(key, tuple) else (key,)
        if (dots := next((i for i, part in enumerate(key) if part is ...), None)) is not None:
            key = (*key[:dots], *[slice(None)] * (self.ndim - len(key) + 1), *key[dots + 1 :])
        numbers, within = self._numbers[key[: len(self.leading)]], key[len(self.leading) :]
        if numbers.ndim == 0:
            return np.asarray(self._plane(int(numbers))[within])
        if numbers.size * self.size / self._numbers.size * self.dtype.itemsize > _MAX_BYTES:
            raise bad_data(
                f"{numbers.size:,} frames are too many to hold at once: view them one at a time, "
                "and save maps with YORU Explain's writers."
            )
        planes = np.array([self._plane(int(one))[within].copy() for one in numbers.flat])
        return planes.reshape(*numbers.shape, *planes.shape[1:])

    def _plane(self, number: int) -> NDArray[Any]:
        shape = self.shape[len(self.leading) :]
        try:
            values = self.read(number)
        except ExplainError as error:  # the other frames are still of use
            warnings.warn(str(error), stacklevel=1)
            values = None
        if values is None:
            return blank(shape, self.dtype)
        height, width = shape[:2]
        return padded(values[:height, :width], (height, width))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class MapStack(LazyStack):
    """The maps of whichever animal is selected. It keeps the last, for the mouse to read."""

    def __init__(self, scene: Scene, maps: MapSet, name: str) -> None:
        super().__init__(scene.frames.leading, scene.frames.shape, np.float32, self._read)
        self.scene, self.maps, self.name = scene, maps, name
        self.last: tuple[int, Event | None] = -1, None
        """The frame and the event that were read last."""
        self._values: NDArray[Any] | None = None

    def _read(self, index: int) -> NDArray[Any] | None:
        event, flip = self.scene.event(self.maps, index), self.maps.flip
        self.last, self._values = (index, event), None
        if event is None or not event.ok:
            return None
        if self.scene.frames.kind == "images":
            check_frame(event, self.scene.frames.flipped(flip))
        self._values = values = flip.picture(event.map(self.name))
        return values

    def value(self, position: Sequence[float]) -> float:
        """At a place in the plane that was read last."""
        values, (row, column) = self._values, (round(one) for one in position[-2:])
        inside = values is not None and 0 <= row < len(values) and 0 <= column < values.shape[1]
        return float(values[row, column]) if values is not None and inside else math.nan
