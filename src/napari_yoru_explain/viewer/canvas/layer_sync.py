"""Keep a viewer's layers in step with the state, and the state with the viewer's slider."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import napari
import numpy as np
from psygnal import Signal

from napari_yoru_explain.export.palette import SCALES
from napari_yoru_explain.sources.opening import Source
from napari_yoru_explain.viewer.canvas import layers
from napari_yoru_explain.viewer.canvas.layer_frames import LayerFrames
from napari_yoru_explain.viewer.canvas.layers import LayerData, Part, Role
from napari_yoru_explain.viewer.canvas.placement import lay_over
from napari_yoru_explain.viewer.canvas.pointer import Pointer
from napari_yoru_explain.viewer.state.dock_state import DockState
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.scene import Scene
from napari_yoru_explain.viewer.workarounds import release_vertex_arrays

_BOXES = ("labels", "detections")
_BAR_SIZE = (12, 90)


def part_of(layer: Any) -> Part | None:
    return layers.part_of(layer.data, layer.metadata)


class LayerSync:
    sources_changed = Signal()
    pixels_changed = Signal()
    """The data or the contrast of an image layer may have changed."""

    def __init__(self, viewer: Any, state: DockState) -> None:
        self._viewer, self.state = weakref.ref(viewer), state
        self._foreign: weakref.WeakKeyDictionary[Any, Scene] = weakref.WeakKeyDictionary()
        self._drawn: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        """What each layer was last given, so that it is not drawn again for nothing."""
        self._with_bar: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_own_change = False
        self.pointer = Pointer(self)
        state.changed.connect(self.draw)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removing.connect(release_vertex_arrays)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.dims.events.point.connect(self._on_step, position="last")
        for layer in list(viewer.layers):
            self._adopt(layer)

    @property
    def viewer(self) -> Any:
        return self._viewer()

    def sources(self) -> list[Any]:
        """Every image layer that is no map."""
        images = (one for one in self.viewer.layers if isinstance(one, napari.layers.Image))
        return [one for one in images if (part := part_of(one)) is None or part.role == "frames"]

    def parts(self, scene: Scene | None = None) -> list[tuple[Any, Part]]:
        found = ((layer, part_of(layer)) for layer in self.viewer.layers)
        return [(layer, part) for layer, part in found if part and scene in (None, part.scene)]

    def base(self, scene: Scene) -> Any:
        """The layer that gives the scene its place in the viewer; None once that is removed."""
        foreign = (one for one in self.viewer.layers if self._foreign.get(one) is scene)
        role = layers.base_role(scene)
        own = (layer for layer, part in self.parts(scene) if part.role == role)
        return next(foreign, None) or next(own, None)

    def use_layer(self, layer: Any) -> None:
        """Work on this image layer. One that we did not open gets a new scene with new pixels."""
        if part := part_of(layer):
            self.use(part.scene)
            return
        scene = self._foreign.get(layer)
        frames = scene.frames if scene else None
        if scene is None or not (
            isinstance(frames, LayerFrames) and frames.shows(layer, scene.index)
        ):
            self._retire(scene)
            scene = self._foreign[layer] = Scene(Source(LayerFrames(layer)))
            scene.index = self._frame_of(scene)
        self.use(scene)

    def refresh_source(self) -> None:
        """Notice if the pixels that are worked on have been replaced, edited or scaled anew."""
        scene = self.state.scene
        if scene is None:
            return
        for layer in self.sources():
            was_ours = layers.marked_part(layer.metadata)
            is_replaced = was_ours and was_ours.scene is scene and self.base(scene) is None
            if is_replaced or self._foreign.get(layer) is scene:
                self._retire(scene if is_replaced else None)
                self.use_layer(layer)
                return

    def _retire(self, scene: Scene | None) -> None:
        """Its maps stay, out of sight, but its boxes say nothing of the pixels that follow."""
        for layer, part in self.parts(scene) if scene else ():
            layer.visible = False
            if part.role == "detections":
                with self._own_change():
                    self.viewer.layers.remove(layer)

    def use(self, scene: Scene | None) -> None:
        """Work on this scene, and put the layers of the others out of sight."""
        if scene is self.state.scene:
            return
        if scene is not None:
            with self._own_change():
                for layer, part in self.parts():
                    layer.visible = part.scene is scene and layers.is_wanted(part)
            scene.index = self._frame_of(scene)
        self.state.use_scene(scene)

    def show(self, scene: Scene) -> None:
        for data in layers.scene_layers(scene):
            self.add(scene, data)
        self.viewer.reset_view()

    def add(self, scene: Scene, layer_data: LayerData) -> Any:
        """Boxes stay above maps."""
        data, arguments, kind = layer_data
        layer, place = napari.layers.Layer.create(data, arguments, kind), len(self.viewer.layers)
        if kind == "image":
            boxes = (one for one, part in self.parts(scene) if part.role in _BOXES)
            place = min(map(self.viewer.layers.index, boxes), default=place)
        lay_over(layer, self.base(scene))
        with self._own_change() if self.base(scene) else nullcontext():
            self.viewer.layers.insert(place, layer)
        return layer

    def steps_to_show(self, scene: Scene, maps: MapSet) -> list[Callable[[], None]]:
        """Switch to a run that may have no layers yet, in steps too short to stall the viewer."""
        return [
            *(partial(self._add_map, scene, role, maps) for role in layers.roles_of(maps)),
            partial(self._add_bars, scene),
            partial(self._show_only, scene, maps),
            partial(scene.activate, maps),
        ]

    def _add_map(self, scene: Scene, role: Role, maps: MapSet) -> None:
        part = Part(scene, role, maps)
        if self.base(scene) is not None and all(other != part for _, other in self.parts(scene)):
            data, arguments, kind = layers.map_layer(part)
            is_marks = role == "handed_over"  # those are added only when they are wanted
            selected = self.viewer.layers.selection.active
            self.add(scene, (data, arguments | {"visible": is_marks}, kind))
            if is_marks:
                self.viewer.layers.selection.active = selected

    def _add_bars(self, scene: Scene) -> None:
        """Once for each layer that has a map, since the user may switch its colour bar off."""
        for layer, part in self.parts(scene):
            is_new = part.role == "values" and layer not in self._with_bar
            if is_new and part.maps is not None and part.maps.limit(None) > 0:
                self._with_bar.add(layer)
                layer.colorbar.size = _BAR_SIZE
                layer.colorbar.position, layer.colorbar.visible = "top_left", True

    def _show_only(self, scene: Scene, maps: MapSet) -> None:
        """In place of the other runs' layers: maps are never blended."""
        with self._own_change():
            for layer, part in self.parts(scene):
                is_on = scene is self.state.scene and layers.is_wanted(part, maps)
                if part.maps is not None and layer.visible != is_on:
                    layer.visible = is_on
                    if is_on and part.role == "values":
                        self.viewer.layers.selection.active = layer

    def show_boxes(self, scene: Scene) -> None:
        if self.base(scene) and all(part.role != "detections" for _, part in self.parts(scene)):
            self.add(scene, layers.boxes_layer(scene, "detections"))

    @contextmanager
    def _own_change(self) -> Iterator[None]:
        """For changes of our own, which must not be taken for the user's."""
        before, self._is_own_change = self._is_own_change, True
        try:
            yield
        finally:
            self._is_own_change = before

    def _adopt(self, layer: Any) -> None:
        part = part_of(layer)
        if isinstance(layer, napari.layers.Image) and (part is None or part.role == "frames"):
            events = layer.events
            for event in (events.data, events.contrast_limits, events.set_data):
                event.connect(self._on_pixels)
            for event in (events.scale, events.translate, events.rotate, events.affine):
                event.connect(self.draw)
        if part is None:
            return
        layer.editable = part.role not in _BOXES
        if part.maps is not None:
            self._drawn[layer] = layers.look_of(part)
        if part.role == "values":
            if layer.visible:
                self._add_bars(part.scene)
            layer.events.contrast_limits.connect(self.pointer.describe)
            layer.events.visible.connect(self._on_visible)
        is_new_scene = part.scene is not self.state.scene and layer is self.base(part.scene)
        if is_new_scene and not self._is_own_change:
            self._step_to(part.scene)
            self.use(part.scene)

    def _on_pixels(self, event: Any) -> None:
        if part_of(event.source) is None:
            self.pixels_changed.emit()

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        self.sources_changed.emit()

    def _on_removed(self, event: Any) -> None:
        scene = self.state.scene
        if scene is not None and self.base(scene) is None and not self._is_own_change:
            others = [part.scene for _, part in self.parts() if self.base(part.scene)]
            self.use(others[-1] if others else None)
        self.sources_changed.emit()

    def _on_visible(self, event: Any) -> None:
        """Switching on the map of another run switches to that run."""
        part = part_of(event.source)
        if part and part.maps and not self._is_own_change and part.scene is self.state.scene:
            if event.source.visible:
                for step in self.steps_to_show(part.scene, part.maps)[-3:]:
                    step()
            self.pointer.describe()

    def _frame_of(self, scene: Scene) -> int:
        leading = scene.frames.leading
        place = np.rint(self.base(scene).world_to_data(self.viewer.dims.point)).astype(int)
        return int(np.ravel_multi_index(place[: len(leading)], leading, "clip")) if leading else 0

    def _step_to(self, scene: Scene) -> None:
        base, leading = self.base(scene), scene.frames.leading
        if leading and self._frame_of(scene) != scene.index:
            point = base.data_to_world((*np.unravel_index(scene.index, leading), 0, 0))[:-2]
            first = self.viewer.dims.ndim - base.ndim
            with self._own_change():
                self.viewer.dims.set_point(range(first, first + len(leading)), point)

    def _on_step(self) -> None:
        scene = self.state.scene
        if scene is None or self._is_own_change or self.base(scene) is None:
            return
        if (frame := self._frame_of(scene)) != scene.index:
            scene.go_to(frame)

    def draw(self) -> None:
        scene = self.state.scene
        if self.viewer is None:
            return
        if scene is not None and (base := self.base(scene)) is not None:
            self._step_to(scene)
            if scene.active is not None and scene.view == "delta_map":
                self._add_map(scene, "handed_over", scene.active)
            with self._own_change():
                for layer, part in self.parts(scene):
                    if part.role in _BOXES:
                        self._draw_boxes(layer, part)
                    elif part.role == "frames":
                        self._draw_frames(layer, scene)
                    else:
                        self._draw_map(layer, part)
                    lay_over(layer, base)
            self._add_bars(scene)
        self.pointer.describe()

    def _is_news(self, layer: Any, content: object) -> bool:
        is_news, self._drawn[layer] = self._drawn.get(layer) != content, content
        return bool(is_news)

    def _draw_frames(self, layer: Any, scene: Scene) -> None:
        was_drawn = layer in self._drawn
        if self._is_news(layer, scene.frames.decoding) and was_drawn:
            layer.refresh(extent=False)

    def _draw_boxes(self, layer: Any, part: Part) -> None:
        boxes = layers.drawn_boxes(part.scene, part.role)
        content = [(one.detection.outline, *one[1:], part.scene.flip) for one in boxes]
        if not self._is_news(layer, content):
            return
        corners, features = layers.box_contents(part.scene, boxes)
        # Each of these steps would redraw the layer and measure the whole viewer again.
        with layer.block_thumbnail_update(), layer.events.blocker_all():
            layer.data = corners
            layer.features = features
            if boxes:
                layer.edge_color = [one.colour for one in boxes]
                layer.edge_width = [one.width for one in boxes]
        layer.refresh(thumbnail=False)
        layer.events.features()

    def _draw_map(self, layer: Any, part: Part) -> None:
        """Only what has changed is set, so the user's own contrast or name stays until then."""
        look, before = layers.look_of(part), self._drawn[layer]
        if self._is_news(layer, look):
            if look.title != before.title:
                layer.name = look.title
            if SCALES[look.scale] != SCALES[before.scale]:
                layer.colormap = layers.colormap_of(look.scale)
            if look.limits != before.limits:
                layer.contrast_limits_range = layer.contrast_limits = look.limits
            if part.role != "values" and look.is_wanted != before.is_wanted:
                layer.visible = look.is_wanted
        # napari has read the plane of a new frame, but cannot know of a new map on the same one.
        if layer.visible and layer.data.is_stale():
            layer.refresh(extent=False)
