"""A scene's detections joined with their results, to be filtered, sorted and stepped through."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import box_iou
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.same_animal import SAME_DETECTION_IOU
from napari_yoru_explain.core.settings import Filter
from napari_yoru_explain.runs.selection import passing
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event, State

STATUSES = ("", "ok", "failed", "cancelled")
Place = tuple[int, Detection | None]


class Listing:
    """A snapshot, as columns. An event whose detection is not in the table gets its own row."""

    def __init__(self, table: DetectionTable, events: Sequence[Event]) -> None:
        explained = DetectionTable.of("", ((e.frame_index, e.detection) for e in events))
        self.table = table
        rows = _rows_of(explained, self.table)
        if (rows < 0).any():
            extra = DetectionTable("", explained.rows[rows < 0], explained.class_names)
            self.table = self.table.updated([], extra)
            rows = _rows_of(explained, self.table)
        self.status = np.zeros(len(self.table), np.int8)
        self.drop = np.full(len(self.table), np.nan)
        for row, event in sorted(zip(rows.tolist(), events, strict=True), key=lambda p: p[1].ok):
            if row >= 0 and event.state is not State.MAP_MISSING and event.row.status in STATUSES:
                self.status[row] = STATUSES.index(event.row.status)
                self.drop[row] = np.nan if event.largest_drop is None else event.largest_drop
        self.explained_frames = np.unique(self.table.frames[self.status == 1])

    def passing(self, wanted: Filter, status: str | None = None) -> NDArray[np.intp]:
        """A class that the table does not have is no filter: it is left from another source."""
        if wanted.class_name not in {*map(self.table.class_name, self.table.class_names)}:
            wanted = wanted.but(class_name=None)
        mask = passing(wanted, self.table)
        return np.flatnonzero(
            mask if status is None else mask & (self.status == STATUSES.index(status))
        )

    def next_detection(self, rows: NDArray[np.intp], now: Place, step: int) -> Place | None:
        """Among these rows, in the order of frames."""
        frame, selected = now
        span = self.table.span(frame)
        own = [row for row in span if selected and self.table[row][1].box == selected.box]
        here = own[0] if own else span.start - 1 if step > 0 else span.stop
        row = _beyond(rows, here, step)
        return None if row is None else self.table[row]

    def next_explained(self, now: Place, step: int) -> Place | None:
        frame = _beyond(self.explained_frames, now[0], step)
        if frame is None:
            return None
        found = [self.table[row][1] for row in self.table.span(frame) if self.status[row] == 1]
        same = (one for one in found if now[1] and one.track_id == now[1].track_id)
        return frame, max(same, key=(now[1] or found[0]).iou, default=found[0])

    def next_class_change(self, now: Place) -> Place | None:
        """Of the selected track; without one, the next frame that has other classes."""
        (frame, selected), rows = now, self.table.rows
        if selected is not None and selected.track_id is not None:
            other = (rows["track_id"] == selected.track_id) & (
                rows["class_id"] != selected.class_id
            )
            row = _beyond(np.flatnonzero(other), self.table.span(frame).stop - 1, 1)
            return None if row is None else self.table[row]
        if not len(rows):
            return None
        frames, starts = np.unique(self.table.frames, return_index=True)
        classes = np.bitwise_or.reduceat(1 << rows["class_id"] % 63, starts)
        change = _beyond(frames[1:][classes[1:] != classes[:-1]], frame, 1)
        return None if change is None else (change, None)


def _beyond(ascending: NDArray[Any], here: int, step: int) -> int | None:
    place = np.searchsorted(ascending, here, "right" if step > 0 else "left") - (step < 0)
    return int(ascending[place]) if 0 <= place < len(ascending) else None


def _rows_of(wanted: DetectionTable, table: DetectionTable) -> NDArray[np.intp]:
    """For each wanted detection its row in the table, or −1."""
    first, stop = (np.searchsorted(table.frames, wanted.frames, side) for side in ("left", "right"))
    rows = np.full(len(wanted), -1)
    for offset in range(int((stop - first).max(initial=0))):
        open_ = np.flatnonzero((rows < 0) & (first + offset < stop))
        own, theirs = wanted.rows[open_], table.rows[first[open_] + offset]
        same = box_iou(own["box"], theirs["box"]) >= SAME_DETECTION_IOU
        found = open_[same & (own["class_id"] == theirs["class_id"])]
        rows[found] = first[found] + offset
    return rows
