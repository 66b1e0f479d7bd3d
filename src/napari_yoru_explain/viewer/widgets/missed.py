"""Explain a drawn box, or one of the model's mistakes on labelled frames."""

import math

from qtpy.QtWidgets import QComboBox, QListWidget, QPushButton

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.studies.mistakes import Mistake
from napari_yoru_explain.viewer.actions.studying import list_mistakes
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, row, shrinkable, tip


class MissedPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.mistakes: list[Mistake] = []
        self.wanted = shrinkable(QComboBox(toolTip=tip("The class that should have been found.")))
        self.draw = QPushButton(
            "Draw a box",
            checkable=True,
            toolTip=tip("Drag around the animal. Its best candidate is explained."),
        )
        self.review = self.button(
            "List mistakes on the labelled frames",
            "Each mistake once, by its kind, worst first.",
            self._review,
        )
        self.list = QListWidget(
            toolTip=tip("Click one for its map."), visible=False, maximumHeight=130
        )
        self.lay_out(row(self.wanted, self.draw), self.review, self.list, margin=0)
        self.draw.toggled.connect(self._toggle)
        self.list.itemClicked.connect(self.guarded(self._explain))
        link.listen(self.canvas.pointer.tool_changed, self._on_tool)
        link.listen(self.state.model_changed, self._reset)
        link.listen(self.state.scene_changed, self._reset)
        self._reset()

    def _reset(self) -> None:
        detector, scene = self.state.detector, self.state.scene
        self.wanted.clear()
        for number, name in detector.info.class_names.items() if detector else ():
            self.wanted.addItem(name, number)
        self.review.setVisible(scene is not None and scene.labels is not None)
        self.list.hide()

    def _toggle(self, on: bool) -> None:
        pointer = self.canvas.pointer
        if on or pointer.tool == self._on_drag:
            pointer.set_tool(self._on_drag if on else None)

    def _on_tool(self) -> None:
        self.draw.setChecked(self.canvas.pointer.tool == self._on_drag)

    def _on_drag(self, box: Box, ended: bool) -> None:
        if scene := self.state.scene:
            class_id, name = self.wanted.currentData() or 0, self.wanted.currentText()
            scene.select(Detection(box, math.nan, class_id, name))
        if ended:
            self.draw.setChecked(False)
            self.workers.attempt(self.commands.explaining.explain_selected)

    def _review(self) -> None:
        self.commands.catch_up()
        scene, model = self.state.scene, self.state.model

        def show(found: list[Mistake]) -> None:
            if scene is self.state.scene and model is self.state.model:
                self._list(found)

        list_mistakes(self.commands, show, self.show_figure)

    def _list(self, found: list[Mistake]) -> None:
        self.mistakes, frames = found, self.state.require_scene().frames
        self.list.clear()
        for one in found:
            kind = one.kind.replace("_", " ")
            self.list.addItem(f"{kind}: {one.target.label}, {frames.name_of(one.frame_index)}")
            self.list.item(self.list.count() - 1).setToolTip(
                tip(f"IoU {one.iou:.2f}. {one.reason}")
            )
        self.list.setVisible(bool(found))

    def _explain(self) -> None:
        mistake = self.mistakes[self.list.currentRow()]
        self.state.require_scene().select(mistake.target, mistake.frame_index)
        self.commands.explaining.explain_selected()
