"""The events of one run on one source, which share their layers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.same_animal import same_animal
from napari_yoru_explain.core.vocabulary import DeltaKind
from napari_yoru_explain.store.event import Event, largest_size, map_names, scale_end
from napari_yoru_explain.store.header import Header, SourceRecord

Planes = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True, eq=False)
class PartialMap:
    """A map that is still filling in. It has no row, no id and no controls yet."""

    frame_index: int
    detection: Detection
    delta_kind: DeltaKind
    reference_score: float
    planes: Planes

    @property
    def map_names(self) -> tuple[str, ...]:
        return map_names(self.delta_kind)

    def limit(self, name: str | None = None) -> float:
        return scale_end(self.largest(name), self.reference_score)

    def largest(self, name: str | None = None) -> float:
        return largest_size(self.planes[name or self.map_names[0]])


class Checked(NamedTuple):
    """What checking one map found."""

    text: str
    consensus_file: Path | None


class MapSet:
    def __init__(self, header: Header, record: SourceRecord, folder: Path | None = None) -> None:
        self.header, self.record, self.folder = header, record, folder
        self.partial: PartialMap | None = None
        self.has_unsaved = False
        self.checks: dict[str, Checked] = {}
        self.regions: dict[str, str] = {}
        """These two hold what was found about an event, by its id."""
        self.average = ""
        self._by_frame: dict[int, dict[str, Event]] = {}
        self._latest: tuple[Event, Planes] | None = None
        self._limits: dict[str | None, float] = {}
        self.has_lost_patches = False

    @property
    def events(self) -> list[Event]:
        frames = sorted(self._by_frame)
        return [event for frame in frames for event in self._by_frame[frame].values()]

    @property
    def delta_kind(self) -> DeltaKind | None:
        """Which Δ its maps show by default: that of the first, or of those to come."""
        everything = (event for frame in self._by_frame.values() for event in frame.values())
        if (first := next((event for event in everything if event.ok), None)) is not None:
            return first.delta_kind
        settings = self.header.settings
        if not settings.hides_patches:
            return None
        if settings.identity_mode == "redetect":
            return "redetect"
        return "candidate" if settings.skip_nms else "reported"

    @property
    def can_resume(self) -> bool:
        if self.folder is None or not self.header.is_ours:
            return False
        is_completed = self.header.manifest.status == "completed"
        return not is_completed or not all(event.state.is_final for event in self.events)

    def limit(self, name: str | None) -> float:
        """One end of a colour scale that holds every event's named map, or its default one."""
        if name not in self._limits:
            self._limits[name] = max((e.limit(name) for e in self.events if e.ok), default=0)
        return max(self._limits[name], self.partial.limit(name) if self.partial else 0)

    def add(self, event: Event, planes: Planes | None = None) -> None:
        """In place of any earlier event of its id. With `planes`, its file need not be read."""
        self._by_frame.setdefault(event.frame_index, {})[event.event_id] = event
        self.partial, self._latest = None, None if planes is None else (event, planes)
        if event.ok:
            self.has_lost_patches |= event.n_lost > 0
            self._limits = {name: max(old, event.limit(name)) for name, old in self._limits.items()}

    def replace(self, events: Iterable[Event]) -> None:
        latest, self._by_frame, self._limits = self._latest, {}, {}
        for event in events:
            self.add(event)
        self.partial, self._latest = None, latest

    def plane(self, shown: Event | PartialMap, name: str) -> NDArray[np.float32] | None:
        """None if that map was not measured."""
        if name == "consensus":
            return self._consensus(shown) if isinstance(shown, Event) else None
        if name not in shown.map_names:
            return None
        if isinstance(shown, PartialMap):
            return shown.planes[name]
        if self._latest is not None and self._latest[0] is shown:
            return self._latest[1][name]
        return shown.map(name)

    def _consensus(self, event: Event) -> NDArray[np.float32] | None:
        checked = self.checks.get(event.event_id)
        if checked is None or checked.consensus_file is None:
            return None
        return Event(event.row, checked.consensus_file).map("consensus")

    def on_frame(self, frame: int) -> list[Event | PartialMap]:
        """The latest first."""
        events = list(self._by_frame.get(frame, {}).values())[::-1]
        is_here = self.partial is not None and self.partial.frame_index == frame
        return [self.partial, *events] if self.partial and is_here else [*events]

    def find(self, frame: int, animal: Detection) -> Event | PartialMap | None:
        """What this animal has on that frame in its class. A map is preferred to a failure."""
        own = [one for one in self.on_frame(frame) if _same_class(animal, one.detection)]
        for candidates in ([one for one in own if has_map(one)], own):
            boxes = [one.detection for one in candidates]
            if (found := same_animal(animal, boxes)) is not None:
                return next(one for one in candidates if one.detection is found)
        return None


def has_map(shown: Event | PartialMap | None) -> bool:
    return isinstance(shown, PartialMap) or (shown is not None and shown.ok)


def _same_class(first: Detection, second: Detection) -> bool:
    """By name where both have one, since two models may number their classes differently."""
    if all(one.class_name not in ("", str(one.class_id)) for one in (first, second)):
        return first.class_name == second.class_name
    return first.class_id == second.class_id
