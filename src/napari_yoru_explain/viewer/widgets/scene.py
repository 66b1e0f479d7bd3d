"""The Scene tab: does the class come from the animal, or from its arena, place or company?"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.settings import SceneOptions
from napari_yoru_explain.viewer.actions.transplanting import (
    moved_animal,
    run_scene_test,
    trial_stack,
)
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.widgets.forms import Form
from napari_yoru_explain.viewer.widgets.moving import MovingPanel
from napari_yoru_explain.viewer.widgets.panel import (
    Link,
    Panel,
    folded,
    heading,
    label,
    open_outside,
    row,
)
from napari_yoru_explain.viewer.widgets.silhouettes import SilhouettesPanel

if TYPE_CHECKING:
    from napari_yoru_explain.studies.scene.result import SceneResult
    from napari_yoru_explain.studies.scene.trials import Trial


class ScenePanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        options = Draft(SceneOptions)
        self.options = Form(link, options)
        self.test = self.button(
            "Test the scene",
            "Move a sample of animals to other arenas, places and company.",
            lambda: run_scene_test(self.commands, options.options()),
        )
        self.step = self.button(
            "Step through the trials",
            "Open them as a stack, strongest first. Each can be explained like a frame.",
            lambda: self.commands.open(partial(trial_stack, self._result)),
        )
        self.sheet = self.button("Sheet", "Open the sheet of pictures.", self._open_sheet)
        self.explain = self.button(
            "Explain this trial",
            "Map what the moved animal's score depends on.",
            self.commands.explaining.explain_selected,
        )
        self.export = self.button(
            "Write counter-examples…",
            "Training frames in which the scene no longer tells the class.",
            partial(self.ask, "Folder for the counter-examples", self._write_counter_examples),
        )
        self.verdicts, self.details, self.trial = label(), label(), label()
        self._results = row(self.step, self.sheet), folded("In full", self.details)
        self.moving, self.silhouettes = MovingPanel(link, options), SilhouettesPanel(link, options)
        self.lay_out(
            heading("Is it the animal, or the scene?"),
            self.test,
            self.verdicts,
            *self._results,
            self.export,
            self.trial,
            self.explain,
            heading("Try it by hand"),
            self.moving,
            heading("What is cut out?"),
            self.silhouettes,
            folded("Options", self.options.native),
        )
        self._trial: Trial | None = None
        link.listen(self.state.changed, self._show)
        self._show()

    @property
    def _result(self) -> "SceneResult":
        result = self.state.require_scene().transplanting.result
        assert result is not None
        return result

    def _show(self) -> None:
        scene = self.state.scene
        result = scene.transplanting.result if scene else None
        trial = None
        if scene is not None and scene.transplanting.trials:
            trial = scene.transplanting.trials[scene.index]
        if result is not None:
            self.verdicts.setText(result.in_brief)
            self.details.setText(result.text)
            self.step.setEnabled(bool(result.trials) and trial is None)
        for widget in (self.verdicts, *self._results):
            widget.setVisible(result is not None)
        self.export.setVisible(result is not None and bool(result.dependences))
        self.test.setVisible(trial is None)
        self.trial.setVisible(trial is not None)
        self.explain.setVisible(trial is not None)
        before, self._trial = self._trial, trial
        if scene is not None and trial is not None and trial is not before:
            self.trial.setText(trial.text)
            scene.select(moved_animal(trial))

    def _write_counter_examples(self, folder: Path) -> None:
        from napari_yoru_explain.viewer.actions.improving import write_counter_examples

        write_counter_examples(self.commands, self._result, folder)

    def _open_sheet(self) -> None:
        from napari_yoru_explain.studies.scene.files import SHEET

        assert self._result.folder is not None
        sheet = self._result.folder / SHEET
        if not open_outside(sheet):
            self.state.said.emit(f"No program opens {sheet}.")
