"""Drag a rectangle over the frame, and see the selected detection's score follow."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QPushButton

from napari_yoru_explain.core.boxes import Box, Rect
from napari_yoru_explain.runs.palette import MOVED
from napari_yoru_explain.runs.patches import moved_outline
from napari_yoru_explain.runs.wording import outcome_text
from napari_yoru_explain.viewer.layers import to_layer
from napari_yoru_explain.viewer.panels.parts import Panel, label, tip
from napari_yoru_explain.viewer.session import Session

_HINT = "Drag a rectangle over the frame. Drag inside it to move it."


class Probe(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.switch = QPushButton("Probe with a rectangle", checkable=True, toolTip=tip(_HINT))
        self.text = label()
        self.lay_out(self.switch, self.text, margin=0)
        self._layer: Any = None
        self._subject: tuple[Any, Any, Any] | None = None
        self.switch.toggled.connect(self.guarded(self._toggle))
        session.scene_changed.connect(self._switch_off)
        session.listen(session.stage.pointer.tool_changed, self._on_tool)

    def _switch_off(self) -> None:
        self.switch.setChecked(False)

    def _on_tool(self) -> None:
        if self.session.stage.pointer.tool != self._on_drag:
            self._switch_off()

    def hideEvent(self, event: Any) -> None:
        self._switch_off()

    def _toggle(self) -> None:
        stage, on = self.session.stage, self.switch.isChecked()
        self.text.setText(_HINT * on)
        if on or stage.pointer.tool == self._on_drag:
            stage.pointer.set_tool(self._on_drag if on else None)
        if not on and self._layer in stage.viewer.layers:
            stage.viewer.layers.remove(self._layer)

    def _on_drag(self, box: Box, ended: bool) -> None:
        if ended:
            self.session.stage.pointer.movable = box
        self.session.jobs.attempt(partial(self._measure, box))

    def _measure(self, box: Box) -> None:
        session = self.session
        (index, selected), scene = session.need_selected(), session.need_scene()
        model, frames = session.need_model(), session.frames(scene)
        settings = session.settings().but(method="occlusion")
        rect = box.pixels(frames.shape_of(index))
        if min(rect.shape) <= 0:
            return
        self._draw(rect, settings.color if settings.baseline == "constant" else "#808080", None)

        def measure() -> Any:
            from napari_yoru_explain.methods.scoring import probe
            from napari_yoru_explain.methods.subject import Subject

            key = (model, frames, index, selected.outline, selected.class_id, settings)
            if self._subject is None or self._subject[0] != key:
                frame = frames[index]
                self._subject = key, frame, Subject.find(model.get(), frame, selected, settings)
            _, frame, subject = self._subject
            return probe(model.get(), frame, subject, rect), subject.original_score

        session.jobs.latest("probe", measure, self._show)

    def _show(self, result: Any) -> None:
        if self.switch.isChecked():
            self.text.setText(outcome_text(*result))
            self._draw(*self._drawn, moved_outline(result[0]))

    def _draw(self, rect: Rect, colour: str, moved: Any) -> None:
        stage, scene = self.session.stage, self.session.need_scene()
        self._drawn = rect, colour
        if self._layer not in stage.viewer.layers:
            self._layer = stage.add(
                scene, ([], {"name": "probe", "ndim": 2, "opacity": 1}, "shapes")
            )
        shapes = [Box(*rect), *filter(None, [moved])]
        self._layer.data = [to_layer(scene, one.corners()) for one in shapes]
        self._layer.face_color = [colour, "transparent"][: len(shapes)]
        self._layer.edge_color = [colour, MOVED][: len(shapes)]
