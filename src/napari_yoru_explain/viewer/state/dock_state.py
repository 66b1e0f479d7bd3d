"""All that a viewer's dock shows and its user has chosen. Only the GUI thread changes it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.files import is_network_path
from napari_yoru_explain.core.settings import (
    DetectorOptions,
    Filter,
    Installation,
    Settings,
    SourceOptions,
)
from napari_yoru_explain.runs.speed import Speed
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import RESULT_OPTIONS
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.state.listing import Listing
from napari_yoru_explain.viewer.state.model import Model
from napari_yoru_explain.viewer.state.scene import Scene

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector


@dataclass(frozen=True)
class Snapshot:
    """What a click asks for. A worker gets this, and nothing that the user can change later."""

    frames: Frames
    reading: SourceOptions
    model: Model
    settings: Settings
    runs_folder: Path


class DockState:
    scene_changed = Signal()
    model_changed = Signal()
    """Another model has been chosen, or the chosen one has been loaded."""
    second_changed = Signal()
    changed = Signal()
    listed = Signal()
    """These two pass on the signals of whichever scene is current."""
    said = Signal(str)

    def __init__(self) -> None:
        self.settings = Draft(Settings)
        self.detector_options = Draft(DetectorOptions)
        self.source_options = Draft(SourceOptions)
        self.filter = Draft(Filter)
        self.status_filter: str | None = None
        self.frames_text, self.every = "", 1
        """The frames that the Find tab works on."""
        self.scene: Scene | None = None
        self.model_paths: list[Path] = []
        self.model: Model | None = None
        self.detector: Detector | None = None
        self.speed: Speed | None = None
        """These two are the chosen model's, once a worker has found them."""
        self.second_path: Path | None = None
        """The model that the chosen one is compared with."""
        self.chosen_runs_folder: Path | None = None
        self._introduced: WeakSet[Scene] = WeakSet()
        self._lister: Callable[[], Listing] | None = None

    def use_scene(self, scene: Scene | None) -> None:
        """Work on this scene. The first time, its run's settings and its model are taken too."""
        if self.scene is not None:
            self.scene.changed.disconnect(self.changed)
            self.scene.listed.disconnect(self._on_listed)
            self.scene.frames.close()
        self.scene, self.speed = scene, None
        if scene is not None:
            scene.changed.connect(self.changed)
            scene.listed.connect(self._on_listed)
            self.source_options.fill(scene.reading, set(SourceOptions.model_fields) - {"encoding"})
            self.take_choices_of(scene)
        self.scene_changed.emit()
        self._on_listed()
        self.changed.emit()

    def take_choices_of(self, scene: Scene) -> None:
        """List the scene's models, and choose its first unless the chosen one is among them."""
        is_new = scene not in self._introduced
        self._introduced.add(scene)
        if is_new and scene.settings is not None:
            self.take_settings(scene.settings)
        self.model_paths = list(dict.fromkeys([*self.model_paths, *scene.models]))
        is_among = self.model is not None and self.model.path in scene.models
        if scene.models and (not is_among or (is_new and scene.model_options)):
            self.choose_model(scene.models[0], again=False)
        else:
            self._tell_scene()

    def take_settings(self, of_run: Settings) -> None:
        """A picture on a network share is left for the user to enter, and so to trust."""
        picture = str(of_run.arena_picture or "")
        if is_network_path(picture):
            self.said.emit(f"The run's arena picture, {picture}, is on a share and is left out.")
            of_run = of_run.but(arena_picture=None)
        self.settings.fill(of_run)

    def choose_model(self, path: Path, *, again: bool = True) -> None:
        """With `again` the same file is read anew, since it may have been trained since."""
        self.model_paths = list(dict.fromkeys([*self.model_paths, path]))
        if self.scene is not None and path in self.scene.model_options:
            self.detector_options.fill(self.scene.model_options[path], RESULT_OPTIONS)
        options = self.detector_options.options()
        if again or self.model is None or (path, options) != (self.model.path, self.model.options):
            self._set_model(Model(path, options, self.source_options.options().encoding))
        else:
            self._tell_scene()

    def choose_second(self, path: Path | None) -> None:
        self.second_path = path
        self.second_changed.emit()

    def second_model(self) -> Model | None:
        """It is run with the options of the chosen one."""
        first = self.require_model()
        if self.second_path is None:
            return None
        return Model(self.second_path, first.options, first.encoding)

    def apply_options(self) -> None:
        """Make the scene and the chosen model follow the options that have been typed."""
        reading, options = self.source_options.options(), self.detector_options.options()
        if self.scene is not None:
            self.scene.read_as(reading)
        model = self.model
        if model is not None and (options, reading.encoding) != (model.options, model.encoding):
            self._set_model(Model(model.path, options, reading.encoding))

    def _set_model(self, model: Model | None) -> None:
        self.model, self.detector, self.speed = model, None, None
        self._tell_scene()
        self.model_changed.emit()

    def set_loaded(self, model: Model, detector: "Detector") -> None:
        if model is self.model:
            self.detector = detector
            self._tell_scene()
            self.model_changed.emit()

    def _tell_scene(self) -> None:
        if self.scene is not None:
            self.scene.use_model(self.model, self.detector.info.sha256 if self.detector else None)

    def forget_choices(self) -> None:
        """Go back to the defaults, and let go of the model. The scene stays."""
        self.settings.fill(Settings())
        self.detector_options.fill(DetectorOptions())
        self.filter.fill(Filter())
        self.status_filter, self.frames_text, self.every = None, "", 1
        self.model_paths, self.chosen_runs_folder = [], None
        self.second_path = None
        self._introduced.clear()
        self._set_model(None)

    def _on_listed(self) -> None:
        self._lister = None
        self.listed.emit()

    def lister(self) -> Callable[[], Listing]:
        """Gives the listing as it is now, on whichever thread has the time to make it."""
        scene = self.require_scene()
        self._lister = self._lister or cache(partial(Listing, scene.table, scene.events))
        return self._lister

    def row_filter(self) -> Callable[[Listing], NDArray[np.intp]]:
        """The filters as they are set now, for use on any thread."""
        return partial(Listing.passing, wanted=self.filter.options(), status=self.status_filter)

    @property
    def installation(self) -> Installation:
        options = self.detector_options.options()
        return Installation(yoru_python=options.yoru_python, yoru_dir=options.yoru_dir)

    @property
    def runs_folder(self) -> Path:
        """Where new runs go."""
        return self.chosen_runs_folder or self.require_scene().runs_folder

    def snapshot(self) -> Snapshot:
        scene, model = self.require_scene(), self.require_model()
        settings = self.settings.options()
        return Snapshot(scene.frames_for_work(), scene.reading, model, settings, self.runs_folder)

    def require_scene(self) -> Scene:
        if self.scene is None:
            raise bad_setting("Open a YORU project or a video first.")
        return self.scene

    def require_model(self) -> Model:
        if self.model is None:
            raise bad_setting("Choose a model first.")
        return self.model

    def require_selected(self) -> tuple[int, Detection]:
        """The selected detection with its frame. A frame's only detection needs no click."""
        scene = self.require_scene()
        if scene.selected is None and len(boxes := scene.boxes(scene.index)) == 1:
            scene.select(boxes[0])
        if scene.selected is None:
            raise bad_setting("Click a detection first.")
        return scene.index, scene.selected

    def require_finished(self) -> Event:
        event = self.require_scene().finished
        if event is None:
            raise bad_setting("Explain a detection first: this needs its finished map.")
        return event
