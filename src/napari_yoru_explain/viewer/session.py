"""What the dock's panels share: the scene, the model, the settings and the background jobs."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from psygnal import Signal

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.environment import give_back_memory
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import DetectorOptions, Filter, Settings
from napari_yoru_explain.runs.wording import counted
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import read_detections
from napari_yoru_explain.viewer.jobs import Jobs, Work
from napari_yoru_explain.viewer.listing import Listing
from napari_yoru_explain.viewer.model import Model
from napari_yoru_explain.viewer.scene import Scene
from napari_yoru_explain.viewer.stage import stage_of

_LISTING_SECONDS = 0.7


class Session:
    said = Signal(str)
    model_loaded = Signal()
    scene_changed = Signal()
    changed = Signal()
    listed = Signal()
    """These two pass on the signals of whichever scene is current."""
    settings_changed = Signal()
    settings_wanted = Signal(Settings)

    def __init__(self, viewer: Any) -> None:
        self.stage, self.jobs = stage_of(viewer), Jobs()
        self.model: Model | None = None
        self.scene: Scene | None = None
        # The panels that hold these values put their own readers here.
        self.settings: Callable[[], Settings] = Settings
        self.installation: Callable[[], dict[str, Any]] = dict
        self.encoding: Callable[[], str] = lambda: "utf-8"
        self.chosen_frames: Callable[[], list[int] | None] = lambda: None
        self.wanted_rows: Callable[[Listing], Any] = lambda listing: listing.passing(Filter())
        self.before_work: Callable[[], None] = lambda: None
        self._lister: Callable[[], Listing] | None = None
        self.listed.connect(self._forget_listing)
        self._searched_by: WeakKeyDictionary[Scene, Model | None] = WeakKeyDictionary()
        self._frames: tuple[Any, Frames] | None = None
        self._compared: Any = None
        self.closing = ExitStack()
        """What is undone when the dock is closed."""
        self.closing.callback(self._let_go)
        self.listen(self.stage.scene_changed, self.follow_stage)

    def listen(self, signal: Any, slot: Callable[..., object]) -> None:
        """For the signals of the viewer and its stage, which outlive the dock."""
        signal.connect(slot)
        self.closing.callback(signal.disconnect, slot)

    def _let_go(self) -> None:
        self.jobs.close()
        self._listen_to(None)
        if self.stage.viewer is not None:
            self.stage.pointer.set_tool(None)

    def _listen_to(self, scene: Scene | None) -> None:
        if self.scene is not None:
            self.scene.changed.disconnect(self._on_changed)
            self.scene.listed.disconnect(self.listed)
        self.scene = scene
        if scene is not None:
            scene.changed.connect(self._on_changed)
            scene.listed.connect(self.listed)

    def follow_stage(self) -> None:
        self._listen_to(scene := self.stage.scene)
        self.scene_changed.emit()
        self.listed.emit()
        self._on_changed()
        if scene is not None:
            notes = [scene.note, scene.file.note if scene.file is not None else ""]
            notes += [f"The model sees {scene.frames.conversion}."] * bool(scene.frames.conversion)
            self.said.emit(" ".join(notes).strip())

    def need_scene(self) -> Scene:
        self.before_work()
        if self.scene is None:
            raise bad_setting("Open a YORU project or a video first.")
        return self.scene

    def lister(self) -> Callable[[], Listing]:
        """Gives the listing as it is now, on whichever thread has the time to make it."""
        assert self.scene is not None
        self._lister = self._lister or cache(partial(Listing, self.scene.table, self.scene.events))
        return self._lister

    def _forget_listing(self) -> None:
        self._lister = None

    def need_model(self) -> Model:
        if self.model is None:
            raise bad_setting("Choose a model first.")
        return self.model

    def need_selected(self) -> tuple[int, Detection]:
        """Or, if nothing is, the only detection on the frame."""
        scene = self.need_scene()
        if scene.selected is None and len(boxes := scene.boxes(scene.index)) == 1:
            scene.select(boxes[0])
        if scene.selected is None:
            raise bad_setting("Click a detection first.")
        return scene.index, scene.selected

    def frames(self, scene: Scene) -> Frames:
        """For jobs: flipped, and with a decoder apart from the viewer's, which is large."""
        kept = self._frames
        if kept is None or kept[0] != (scene, scene.flip):
            if kept is not None:
                kept[1].close()
            kept = self._frames = (scene, scene.flip), scene.frames.flipped(scene.flip)
        return kept[1]

    def choose_model(self, path: Path | None, options: DetectorOptions) -> None:
        if (path, options) == (self.model and self.model.path, self.model and self.model.options):
            return
        self.model = model = Model(path, options) if path else None
        self.model_loaded.emit()
        self._on_changed()
        if model is not None:
            self.said.emit(f"Loading {model.path.name}…")
            self.jobs.latest("model", model.get, lambda _: self._on_loaded(model))

    def _on_loaded(self, model: Model) -> None:
        if model is self.model and model.detector is not None:
            info = model.detector.info
            self.said.emit(
                f"{info.family} on {info.device}: {', '.join(info.class_names.values())}."
            )
            self.model_loaded.emit()
            self._on_changed()

    def _on_changed(self) -> None:
        scene, model = self.scene, self.model
        if scene is not None and self._searched_by.get(scene) is not model:
            self._searched_by[scene] = model
            scene.forget_found()
        if scene is not None and model and model.detector and scene.frames.kind != "absent":
            if not scene.knows([scene.index]).all():
                self._detect_here(scene, model)
            if self._compared != (now := (scene, model, scene.file, scene.flip)):
                self._compared = now
                self.jobs.post(partial(self._meet, now))
        self.changed.emit()

    def _meet(self, pairing: Any) -> None:
        """Not at once, since a reader may still be adding the scene's layers."""
        scene, model, file, flip = pairing
        if pairing == self._compared:
            self.stage.show_boxes(scene)
            work = partial(self._acquaint, model, scene.frames.flipped(flip), file)
            self.jobs.latest("acquaint", work, partial(self._on_compared, pairing))

    @staticmethod
    def _acquaint(model: Model, frames: Frames, file: DetectionTable | None) -> Any:
        from napari_yoru_explain.runs.agreement import agreement

        model.warm_up(frames[0])
        compared = None if file is None else agreement(model.get(), frames, file)
        frames.close()
        give_back_memory()
        return compared

    def _on_compared(self, asked: Any, compared: Any) -> None:
        """Boxes that the model does not find again could not be explained."""
        scene = self.scene
        if scene is not None and compared and asked == self._compared:
            agrees = compared["n_reproduced"] == compared["n_rows"] or compared["better_flip"]
            scene.set_file(scene.file, use=bool(agrees))
            self.said.emit(compared["message"] + " The model's own are shown." * (not agrees))

    def _detect_here(self, scene: Scene, model: Model) -> None:
        index, frames = scene.index, self.frames(scene)

        def detect() -> DetectionTable | None:
            if scene.searched[index]:
                return None
            return DetectionTable.of("", ((index, one) for one in model.detect(frames[index])))

        self.jobs.latest("detect", detect, partial(self._keep_found, scene, model, frames, [index]))

    def _keep_found(
        self, scene: Scene, model: Model, frames: Frames, numbers: Sequence[int], found: Any
    ) -> None:
        if (
            found is not None
            and self._searched_by.get(scene) is model
            and frames.flip == scene.flip
        ):
            scene.add_found(numbers, found)

    def detect(self, numbers: Sequence[int]) -> None:
        scene, model = self.need_scene(), self.need_model()
        scene.set_file(scene.file, use=False)
        self._compared = scene, model, scene.file, scene.flip
        self.stage.show_boxes(scene)
        self.jobs.queue("Detecting", self._detecting(scene, model, numbers))

    def _detecting(self, scene: Scene, model: Model, numbers: Sequence[int]) -> Work:
        frames, listed = scene.frames.flipped(scene.flip), time.monotonic()
        left = [index for index in numbers if not scene.searched[index]]
        found: dict[int, list[Detection]] = {}
        for done, index in enumerate(left, 1):
            found[index] = model.detect(frames[index])
            if done == len(left) or time.monotonic() - listed > _LISTING_SECONDS:
                table = DetectionTable.of("", ((i, one) for i in found for one in found[i]))
                yield partial(self._keep_found, scene, model, frames, list(found), table)
                found, listed = {}, time.monotonic()
            yield Progress(f"frame {index}", done / len(left))
        yield partial(self.said.emit, f"Looked at {counted(len(numbers), 'frame')}.")

    def load_table(self, path: Path) -> None:
        scene, encoding = self.need_scene(), self.encoding()

        def show(table: DetectionTable) -> None:
            scene.set_file(table, use=True)
            self.stage.show_boxes(scene)
            self.said.emit(f"{counted(len(table), 'detection')} in {table.name}. {table.note}")

        self.jobs.latest("table", partial(read_detections, path, scene.frames, encoding), show)

    def open(self, opener: Callable[[], Scene]) -> None:
        self.said.emit("Opening…")
        self.jobs.latest("open", opener, self.stage.show)
