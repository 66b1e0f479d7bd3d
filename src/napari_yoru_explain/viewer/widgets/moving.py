"""Drag the selected animal or rub out its neighbours, and see its class and score follow."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QPushButton

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.settings import SceneOptions
from napari_yoru_explain.export.palette import MOVED, TARGET
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.viewer.actions.transplanting import Arrangement, Cut, Moved, cut_out
from napari_yoru_explain.viewer.canvas.layers import to_layer
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, label, tip

_HINT = "Drag the animal to move it. Drag across a neighbour to rub it out."


class MovingPanel(Panel):
    def __init__(self, link: Link, options: Draft[SceneOptions]) -> None:
        super().__init__(link)
        self._options = options
        self.switch = QPushButton("Move the selected animal", checkable=True, toolTip=tip(_HINT))
        self.text = label()
        self.text.hide()
        self.lay_out(self.switch, self.text, margin=0)
        self._layers: list[Any] = []
        self._about: tuple[object, ...] | None = None
        self._arrangement: Arrangement | None = None
        self._start: Arrangement | None = None
        self.switch.toggled.connect(self.guarded(self._toggle))
        link.listen(self.state.changed, self._stop_if_stale)
        link.listen(self.canvas.pointer.tool_changed, self._on_tool)
        link.listen(self.workers.ended, self._stop_if_not_started)

    def hideEvent(self, event: Any) -> None:
        self.switch.setChecked(False)

    def _subject(self) -> tuple[object, ...]:
        scene = self.state.scene
        return (scene, self.state.model, scene and (scene.index, scene.selected))

    def _stop_if_stale(self) -> None:
        """A score must not stay beside another frame, animal or model."""
        if self._about is not None and self._about != self._subject():
            self.switch.setChecked(False)

    def _on_tool(self) -> None:
        if self._arrangement is not None and self.canvas.pointer.tool != self._on_drag:
            self.switch.setChecked(False)

    def _stop_if_not_started(self, cancelled: bool) -> None:
        if self._arrangement is None:
            self.switch.setChecked(False)

    def _toggle(self) -> None:
        self._about = self._arrangement = self._start = None
        self.text.clear()
        self.text.setVisible(self.switch.isChecked())
        if self.canvas.pointer.tool == self._on_drag:
            self.canvas.pointer.set_tool(None)
        while self._layers:
            if (layer := self._layers.pop()) in self.canvas.viewer.layers:
                self.canvas.viewer.layers.remove(layer)
        if self.switch.isChecked():
            try:
                self.commands.catch_up()
                _, selected = self.state.require_selected()
                picture = self._options.options().arena_picture
                cut_out(self.commands, picture, partial(self._begin, self._subject(), selected))
            except Exception:
                self.switch.setChecked(False)
                raise
            self._about = self._subject()

    def _begin(self, about: tuple[object, ...], selected: Detection, cut: Cut) -> None:
        if about == self._about:
            start = Arrangement.of(cut, selected)
            self.canvas.pointer.set_tool(self._on_drag)
            self._start, self.canvas.pointer.movable = start, start.box
            self._measure(start)

    def _on_drag(self, box: Box, ended: bool) -> None:
        now, pointer = self._arrangement, self.canvas.pointer
        assert now is not None
        if np.allclose(box.size, now.box.size):  # the pointer moves the box that it was given
            now = now.moved_to(box) or now
        elif ended:
            now = now.rubbed(box)
        if ended:
            pointer.movable = now.box
        if now is not self._arrangement:
            self._measure(now)

    def _measure(self, now: Arrangement) -> None:
        self._arrangement = now
        self.workers.latest("move", now.measure, partial(self._show, self._start, now))

    def _show(self, start: Arrangement | None, now: Arrangement, moved: Moved) -> None:
        """The picture and the answer change together, so that they always belong together."""
        if start is None or start is not self._start:
            return
        rubbed = len(start.transplant.neighbours) - len(now.transplant.neighbours)
        lines = [
            f"On the untouched frame: {moved.animal.label}",
            f"{'Cut out and put back' if now is start else 'Now'}: {moved.answer.text}",
            f"{counted(rubbed, 'neighbour')} rubbed out" if rubbed else "",
            _HINT,
        ]
        self.text.setText("\n".join(filter(None, lines)))
        self._draw(moved)

    def _draw(self, moved: Moved) -> None:
        scene, layers = self.state.require_scene(), self.canvas.viewer.layers
        rgb = np.ascontiguousarray(scene.flip.picture(moved.picture)[..., ::-1])
        if not self._layers:
            flat = {"blending": "translucent_no_depth", "opacity": 1}
            image = self.canvas.add(scene, (rgb, {"name": "moved", "rgb": True, **flat}, "image"))
            layers.move(layers.index(image), len(layers))  # over the untouched frame's boxes
            arguments = {"name": "moved boxes", "ndim": 2, "face_color": "transparent", **flat}
            self._layers = [image, self.canvas.add(scene, ([], arguments, "shapes"))]
        image, boxes = self._layers
        shown = list(filter(None, [moved.animal, moved.answer.found]))
        image.data = rgb
        boxes.data = [to_layer(scene, one.outline.corners()) for one in shown]
        boxes.edge_color = [TARGET, MOVED][: len(shown)]
        boxes.edge_width = max(rgb.shape) / 280
