"""Drag a rectangle over the frame, and see the selected detection's score follow."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QPushButton

from napari_yoru_explain.core.boxes import Box, Outline, Rect
from napari_yoru_explain.export.palette import MOVED
from napari_yoru_explain.viewer.actions.probing import Probed, Prober
from napari_yoru_explain.viewer.canvas.layers import to_layer
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, label, tip

_HINT = "Drag a rectangle over the frame. Drag inside it to move it."


class Probe(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.switch = QPushButton("Probe with a rectangle", checkable=True, toolTip=tip(_HINT))
        self.text = label()
        self.lay_out(self.switch, self.text, margin=0)
        self._layer: Any = None
        self._prober: Prober | None = None
        self._rect = Rect(0, 0, 0, 0)
        self.switch.toggled.connect(self.guarded(self._toggle))
        link.listen(self.state.scene_changed, self._switch_off)
        link.listen(self.state.changed, self._forget_if_stale)
        link.listen(self.canvas.pointer.tool_changed, self._on_tool)

    def _switch_off(self) -> None:
        self.switch.setChecked(False)

    def _on_tool(self) -> None:
        if self.canvas.pointer.tool != self._on_drag:
            self._switch_off()

    def hideEvent(self, event: Any) -> None:
        self._switch_off()

    def _toggle(self) -> None:
        pointer, on = self.canvas.pointer, self.switch.isChecked()
        self._prober = None
        self.text.setText(_HINT if on else "")
        if on or pointer.tool == self._on_drag:
            pointer.set_tool(self._on_drag if on else None)
        if not on and self._layer in self.canvas.viewer.layers:
            self.canvas.viewer.layers.remove(self._layer)

    def _forget_if_stale(self) -> None:
        """A score must not stay beside another frame or animal."""
        scene, prober = self.state.scene, self._prober
        if scene and prober and (scene.index, scene.selected) != prober.target:
            self._prober = None
            self.text.setText(_HINT)

    def _on_drag(self, box: Box, ended: bool) -> None:
        if ended:
            self.canvas.pointer.movable = box
        self.workers.attempt(partial(self._measure, box))

    def _measure(self, box: Box) -> None:
        self.commands.catch_up()
        target, asked = self.state.require_selected(), self.state.snapshot()
        if self._prober is None or not self._prober.serves(asked, target):
            self._prober = Prober(asked, target)
        self._rect = box.pixels(asked.frames.shape_of(target[0]))
        if min(self._rect.shape) > 0:
            self._draw(None)
            work = partial(self._prober.measure, self._rect)
            self.workers.latest("probe", work, partial(self._show, self._prober))

    def _show(self, prober: Prober, probed: Probed) -> None:
        if prober is self._prober:
            self.text.setText(probed.text)
            self._draw(probed.moved)

    def _draw(self, moved: Outline | None) -> None:
        scene, settings = self.state.require_scene(), self.state.settings.options()
        colour = settings.color if settings.baseline == "constant" else "#808080"
        if self._layer not in self.canvas.viewer.layers:
            arguments = {"name": "probe", "ndim": 2, "opacity": 1}
            self._layer = self.canvas.add(scene, ([], arguments, "shapes"))
        shapes = [Box(*self._rect), *filter(None, [moved])]
        self._layer.data = [to_layer(scene, one.corners()) for one in shapes]
        self._layer.face_color = [colour, "transparent"][: len(shapes)]
        self._layer.edge_color = [colour, MOVED][: len(shapes)]
