"""The events of one run on one source, which share their layers."""

from collections.abc import Iterable
from pathlib import Path

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.header import Header

_SAME_ANIMAL = 0.5  # IoU; another model, or a label, frames an animal a little differently


class MapSet:
    def __init__(self, header: Header, flip: Flip, folder: Path | None = None) -> None:
        self.header, self.flip, self.folder = header, flip, folder
        self.by_frame: dict[int, list[Event]] = {}
        self.live: Event | None = None
        """The map that is filling in."""
        self._limit: float | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return Event({"method": self.header.settings.method}).map_names

    @property
    def events(self) -> list[Event]:
        return [event for frame in sorted(self.by_frame) for event in self.by_frame[frame]]

    @property
    def is_unfinished(self) -> bool:
        """Whether its folder asks for events that it lacks."""
        manifest = self.header.manifest
        return (
            bool(self.folder)
            and "settings_key" in manifest
            and manifest.get("status") != "completed"
        )

    @property
    def limit(self) -> float:
        """One end of a colour scale that holds every map."""
        if self._limit is None:
            self._limit = max((event.limit for event in self.events if event.ok), default=0)
        return max(self._limit, self.live.limit if self.live else 0)

    def add(self, event: Event) -> None:
        self.by_frame.setdefault(event.frame_index, []).append(event)
        self.live = None
        if event.ok and self._limit is not None:
            self._limit = max(self._limit, event.limit)

    def replace(self, events: Iterable[Event]) -> None:
        self.by_frame, self._limit = {}, None
        for event in events:
            self.add(event)

    def on_frame(self, frame: int) -> list[Event]:
        """The latest first."""
        live = [self.live] if self.live and self.live.frame_index == frame else []
        return live + self.by_frame.get(frame, [])[::-1]

    def find(self, frame: int, animal: Detection) -> Event | None:
        """The animal's event, preferring one with a map."""
        same = [
            event
            for event in self.on_frame(frame)
            if _same_class(animal, event.detection) and animal.iou(event.detection) >= _SAME_ANIMAL
        ]
        return max(same, key=lambda e: (e.ok, round(animal.iou(e.detection), 1)), default=None)


def _same_class(first: Detection, second: Detection) -> bool:
    """By name where both have one, since two models may number their classes differently."""
    if all(one.class_name not in ("", str(one.class_id)) for one in (first, second)):
        return first.class_name == second.class_name
    return first.class_id == second.class_id
