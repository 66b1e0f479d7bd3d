"""Pictures of a map that is still filling in."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from napari_yoru_explain.runs.event import Event, detection_columns
from napari_yoru_explain.viewer.jobs import Work

if TYPE_CHECKING:
    from napari_yoru_explain.runs.running import Step

_SECONDS = 0.4
_SHARE = 0.05  # of the time at most, since the pictures of a large frame are dear


class Filling:
    def __init__(self) -> None:
        self._due, self._complete = 0.0, False

    def picture(self, step: "Step", show: Callable[[Event], object]) -> Work:
        """Show the map so far, as an event without an id, if that is worth it now."""
        progress, start = step.progress, time.monotonic()
        if progress is None or not hasattr(progress, "snapshot"):
            return
        complete = progress.stage != "map"  # the later stages do not change it
        if self._complete if complete else start < self._due:
            return
        result = progress.snapshot()
        row = {"status": "ok", "method": "occlusion", "frame_index": step.request.frame_index}
        yield partial(show, Event(row | detection_columns(result.subject.detection), result.maps()))
        self._due = start + max(_SECONDS, (time.monotonic() - start) / _SHARE)
        self._complete = complete
