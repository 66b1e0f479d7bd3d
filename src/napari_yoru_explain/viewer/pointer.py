"""The mouse over the canvas: hovering, clicking, and dragging a rectangle."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from psygnal import Signal

from napari_yoru_explain.core.boxes import Box, contains
from napari_yoru_explain.runs.wording import counted, legend, number
from napari_yoru_explain.viewer.layers import from_layer

if TYPE_CHECKING:
    from napari_yoru_explain.viewer.stage import Stage

_CLICK = 4  # screen pixels that the mouse may move during a click
_NAMES = {"delta_map": "Δ", "lost_fraction": "lost_fraction", "cam": "value"}
DragTool = Callable[[Box, bool], None]
"""Called with the dragged box, and whether the drag has ended."""


class Pointer:
    map_clicked = Signal(float, float)
    """With x and y in the flipped frame."""
    tool_changed = Signal()

    def __init__(self, stage: "Stage") -> None:
        self.stage = stage
        self.tool: DragTool | None = None
        self.movable: Box | None = None
        """A drag that starts inside this box moves it."""
        self._position: Any = None
        self._text = ""
        stage.viewer.mouse_drag_callbacks.append(self._on_press)
        stage.viewer.mouse_move_callbacks.append(self._on_move)

    def set_tool(self, tool: DragTool | None) -> None:
        self.tool, self.movable = tool, None
        if tool is not None and (active := self.stage.viewer.layers.selection.active):
            active.mode = "pan_zoom"
        self.stage.viewer.scene.camera.mouse_pan = tool is None
        self.tool_changed.emit()

    def _point(self, position: Any) -> tuple[float, float] | None:
        scene = self.stage.scene
        base = self.stage.base(scene) if scene else None
        if scene is None or base is None or position is None:
            return None
        x, y = from_layer(scene, base.world_to_data(position)[-2:])
        return float(x), float(y)

    def _on_move(self, viewer: Any, event: Any) -> None:
        self._position = event.position
        self.describe()

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        active, start = viewer.layers.selection.active, self._point(event.position)
        if start is None or event.button != 1 or (active and active.mode != "pan_zoom"):
            return
        tool, pressed, moved = self.tool, np.array(event.pos), self.movable
        if tool is not None:
            viewer.scene.camera.mouse_pan = False  # napari switches it on with every layer selected
        if moved and not contains(moved, *start):
            moved = None
        dragged = False
        while True:
            yield
            dragged = dragged or math.dist(pressed, event.pos) > _CLICK
            point, ended = self._point(event.position), event.type != "mouse_move"
            if tool is not None and dragged and point is not None:
                corners = np.sort([start, point], 0).ravel()
                if moved is not None:
                    corners = np.add(moved, np.tile(np.subtract(point, start), 2))
                tool(Box(*corners.tolist()), ended)
            if ended:
                break
        if not dragged:
            self.click(*start)

    def click(self, x: float, y: float) -> None:
        """Select what lies there. On the selected animal's map, ask for the patch instead."""
        scene = self.stage.scene
        assert scene is not None
        hits, shown = scene.at(x, y), scene.shown
        has_map = shown is not None and shown.ok
        own = scene.selected or (shown.detection if shown and has_map else None)
        place = next(
            (
                i
                for i, one in enumerate(hits)
                if own and one.iou(own) > 0.9 and one.class_id == own.class_id
            ),
            None,
        )
        if hits and (place is None or scene.selected is None):
            scene.select(hits[place or 0])
        elif place is not None and not has_map:
            scene.select(hits[(place + 1) % len(hits)])  # boxes that overlap take turns
        if has_map and scene.shown is shown:
            self.map_clicked.emit(x, y)

    def describe(self) -> None:
        """Write on the canvas whose map is shown, and its values under the mouse."""
        scene, lines = self.stage.scene, []
        layers = [x for x in self.stage.parts(scene) if scene and x[1].maps is scene.active]
        event = scene.shown if scene and any(x.visible for x, part in layers if part.maps) else None
        if scene and scene.active and event and event.ok:
            header = scene.active.header
            lines = [legend(header.settings), f"{event.detection.label}, {header.model_name}"]
            if (
                "event_id" in event.row
                and event.row.get("noop_delta", 0) != 0
                and "cam" not in event.map_names
            ):
                lines.append("The noop control failed.")
            lines += [  # napari's colour bar may label nothing but 0
                "Scale {:.2g} to {:.2g}".format(*layer.contrast_limits)
                for layer, part in layers
                if part.name == event.map_names[0]
            ]
            lines += [f"Green: {counted(event.lost, 'patch')} with no score"] * bool(event.lost)
            if self._position is not None:
                values = {
                    _NAMES[part.name]: layer.data.value(layer.world_to_data(self._position))
                    for layer, part in layers
                    if part.maps is not None
                }
                scored = [f"{name} {number(value, '.3g')}" for name, value in values.items()]
                lines.append(
                    ", ".join(scored) if np.isfinite([*values.values()]).any() else "not scored"
                )
        if (text := "\n".join(lines)) != self._text:
            overlay, self._text = self.stage.viewer.canvas.overlays.text, text
            overlay.text, overlay.visible, overlay.font_size = text, bool(text), 9
