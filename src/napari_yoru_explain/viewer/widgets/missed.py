"""Explain a box that the user draws around a missed animal."""

import math

from qtpy.QtWidgets import QComboBox, QPushButton

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, row, shrinkable, tip


class MissedPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.wanted = shrinkable(QComboBox(toolTip=tip("The class that should have been found.")))
        self.draw = QPushButton(
            "Draw a box",
            checkable=True,
            toolTip=tip("Drag around the animal. Its best candidate is explained."),
        )
        self.lay_out(row(self.wanted, self.draw), margin=0)
        self.draw.toggled.connect(self._toggle)
        link.listen(self.canvas.pointer.tool_changed, self._on_tool)
        link.listen(self.state.model_changed, self._reset)
        self._reset()

    def _reset(self) -> None:
        detector = self.state.detector
        self.wanted.clear()
        for number, name in detector.info.class_names.items() if detector else ():
            self.wanted.addItem(name, number)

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
