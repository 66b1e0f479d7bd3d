"""Which detections Explain takes when it is asked for many."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.same_animal import follow_animal, same_animal
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event

Target = tuple[int, Detection]
SCOPES = ("This detection", "All on this frame", "Selected rows", "Every Nth frame", "This animal")


class Plan(NamedTuple):
    targets: Sequence[Target]
    unsearched: Sequence[int] = ()
    """Frames that must be detected on before the targets can be counted."""
    note: str = ""


class TableRows(Sequence[Target]):
    """Rows that become detections only when they are read, since they may be very many."""

    def __init__(self, table: DetectionTable, rows: NDArray[Any]) -> None:
        self.table, self.rows = table, rows

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Target: ...
    @overload
    def __getitem__(self, index: slice) -> "TableRows": ...
    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        return TableRows(self.table, rows) if isinstance(index, slice) else self.table[rows]


def over_frames(
    known: NDArray[np.bool_], table: DetectionTable, rows: NDArray[Any], frames: Sequence[int]
) -> Plan:
    """Those of the rows that lie on these frames."""
    return Plan(
        TableRows(table, rows[np.isin(table.frames[rows], frames)]), _unsearched(known, frames)
    )


def over_animal(
    known: NDArray[np.bool_],
    table: DetectionTable,
    start: int,
    animal: Detection,
    frames: Sequence[int],
) -> Plan:
    """The animal is followed through every frame, and explained on the chosen ones."""
    first, last = min(start, *frames), max(start, *frames)
    if animal.track_id is not None:
        rows = np.flatnonzero(table.rows["track_id"] == animal.track_id)
        return over_frames(known, table, rows, frames)
    if missing := _unsearched(known, range(first, last + 1)):
        return Plan([], missing)
    found = {start: animal}
    for end in (first, last):
        found |= dict(follow_animal(table.on_frame, start, animal, end))
    linked, note = (min(found), max(found)), ""
    if linked != (first, last):
        span = f"frame {start}" if len(found) == 1 else "frames {}–{}".format(*linked)
        note = f"It is linked beyond doubt on {span} only."
    targets = [(index, found[index]) for index in frames if index in found]
    if changed := sum(one.class_id != animal.class_id for _, one in targets):
        note += f" On {changed} of these frames it has another class than {animal.class_name}."
    return Plan(targets, (), note.strip())


def maps_of_animal(table: DetectionTable, events: Sequence[Event], start: Event) -> list[str]:
    """The ids of the maps that are linked to this one, by the table's boxes or by their own."""
    from napari_yoru_explain.export.video import one_animal

    frames = [event.frame_index for event in events]
    linked = {event.event_id for event in one_animal(events, start).values()}
    for end in (min(frames), max(frames)):
        boxes = dict(follow_animal(table.on_frame, start.frame_index, start.detection, end))
        linked |= {
            event.event_id
            for event in events
            if event.frame_index in boxes
            and same_animal(event.detection, [boxes[event.frame_index]])
        }
    return sorted(linked)


def _unsearched(known: NDArray[np.bool_], frames: Sequence[int]) -> list[int]:
    missing: list[int] = np.asarray(frames)[~known[np.asarray(frames, int)]].tolist()
    return missing
