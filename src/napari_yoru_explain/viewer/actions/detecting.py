"""Load the chosen model, and find its boxes on the frames that the user looks at or asks for."""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import SourceOptions
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.runs.speed import Speed
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.viewer.actions.workers import Job
from napari_yoru_explain.viewer.state.model import Model
from napari_yoru_explain.viewer.state.scene import Scene

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector
    from napari_yoru_explain.runs.agreement import Agreement
    from napari_yoru_explain.viewer.actions.actions import Actions

_LISTING_SECONDS = 0.7


@dataclass(frozen=True)
class Found:
    """A model's detections on some frames, read in one way."""

    model: Model
    reading: SourceOptions
    frames: Sequence[int]
    table: DetectionTable


def detect(
    model: Model, frames: Frames, reading: SourceOptions, numbers: Sequence[int]
) -> Generator[Progress | Found, None, None]:
    """Yields what it has found every so often, so that the timeline fills in."""
    listed, found = time.monotonic(), dict[int, list[Detection]]()
    for done, index in enumerate(numbers, 1):
        found[index] = model.load().detect(frames[index])
        if done == len(numbers) or time.monotonic() - listed > _LISTING_SECONDS:
            table = DetectionTable.of("", ((i, one) for i in found for one in found[i]))
            yield Found(model, reading, list(found), table)
            found, listed = {}, time.monotonic()
        yield Progress(f"frame {index}", done / len(numbers))


def _load(model: Model) -> tuple["Detector", str]:
    """The detector, and a sentence about it."""
    from napari_yoru_explain.detectors.devices import why_on_cpu

    detector = model.load()
    info = detector.info
    text = f"{info.family} on {info.device}: {', '.join(info.class_names.values())}."
    is_unwanted_cpu = info.device == "cpu" and model.options.device == "auto"
    return detector, f"{text} {why_on_cpu()}".strip() if is_unwanted_cpu else text


def _prepare(
    model: Model, frames: Frames, file: DetectionTable | None
) -> tuple[Speed, "Agreement | None"]:
    """Do now what the first map would wait for, and compare the file's boxes with the model's."""
    from napari_yoru_explain.runs import running  # noqa: F401
    from napari_yoru_explain.runs.agreement import agreement
    from napari_yoru_explain.store.header import software

    detector = model.load()
    speed = Speed.measured(detector, frames[0])
    software()
    compared = None if file is None else agreement(detector, frames, file)
    frames.close()
    return speed, compared


class Detecting:
    def __init__(self, actions: "Actions") -> None:
        self.actions, self.state, self.workers = actions, actions.state, actions.workers
        self._loading: Model | None = None
        self._prepared: WeakKeyDictionary[Scene, object] = WeakKeyDictionary()
        self._frames: WeakKeyDictionary[Scene, tuple[SourceOptions, Frames]] = WeakKeyDictionary()
        """For the frame that is looked at: a decoder that keeps its place from step to step."""
        for signal in (self.state.changed, self.state.model_changed):
            actions.listen(signal, self.follow_state)
        actions.listen(self.state.scene_changed, self._on_scene)

    def _on_scene(self) -> None:
        for _, frames in self._frames.values():
            frames.close()
        self._frames.clear()
        self._prepared.clear()

    def follow_state(self) -> None:
        """Start whatever the current model and frame still lack."""
        scene, model = self.state.scene, self.state.model
        if model is not self._loading:
            self._loading = model
            self._prepared.clear()
            if model is not None:
                self.state.said.emit(f"Loading {model.path.name}…")
                self.workers.latest("model", partial(_load, model), partial(self._on_loaded, model))
        if scene is None or model is None or not self.state.detector:
            return
        if scene.frames.kind == "absent":
            return
        if not scene.known[scene.index]:
            self._detect_here(scene, model)
        if self._prepared.get(scene) != (pairing := self._pairing(scene)):
            self._prepared[scene] = pairing
            # Not at once, since a reader may still be adding the scene's layers.
            self.workers.soon(partial(self._start_preparing, scene, model, pairing))

    def _pairing(self, scene: Scene) -> object:
        return self.state.model, scene.file, scene.flip, scene.frames.decoding

    def _on_loaded(self, model: Model, loaded: tuple["Detector", str]) -> None:
        detector, text = loaded
        if model is self.state.model:
            note = self.state.scene.note if self.state.scene else ""
            self.state.said.emit(f"{text} {note}".strip())
            self.state.set_loaded(model, detector)

    def _start_preparing(self, scene: Scene, model: Model, pairing: object) -> None:
        if self._prepared.get(scene) == pairing:
            self.actions.canvas.show_boxes(scene)
            work = partial(_prepare, model, scene.frames_for_work(), scene.file)
            self.workers.latest("prepare", work, partial(self._on_prepared, scene, pairing))

    def _on_prepared(
        self, scene: Scene, pairing: object, result: tuple[Speed, "Agreement | None"]
    ) -> None:
        if self._prepared.get(scene) != pairing:
            return
        self.state.speed, compared = result
        if compared is not None:  # boxes that the model does not find again could not be explained
            scene.set_file(scene.file, use=compared.is_usable)
            ending = "" if compared.is_usable else " The model's own are shown."
            self.state.said.emit(compared.message + ending)

    def _detect_here(self, scene: Scene, model: Model) -> None:
        reading = scene.reading
        if scene not in self._frames or self._frames[scene][0] != reading:
            self._frames[scene] = reading, scene.frames_for_work()
        work = detect(model, self._frames[scene][1], reading, [scene.index])
        self.workers.latest("detect", partial(next, work), partial(self._keep, scene))

    def _keep(self, scene: Scene, found: object) -> None:
        if not isinstance(found, Found) or found.model is not scene.found_by:
            return
        if found.reading == scene.reading and not scene.searched[found.frames].all():
            scene.add_found(found.frames, found.table)

    def detect(self, numbers: Sequence[int], then: Callable[[], object] | None = None) -> None:
        """Show the model's own boxes, and find those of these frames."""
        self.actions.catch_up()
        scene, model = self.state.require_scene(), self.state.require_model()
        scene.set_file(scene.file, use=False)
        self._prepared[scene] = self._pairing(scene)
        self.actions.canvas.show_boxes(scene)
        left = [index for index in numbers if not scene.searched[index]]

        def end() -> None:
            if scene.searched[list(numbers)].all():
                self.state.said.emit(f"Looked at {counted(len(numbers), 'frame')}.")
                if then is not None:
                    then()

        work = detect(model, scene.frames_for_work(), scene.reading, left)
        self.workers.queue(Job("Detecting", work, partial(self._keep, scene), end))
