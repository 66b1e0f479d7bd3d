"""The mouse over the canvas: hovering, clicking, and dragging a rectangle."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from psygnal import Signal

from napari_yoru_explain.core.boxes import Box, contains
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.viewer.canvas.caption import canvas_caption
from napari_yoru_explain.viewer.canvas.layers import from_layer
from napari_yoru_explain.viewer.state.map_set import has_map

if TYPE_CHECKING:
    from napari_yoru_explain.viewer.canvas.layer_sync import LayerSync

_CLICK = 4  # screen pixels that the mouse may move during a click
DragTool = Callable[[Box, bool], None]
"""Called with the dragged box, and whether the drag has ended."""


class Pointer:
    map_clicked = Signal(float, float)
    """With x and y in the flipped frame."""
    tool_changed = Signal()

    def __init__(self, canvas: "LayerSync") -> None:
        self.canvas = canvas
        self.tool: DragTool | None = None
        self.movable: Box | None = None
        """A drag that starts inside this box moves it."""
        self.takes_click: Callable[[float, float], None] | None = None
        """If it is set, a click goes to it and selects nothing."""
        self._position: Any = None
        self._text = ""
        canvas.viewer.mouse_drag_callbacks.append(self._on_press)
        canvas.viewer.mouse_move_callbacks.append(self._on_move)

    def set_tool(self, tool: DragTool | None) -> None:
        self.tool, self.movable = tool, None
        if tool is not None and (active := self.canvas.viewer.layers.selection.active):
            active.mode = "pan_zoom"
        self.canvas.viewer.scene.camera.mouse_pan = tool is None
        self.tool_changed.emit()

    def _point(self, position: Any) -> tuple[float, float] | None:
        scene = self.canvas.state.scene
        base = self.canvas.base(scene) if scene else None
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
            (self.takes_click or self.click)(*start)

    def click(self, x: float, y: float) -> None:
        """Select what lies there. On the selected animal's map, ask for the patch instead."""
        scene = self.canvas.state.scene
        assert scene is not None
        hits, shown = scene.at(x, y), scene.shown
        is_mapped = has_map(shown)
        own = scene.selected or (shown.detection if shown and is_mapped else None)
        hit = own and same_detection(own, hits)
        if hits and (hit is None or scene.selected is None):
            scene.select(hit or hits[0])
        elif hit is not None and not is_mapped:
            scene.select(hits[(hits.index(hit) + 1) % len(hits)])  # boxes that overlap take turns
        if is_mapped and scene.shown is shown:
            self.map_clicked.emit(x, y)

    def describe(self) -> None:
        """Write on the canvas whose map is shown, and its values under the mouse."""
        scene, text = self.canvas.state.scene, ""
        parts = self.canvas.parts(scene) if scene and scene.active else []
        layers = {
            part.role: layer
            for layer, part in parts
            if layer.visible and scene and part.maps is scene.active
        }
        if scene is not None and "values" in layers:
            under_mouse = None
            if self._position is not None:
                under_mouse = {
                    str(role): layer.data.value(layer.world_to_data(self._position))
                    for role, layer in layers.items()
                }
            text = canvas_caption(scene, layers["values"].contrast_limits, under_mouse)
        if text != self._text:
            overlay, self._text = self.canvas.viewer.canvas.overlays.text, text
            overlay.text, overlay.visible, overlay.font_size = text, bool(text), 9
            overlay.box = bool(text)  # so that it can be read over a bright frame
