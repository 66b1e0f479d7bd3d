"""Run the scene test, cut a frame's animals out, and move them by hand."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box, iou
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import SceneOptions
from napari_yoru_explain.sources.opening import Source
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.actions.workers import Job
from napari_yoru_explain.viewer.state.scene import Scene

# These bring torch with them, so only workers import them.
if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector
    from napari_yoru_explain.methods.arena import Arena
    from napari_yoru_explain.methods.cutouts import CutFrame
    from napari_yoru_explain.methods.transplants import Answer, Transplant
    from napari_yoru_explain.studies.scene.result import SceneResult
    from napari_yoru_explain.studies.scene.trials import Trial


def run_scene_test(actions: Actions, options: SceneOptions) -> None:
    """The result is kept with the source that it is about, whatever is shown by then."""
    actions.catch_up()
    state = actions.state
    scene, asked = state.require_scene(), state.snapshot()
    corrections = scene.transplanting.corrections(scene.flip)
    silhouettes = {(0, index): labels for index, labels in corrections.items()}

    def work() -> Generator[Progress, None, "SceneResult"]:
        detector = asked.model.load()
        from napari_yoru_explain.studies.scene.files import new_folder_in
        from napari_yoru_explain.studies.scene.steps import scene_steps

        out = new_folder_in(asked.runs_folder)
        steps = scene_steps(detector, asked.frames, options, out=out, silhouettes=silhouettes)
        return (yield from steps)

    def keep(result: "SceneResult") -> None:
        scene.transplanting.result = result
        scene.changed.emit()
        state.said.emit(f"The scene test is saved in {result.folder}.")

    actions.workers.queue(Job("Testing the scene", work(), keep))


def trial_stack(result: "SceneResult") -> Scene:
    """The trials as a source, strongest first, with the boxes that the model reported."""
    from napari_yoru_explain.studies.scene.result import frames_of

    trials = result.strongest_first()
    found = ((index, one) for index, trial in enumerate(trials) for one in trial.answer.reported)
    table = DetectionTable.of(f"the scene test of {result.header.model_name}", found)
    stack = Scene(Source(frames_of(trials), table))
    stack.transplanting.result, stack.transplanting.trials = result, trials
    if result.folder is not None:
        stack.runs_folder = result.folder / "runs"
    return stack


def moved_animal(trial: "Trial") -> Detection:
    """The detection to explain. Where there is none, the best candidate is sought in its box."""
    if trial.answer.found is None:
        return replace(trial.boxes[0], confidence=math.nan)
    return trial.answer.found


@dataclass(frozen=True)
class Cut:
    """The current frame, taken apart."""

    index: int
    frame: "CutFrame"
    detector: "Detector"
    arena: "Arena"
    """That of the whole source."""


def cut_out(actions: Actions, picture: Path | None, then: Callable[[Cut], object]) -> None:
    """With the user's corrections, if there are any. `then` is called if the source still shows."""
    actions.catch_up()
    state = actions.state
    scene, asked = state.require_scene(), state.snapshot()
    known, index, made_with = (
        scene.transplanting,
        scene.index,
        (asked.model, asked.reading, picture),
    )
    earlier = known.arena if known.arena_made_with == made_with and picture is None else None
    corrected = known.corrections(scene.flip).get(index)

    def work() -> Generator[Progress, None, Cut]:
        detector, frame = asked.model.load(), asked.frames[index]
        from napari_yoru_explain.methods.cutouts import CutFrame
        from napari_yoru_explain.runs.arenas import arena_steps

        arena = earlier or (yield from arena_steps(detector, asked.frames, picture))
        parts = CutFrame.of(frame, detector.detect(frame), arena, corrected)
        return Cut(index, parts, detector, arena)

    def keep(cut: Cut) -> None:
        known.arena, known.arena_made_with = cut.arena, made_with
        if scene is state.scene and scene.reading == asked.reading:
            then(cut)

    actions.workers.queue(Job("Cutting the animals out", work(), keep))


class Moved(NamedTuple):
    picture: Frame
    animal: Detection
    answer: "Answer"


@dataclass(frozen=True)
class Arrangement:
    """One frame's animals as the user has arranged them so far."""

    detector: "Detector"
    transplant: "Transplant"

    @classmethod
    def of(cls, cut: Cut, selected: Detection) -> "Arrangement":
        from napari_yoru_explain.methods.transplants import Transplant

        cutout = cut.frame.cutout_of(selected)
        if cutout is None:
            raise bad_setting(
                "This animal has no silhouette: the model does not detect it, or it looks like "
                "the floor. Show the silhouettes, and paint it."
            )
        return cls(cut.detector, Transplant.at_home(cut.frame, cutout))

    @property
    def box(self) -> Box:
        return self.transplant.animal.detection.box

    def moved_to(self, box: Box) -> "Arrangement | None":
        """None if the animal would lie on another."""
        moved = self.transplant.moved_to(np.array(box.centre))
        return None if moved is None else replace(self, transplant=moved)

    def rubbed(self, box: Box) -> "Arrangement":
        """Without the neighbours that this box touches. It may be as thin as a line."""
        stroke = Box(*np.add(box, (-1, -1, 1, 1)))
        left = [one for one in self.transplant.neighbours if not iou(stroke, one.detection.box)]
        return replace(self, transplant=replace(self.transplant, neighbours=left))

    def measure(self) -> Moved:
        """This runs in a worker."""
        from napari_yoru_explain.methods.transplants import answer_to

        answer = answer_to(self.detector, self.transplant)
        return Moved(self.transplant.picture(), self.transplant.animal.detection, answer)
