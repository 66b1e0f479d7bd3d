"""A saved run with its model and its frames, for measuring more about its events."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.settings import Installation
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import AS_RECORDED, PathLike, RunSource, Whereabouts
from napari_yoru_explain.store.reading import open_run

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector
    from napari_yoru_explain.methods.subject import Subject

SCORE_DRIFT = 0.02
"""How far a score may lie from the saved one. Another device, or its fp16, stays well within it."""


class ReopenedRun:
    """The model and the sources are opened when they are first needed, unless they are given."""

    def __init__(
        self,
        folder: PathLike,
        where: Whereabouts = AS_RECORDED,
        *,
        detector: "Detector | None" = None,
        frames: Mapping[str, Frames] | None = None,
        installation: Installation | None = None,
    ) -> None:
        self.saved = open_run(folder).with_maps_checked()
        self.folder: Path = self.saved.folder
        self.header = self.saved.header
        self._where, self._installation = where, installation or Installation()
        self._detector, self._frames = detector, frames or {}
        self._source: RunSource | None = None
        if detector is not None:
            self.detector()

    def detector(self) -> "Detector":
        from napari_yoru_explain.runs.reopening import detector_of

        yoru = self._installation.model_dump()
        self._detector = detector_of(self.saved, self._where, self._detector, **yoru)
        return self._detector

    def source(self, source_id: str) -> RunSource:
        """Only the last one stays open, since a decoder is large."""
        if self._source is None or self._source.record.source_id != source_id:
            if source_id in self._frames:
                self._source = RunSource(self.header.sources[source_id], self._frames[source_id])
            else:
                self._source = RunSource.find(self.saved, source_id, self._where)
        return self._source

    def event(self, name: str | None) -> Event:
        """The name may be left out if the run has one map."""
        found = self.saved.finished([name] if name else None)
        if len(found) != 1:
            raise bad_setting(f"{self.folder} has {len(found)} maps: choose one, as in ev-0001.")
        return found[0]

    def frame_of(self, event: Event) -> Frame:
        return self.source(event.row.video_id).frame_of(event)

    def subject_of(self, event: Event, frame: Frame) -> "Subject":
        """The event's detection, found again. It must still have the score that it had."""
        from napari_yoru_explain.methods.subject import Subject

        arena = None
        if (picture := event.arena_picture()) is not None:
            from napari_yoru_explain.methods.arena import Arena

            arena = Arena("given", picture)
        subject = Subject.find(self.detector(), frame, event.asked, self.header.settings, arena)
        saved, now = event.row.original_score, subject.original_score
        if saved is not None and abs(now - saved) > SCORE_DRIFT * max(abs(saved), 1):
            raise ExplainError(
                ErrorCode.SCORE_MISMATCH,
                f"{event.event_id} was made with a score of {saved:.4g}, and the model now gives "
                f"{now:.4g}: the frame or the model is not what it was.",
            )
        return subject
