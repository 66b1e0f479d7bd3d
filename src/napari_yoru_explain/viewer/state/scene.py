"""One source as the user sees it: its boxes, the selected animal and the maps."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from napari_yoru_explain.core.boxes import contains
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.same_animal import (
    follow_animal,
    on_next_frame,
    same_animal,
    same_detection,
)
from napari_yoru_explain.core.settings import Settings, SourceOptions
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import Source, runs_folder
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import AS_RECORDED, RunSource, Whereabouts
from napari_yoru_explain.viewer.state.map_set import MapSet, PartialMap, Planes, has_map
from napari_yoru_explain.viewer.state.transplanting import Transplanting

_REACH = 30  # frames over which an animal without a track id is followed through a jump
View = Literal["delta_map", "consensus"] | None
"""Which map is shown in place of each event's default one."""


class Scene:
    """Detections and maps are in the pixels of the flipped frame; the viewer shows the file's."""

    changed = Signal()
    """The current frame, or something on it."""
    listed = Signal()
    """The detections or events of any frame."""

    def __init__(self, source: Source) -> None:
        self.frames = source.frames
        self.flip = source.frames.flip
        self.models, self.model_options = source.models, source.model_options
        is_labels = source.table is not None and bool(source.table.labelled)
        self.labels = source.table if is_labels else None
        self.file = None if is_labels else source.table
        self.use_file = self.file is not None
        notes = (source.note, source.frames.note, "" if source.table is None else source.table.note)
        self.note = " ".join(dict.fromkeys(filter(None, notes)))

        self.found = DetectionTable("the model")
        self.searched = np.zeros(len(self.frames), bool)
        """The frames that `found` speaks for."""
        self.found_by: object = None
        self.found_by_hash: str | None = None
        """The model that `found` comes from, and the hash of its file once it is loaded."""

        self.maps: list[MapSet] = []
        self.active: MapSet | None = None
        self.index = 0
        self.own_scales = False
        self.view: View = None
        self._anchor: tuple[int, Detection] | None = None

        self.transplanting = Transplanting()

        self.others: Mapping[str, Callable[[], Scene]] = {}
        """Sources that lie around this one, by name."""
        self.settings: Settings | None = None
        self.where: Whereabouts = AS_RECORDED
        self.reopen: Callable[[Whereabouts], Scene] | None = None
        self.is_on_network = False
        """For a scene that was opened from a run: its settings, what the user has said about its
        files, how to open it again with more said, and whether a share was left alone."""

    def __deepcopy__(self, memo: object) -> Self:
        return self  # napari copies a layer's metadata with the layer

    @cached_property
    def is_bright(self) -> bool:
        """Whether dark text reads better on it than white."""
        with suppress(ExplainError):
            return bool(np.median(self.frames.read(self.index)[::8, ::8]) > 125)
        return False

    @cached_property
    def runs_folder(self) -> Path:
        """Where its runs go by default."""
        return runs_folder(self.frames)

    @property
    def reading(self) -> SourceOptions:
        """How the detector gets its frames."""
        decoding = self.frames.decoding
        return SourceOptions(
            v_flip=self.flip.vertical,
            h_flip=self.flip.horizontal,
            follow_colour_tags=decoding.follow_colour_tags,
            scale_to_8_bit=decoding.scale_to_8_bit,
        )

    def frames_for_work(self) -> Frames:
        """Flipped as they are now, and with a decoder apart from the canvas's."""
        return self.frames.flipped(self.flip)

    def source_of(self, maps: MapSet) -> RunSource:
        """The frames as those maps were measured on them, with a decoder of their own."""
        return RunSource(maps.record, self.frames.read_as(maps.record.options))

    @property
    def table(self) -> DetectionTable:
        return self.file if self.use_file and self.file is not None else self.found

    @property
    def known(self) -> NDArray[np.bool_]:
        """For each frame, whether the table speaks for it. The array never changes."""
        return np.broadcast_to(True, self.searched.shape) if self.use_file else self.searched

    @property
    def events(self) -> list[Event]:
        """The active maps' events, if they belong beside the boxes that are shown."""
        return self.active.events if self.active and self.shares_boxes(self.active) else []

    def fits(self, maps: MapSet) -> bool:
        """Whether those maps were measured on the frames as they are read now."""
        return (maps.record.flip, maps.record.decoding) == (self.flip, self.frames.decoding)

    def shares_boxes(self, maps: MapSet) -> bool:
        """Whether those maps' detections may stand among the table's, as the same model's."""
        return self.fits(maps) and self.found_by_hash in (None, maps.header.model.sha256)

    def boxes(self, frame: int) -> list[Detection]:
        """The table's, and those of the same model's maps that it lacks."""
        boxes = self.table.on_frame(frame)
        if self.active is not None and self.shares_boxes(self.active):
            for shown in filter(has_map, self.active.on_frame(frame)):
                if same_detection(shown.detection, boxes) is None:
                    boxes.append(shown.detection)
        return boxes

    def labels_on(self, frame: int) -> list[Detection]:
        labels = self.labels.on_frame(frame) if self.labels is not None else []
        return [one.flipped(self.flip, self.frames.shape_of(frame)) for one in labels]

    def at(self, x: float, y: float) -> list[Detection]:
        """What can be selected under a point, smallest first: detections and missed labels."""
        boxes = self.boxes(self.index)
        missed = [one for one in self.labels_on(self.index) if same_animal(one, boxes) is None]
        hits = [one for one in (*boxes, *missed) if contains(one.outline, x, y)]
        return sorted(hits, key=lambda one: math.prod(one.box.size))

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
        is_near = abs(frame - start) <= _REACH and self.known[slice(*sorted((start, frame)))].all()
        if is_near and animal.track_id is None:
            return dict(follow_animal(self.boxes, start, animal, frame)).get(frame)
        return on_next_frame(animal, self.boxes(start), self.boxes(frame))

    def event(self, maps: MapSet, frame: int) -> Event | PartialMap | None:
        """The selected animal's. With no animal in sight, the frame's latest map."""
        if not self.fits(maps) or not maps.on_frame(frame):
            return None
        if animal := self.animal(frame):
            return maps.find(frame, animal)
        if self._anchor is not None and self.frames.kind != "images":
            start, animal = self._anchor
            if animal.track_id is not None or abs(frame - start) <= _REACH:
                return None
        return next(filter(has_map, maps.on_frame(frame)), None)

    @property
    def shown(self) -> Event | PartialMap | None:
        return self.event(self.active, self.index) if self.active else None

    @property
    def finished(self) -> Event | None:
        """What is shown, if that is a finished map."""
        shown = self.shown
        return shown if isinstance(shown, Event) and shown.ok else None

    def map_name(self, shown: Event | PartialMap) -> str:
        """Which of its maps the view asks for."""
        is_offered = self.view == "consensus" or self.view in shown.map_names
        return self.view if self.view and is_offered else shown.map_names[0]

    def go_to(self, frame: int) -> None:
        self.index = frame
        self._announce()

    def select(self, animal: Detection | None, frame: int | None = None) -> None:
        self.index = self.index if frame is None else frame
        self._anchor = None if animal is None else (self.index, animal)
        self.changed.emit()

    def set_view(self, view: View) -> None:
        self.view = view
        self.changed.emit()

    def set_own_scales(self, on: bool) -> None:
        self.own_scales = on
        self.changed.emit()

    def add_found(self, frames: Sequence[int], found: DetectionTable) -> None:
        self.found, self.searched = self.found.updated(frames, found), self.searched.copy()
        self.searched[np.asarray(frames, int)] = True
        self._announce(listed=True)

    def use_model(self, model: object, file_hash: str | None) -> None:
        """Whatever another model has found is forgotten."""
        is_other, is_news = model is not self.found_by, file_hash != self.found_by_hash
        self.found_by, self.found_by_hash = model, file_hash
        if is_other:
            self._forget_found()
        elif is_news:
            self._announce(listed=True)

    def _forget_found(self) -> None:
        self.found, self.searched = DetectionTable(self.found.name), np.zeros_like(self.searched)
        if not self.use_file:
            self._anchor = None
        self._announce(listed=True)

    def read_as(self, options: SourceOptions) -> None:
        if options.but(encoding="utf-8") != self.reading:
            self.frames.close()
            self.frames, self.flip, self._anchor = self.frames.read_as(options), options.flip, None
            self._forget_found()

    def set_file(self, table: DetectionTable | None, *, use: bool) -> None:
        before = self.selected
        self.file, self.use_file = table, use and table is not None
        after = before and same_animal(before, self.boxes(self.index))
        self._anchor = (self.index, after) if after else None
        self._announce(listed=True)

    def activate(self, maps: MapSet) -> None:
        if maps not in self.maps:
            self.maps.append(maps)
        if maps is not self.active and self.view == "consensus":
            self.view = None
        self.active = maps
        self._announce(listed=True)

    def set_events(self, maps: MapSet, events: Iterable[Event]) -> None:
        """Give the maps all their events, numbered as the frames are now."""
        maps.replace(RunSource(maps.record, self.frames).renumbered(list(events)))
        self._announce(listed=True)

    def add_event(
        self, maps: MapSet, event: Event, asked: Detection, planes: Planes | None = None
    ) -> None:
        for one in RunSource(maps.record, self.frames).renumbered([event]):
            maps.add(one, planes)
            self._follow_candidate(one, asked)
        self._announce(listed=True)

    def show_partial(self, maps: MapSet, partial: PartialMap, asked: Detection) -> None:
        maps.partial = partial
        self._follow_candidate(partial, asked)
        self._announce()

    def _follow_candidate(self, shown: Event | PartialMap, asked: Detection) -> None:
        """A selected label or drawn box gives way to the candidate that was found for it."""
        anchor = self._anchor and self._anchor[1]
        if has_map(shown) and anchor and anchor.is_sought and anchor.box == asked.box:
            self._anchor = shown.frame_index, shown.detection

    def _announce(self, *, listed: bool = False) -> None:
        if animal := self.selected:
            self._anchor = self.index, animal
        if listed:
            self.listed.emit()
        self.changed.emit()
