"""Frames and maps as arrays whose planes are made when napari asks for them."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.frames import blank, padded
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.export.pictures import hatching
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.state.map_set import MapSet, has_map
from napari_yoru_explain.viewer.state.scene import Scene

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


class FrameStack(LazyStack):
    """A scene's frames in R,G,B, as their file holds them."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene.frames.leading, (*scene.frames.shape, 3), np.uint8, self._read)
        self.scene = scene

    def _read(self, index: int) -> NDArray[Any] | None:
        if self.scene.frames.kind == "absent":
            return None
        # A reversed view would be slow to upload.
        return cv2.cvtColor(self.scene.frames.read(index), cv2.COLOR_BGR2RGB)


class MapStack(LazyStack):
    """The maps of whichever animal is selected. It keeps the last, for the mouse to read."""

    def __init__(self, scene: Scene, maps: MapSet, role: str) -> None:
        super().__init__(scene.frames.leading, scene.frames.shape, np.float32, self._read)
        self.scene, self.maps, self.role = scene, maps, role
        self._last: object = None
        self._values: NDArray[Any] | None = None

    def _content(self, index: int) -> object:
        shown = self.scene.event(self.maps, index)
        checked = self.maps.checks.get(shown.event_id) if isinstance(shown, Event) else None
        return index, shown, self.scene.view, checked

    def is_stale(self) -> bool:
        """Whether the current frame's plane is no longer the one that was read last."""
        return self._last != self._content(self.scene.index)

    def _read(self, index: int) -> NDArray[Any] | None:
        scene, shown = self.scene, self.scene.event(self.maps, index)
        self._last, self._values = self._content(index), None
        if shown is None or not has_map(shown):
            return None
        if scene.frames.kind == "images" and isinstance(shown, Event):
            scene.source_of(self.maps).frame_of(shown)
        names = {"values": scene.map_name(shown), "handed_over": "handed_over_fraction"}
        values = self.maps.plane(shown, names.get(self.role, self.role))
        if values is not None:
            values = hatching(values) if self.role == "handed_over" else values
            self._values = self.maps.record.flip.picture(values)
        return self._values

    def value(self, position: Sequence[float]) -> float:
        """At a place in the plane that was read last."""
        values, (row, column) = self._values, (round(one) for one in position[-2:])
        inside = values is not None and 0 <= row < len(values) and 0 <= column < values.shape[1]
        return float(values[row, column]) if values is not None and inside else math.nan
