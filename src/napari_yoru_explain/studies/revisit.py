"""Come back to a saved event with its model and the very frame that it was measured on."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.figure import Figure

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.reading import SavedRun, check_frame
from napari_yoru_explain.sources.frames import Frames

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector
    from napari_yoru_explain.methods.subject import Subject


class Finding(NamedTuple):
    """What a study gives, once it is saved."""

    rows: list[dict[str, Any]]
    figure: Figure
    plot: Path
    arrays: Mapping[str, Any] = {}


class Revisit:
    """A run's videos and model are opened when they are first needed, unless they are given."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        detector: "Detector | None" = None,
        frames: Frames | None = None,
        video: Path | None = None,
        **options: Any,
    ) -> None:
        self.run, self.video, self.options = SavedRun.open(folder), video, options
        self.folder, self.header = self.run.folder, self.run.header
        self._detector, self._given = detector, frames
        self._sources: dict[str, Frames] = {}
        if detector:
            self.run.check_model(detector.info.sha256)

    @property
    def detector(self) -> "Detector":
        if self._detector is None:
            from napari_yoru_explain.runs.running import model_of

            self._detector = model_of(self.run, **self.options)
        return self._detector

    def event(self, name: str | None) -> Event:
        """The name may be left out if the run has one map."""
        found = self.run.finished([name] if name else None)
        if len(found) != 1:
            raise bad_setting(f"{self.folder} has {len(found)} maps: choose one, as in ev-0001.")
        return found[0]

    def frame(self, event: Event) -> Frame:
        name = event.row["video_id"]
        if name not in self._sources:
            self._sources = {name: self._given or self.run.frames(name, self.video)}
        return check_frame(event, self._sources[name])

    def subject(self, event: Event, frame: Frame) -> "Subject":
        from napari_yoru_explain.methods.subject import Subject

        return Subject.find(self.detector, frame, event.asked, self.header.settings)
