"""Score models on the labelled frames, and write frames for training, in the background."""

from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.settings import CounterExampleOptions, LabelNextOptions
from napari_yoru_explain.studies.improving.counter_examples import (
    CounterExamples,
    counter_example_steps,
)
from napari_yoru_explain.studies.improving.label_next import Chosen, label_next_steps
from napari_yoru_explain.studies.improving.mistakes import Mistake
from napari_yoru_explain.studies.improving.reviewing import (
    Assessment,
    assess_steps,
    save_assessment,
)
from napari_yoru_explain.studies.saving import Finding
from napari_yoru_explain.studies.scene.result import SceneResult
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.actions.workers import Job
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.model import Model


def assess(
    actions: Actions,
    second: Model | None,
    on_assessed: Callable[[Assessment], object],
    show: Callable[[Any], object],
) -> None:
    """The result is saved in the run that explaining one of the chosen model's mistakes adds to."""
    state = actions.state
    asked, labels = state.snapshot(), state.require_scene().labels
    if labels is None:
        raise bad_setting("This source has no labels: open a YORU project.")
    models = [asked.model] if second is None else [asked.model, second]

    def work(folder: Path | None) -> Generator[object, None, Finding[Any] | None]:
        detectors = [model.load() for model in models]
        found = yield from assess_steps(detectors, asked.frames, labels, asked.settings)
        yield found
        return None if folder is None else save_assessment(folder, found)

    def on_result(result: Assessment | Finding[Any]) -> None:
        if isinstance(result, Assessment):
            on_assessed(result)
        else:
            state.said.emit(f"Saved with the run, in {result.plot.parent.name}.")
            show(result.figure)

    def start(maps: MapSet) -> None:
        actions.workers.queue(Job("Scoring", work(maps.folder), on_result))

    actions.explaining.explain([], asked, start)


def explain_mistake(actions: Actions, mistake: Mistake, model: Model) -> None:
    """With the model that made it, which need not be the chosen one."""
    actions.state.require_scene().select(mistake.target, mistake.frame_index)
    asked = replace(actions.state.snapshot(), model=model)
    actions.explaining.explain([(mistake.frame_index, mistake.target)], asked)


def choose_frames(
    actions: Actions,
    parent: Path,
    options: LabelNextOptions,
    second: Model | None,
    on_chosen: Callable[[Chosen], object],
) -> None:
    asked = actions.state.snapshot()
    models = [asked.model] if second is None else [asked.model, second]

    def work() -> Generator[object, None, Chosen]:
        detectors = [model.load() for model in models]
        out = new_folder(parent, "label-next")
        return (yield from label_next_steps(detectors, [asked.frames], out, options))

    actions.workers.queue(Job("Choosing frames", work(), on_chosen))


def write_counter_examples(actions: Actions, result: SceneResult, parent: Path) -> None:
    state = actions.state
    encoding = state.require_model().encoding

    def work() -> Generator[object, None, CounterExamples]:
        out = new_folder(parent, "counter-examples")
        return (yield from counter_example_steps(result, out, CounterExampleOptions(), encoding))

    def say(made: CounterExamples) -> None:
        state.said.emit(f"{made.text} They are in {made.folder}.")

    actions.workers.queue(Job("Writing counter-examples", work(), say))


def new_folder(parent: Path, name: str) -> Path:
    """The folder that the user chose if it is empty, and else a new one inside it."""
    if not parent.exists() or not any(parent.iterdir()):
        return parent
    folders = (parent / f"{name}-{number}" for number in range(1, 1_000_000))
    return next(folder for folder in folders if not folder.exists())
