"""Explain a drawn box, or one of the model's mistakes on labelled frames."""

import math
from typing import Any

from qtpy.QtWidgets import QComboBox, QListWidget, QPushButton

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.runs.wording import counted
from napari_yoru_explain.studies.mistakes import Mistake, mistake_steps, save_mistakes
from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.jobs import Work
from napari_yoru_explain.viewer.panels.parts import Panel, row, shrinkable, tip
from napari_yoru_explain.viewer.session import Session


class MissedPanel(Panel):
    def __init__(self, session: Session, explainer: Explainer) -> None:
        super().__init__(session)
        self.explainer = explainer
        self.mistakes: list[Mistake] = []
        self.wanted = shrinkable(QComboBox(toolTip=tip("The class that should have been found.")))
        self.draw = QPushButton(
            "Draw a box",
            checkable=True,
            toolTip=tip("Drag around the animal. Its best candidate is explained."),
        )
        self.review = self.button(
            "List mistakes on the labelled frames",
            "Misses, false alarms and wrong classes, worst first.",
            self._review,
        )
        self.list = QListWidget(
            toolTip=tip("Click one for its map."), visible=False, maximumHeight=130
        )
        self.lay_out(row(self.wanted, self.draw), self.review, self.list, margin=0)
        self.draw.toggled.connect(self._toggle)
        self.list.itemClicked.connect(self.guarded(self._explain))
        session.listen(session.stage.pointer.tool_changed, self._on_tool)
        session.model_loaded.connect(self._reset)
        session.scene_changed.connect(self._reset)
        self._reset()

    def _reset(self) -> None:
        model, scene = self.session.model, self.session.scene
        self.wanted.clear()
        for number, name in (
            model.detector.info.class_names.items() if model and model.detector else ()
        ):
            self.wanted.addItem(name, number)
        self.review.setVisible(scene is not None and scene.labels is not None)
        self.list.hide()

    def _toggle(self, on: bool) -> None:
        pointer = self.session.stage.pointer
        if on or pointer.tool == self._on_drag:
            pointer.set_tool(self._on_drag if on else None)

    def _on_tool(self) -> None:
        self.draw.setChecked(self.session.stage.pointer.tool == self._on_drag)

    def _on_drag(self, box: Box, ended: bool) -> None:
        if scene := self.session.scene:
            scene.select(
                Detection(box, math.nan, self.wanted.currentData() or 0, self.wanted.currentText())
            )
        if ended:
            self.draw.setChecked(False)
            self.session.jobs.attempt(self.explainer.explain_selected)

    def _review(self) -> None:
        scene, model = self.session.need_scene(), self.session.need_model()
        labels, settings, frames = scene.labels, self.session.settings(), self.session.frames(scene)
        if labels is None:
            raise bad_setting("This source has no labels: open a YORU project.")

        def work() -> Work:
            found = yield from mistake_steps(model.get(), frames, labels, settings)
            yield lambda: self._list(found)
            maps = yield from self.explainer.work(scene, model, settings, [])
            return maps.folder and save_mistakes(maps.folder, found, frames)

        def show(finding: Any) -> None:
            seen = counted(len(labels.labelled), "labelled frame")
            self.session.said.emit(f"{counted(len(self.mistakes), 'mistake')} on {seen}.")
            if finding and finding.rows:
                self.show_figure("Mistakes", finding.figure)

        self.session.jobs.queue("Listing mistakes", work(), show)

    def _list(self, found: list[Mistake]) -> None:
        self.mistakes = found
        self.list.clear()
        self.list.addItems(
            [
                f"{one.kind.replace('_', ' ')}: {one.target.label}, frame {one.frame_index}"
                for one in found
            ]
        )
        self.list.setVisible(bool(found))

    def _explain(self) -> None:
        mistake = self.mistakes[self.list.currentRow()]
        self.session.need_scene().select(mistake.target, mistake.frame_index)
        self.explainer.explain_selected()
