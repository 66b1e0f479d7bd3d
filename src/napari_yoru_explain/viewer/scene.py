"""One source as the user sees it: its boxes, the selected animal and the maps. It needs no Qt."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from psygnal import Signal

from napari_yoru_explain.core.boxes import contains
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.core.settings import DetectorOptions, Settings
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.selection import follow_animal, link
from napari_yoru_explain.sources.opening import Source
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.viewer.map_set import MapSet

_REACH = 30  # frames over which an animal without a track id is followed through a jump


class Scene:
    """Detections and maps are in the pixels of the flipped frame; the viewer shows the file's."""

    changed = Signal()
    """The current frame, or something on it."""
    listed = Signal()
    """The detections or events of any frame."""

    def __init__(self, source: Source) -> None:
        self.frames, self.flip = source.frames, source.frames.flip
        self.models, self.note = source.models, source.note
        is_labels = source.table is not None and bool(source.table.labelled)
        self.labels = source.table if is_labels else None
        self.file = None if is_labels else source.table
        self.use_file = self.file is not None
        self.found = DetectionTable("the model")
        self.searched = np.zeros(len(self.frames), bool)
        """The frames that `found` speaks for."""
        self.maps: list[MapSet] = []
        self.active: MapSet | None = None
        self.index = 0
        self.own_scales = False
        self.others: Mapping[str, Callable[[], Scene]] = {}
        """Sources that lie around this one, by name."""
        self.locate: Callable[[Path], Scene] | None = None
        """If the video of its maps was not found: opens them again over the one given."""
        self.located: Path | None = None
        """Where the user said that video is."""
        self.settings: Settings | None = None
        self.options: DetectorOptions | None = None
        """Those of the run that it was opened from."""
        self._anchor: tuple[int, Detection] | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # napari copies a layer's metadata with the layer

    @cached_property
    def is_bright(self) -> bool:
        """Whether dark text reads better on it than white."""
        with suppress(ExplainError):
            return bool(np.median(self.frames.read(self.index)[::8, ::8]) > 125)
        return False

    @property
    def table(self) -> DetectionTable:
        return self.file if self.use_file and self.file is not None else self.found

    @property
    def events(self) -> list[Event]:
        return self.active.events if self.active else []

    def knows(self, frames: Sequence[int]) -> np.ndarray:
        """Whether each frame's detections are in the table, or have yet to be looked for."""
        return np.asarray(self.searched[np.asarray(frames, int)] | self.use_file)

    def boxes(self, frame: int) -> list[Detection]:
        """The table's, and those of maps that it lacks."""
        boxes = self.table.on_frame(frame)
        events = self.active.on_frame(frame) if self.active and self._fits(self.active) else []
        for event in events:
            if event.ok and same_detection(event.detection, boxes) is None:
                boxes.append(event.detection)
        return boxes

    def labels_on(self, frame: int) -> list[Detection]:
        labels = self.labels.on_frame(frame) if self.labels is not None else []
        return [one.flipped(self.flip, self.frames.shape_of(frame)) for one in labels]

    def at(self, x: float, y: float) -> list[Detection]:
        """The detections under a point, smallest first; failing those, the labels."""
        for boxes in (self.boxes(self.index), self.labels_on(self.index)):
            if hits := [one for one in boxes if contains(one.outline, x, y)]:
                return sorted(hits, key=lambda one: math.prod(one.box.size))
        return []

    @property
    def selected(self) -> Detection | None:
        return self.animal(self.index)

    def animal(self, frame: int) -> Detection | None:
        """The selected animal on any frame; None where it is absent or in doubt."""
        if self._anchor is None or (frame != self._anchor[0] and self.frames.kind == "images"):
            return None
        start, animal = self._anchor
        if frame == start:
            return animal
        known = abs(frame - start) <= _REACH and self.knows(range(*sorted((start, frame)))).all()
        if known and animal.track_id is None:
            return dict(follow_animal(self.boxes, start, animal, frame)).get(frame)
        return link(animal, self.boxes(start), self.boxes(frame))

    def event(self, maps: MapSet, frame: int) -> Event | None:
        """The selected animal's. With no animal in sight, the frame's latest."""
        if not self._fits(maps) or not maps.on_frame(frame):
            return None
        if animal := self.animal(frame):
            return maps.find(frame, animal)
        if self._anchor is not None and self.frames.kind != "images":
            start, animal = self._anchor
            if animal.track_id is not None or abs(frame - start) <= _REACH:
                return None
        return next((event for event in maps.on_frame(frame) if event.ok), None)

    @property
    def shown(self) -> Event | None:
        return self.event(self.active, self.index) if self.active else None

    def _fits(self, maps: MapSet) -> bool:
        return maps.flip == self.flip

    def go_to(self, frame: int) -> None:
        self.index = frame
        self._touch()

    def select(self, animal: Detection | None, frame: int | None = None) -> None:
        self.index = self.index if frame is None else frame
        self._anchor = None if animal is None else (self.index, animal)
        self.changed.emit()

    def add_found(self, frames: Sequence[int], found: DetectionTable) -> None:
        self.found = self.found.updated(frames, found)
        self.searched[np.asarray(frames, int)] = True
        self._touch(listed=True)

    def forget_found(self) -> None:
        self.found, self.searched = DetectionTable(self.found.name), np.zeros_like(self.searched)
        if not self.use_file:
            self._anchor = None
        self._touch(listed=True)

    def set_flip(self, flip: Flip) -> None:
        if flip != self.flip:
            self.flip, self._anchor = flip, None
            self.forget_found()

    def set_file(self, table: DetectionTable | None, *, use: bool) -> None:
        before = self.selected
        self.file, self.use_file = table, use and table is not None
        after = before and link(before, [before], self.boxes(self.index))
        self._anchor = (self.index, after) if after else None
        self._touch(listed=True)

    def add_maps(self, maps: MapSet) -> None:
        self.maps += [maps] * (maps not in self.maps)
        self.active = maps
        self._touch(listed=True)

    def add_event(self, maps: MapSet, event: Event, asked: Detection) -> None:
        """A selected label or drawn box gives way to the candidate that was found for it."""
        if event.row.get("status") == "ok" and "event_id" not in event.row:
            maps.live = event
        else:
            maps.add(event)
            self.listed.emit()
        if event.ok and asked.is_sought and self._anchor and self._anchor[1] is asked:
            self._anchor = event.frame_index, event.detection
        self._touch()

    def _touch(self, *, listed: bool = False) -> None:
        if animal := self.selected:
            self._anchor = self.index, animal
        if listed:
            self.listed.emit()
        self.changed.emit()
