"""Keep a viewer's layers in step with its scenes. It works with or without the dock widget."""

import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import napari
import numpy as np
from psygnal import Signal

from napari_yoru_explain.runs.palette import SCALES
from napari_yoru_explain.sources.opening import Source
from napari_yoru_explain.viewer import layers
from napari_yoru_explain.viewer.layer_frames import LayerFrames, conversion_of
from napari_yoru_explain.viewer.layers import LayerData, Part, part_of
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.mesa import release_vertex_arrays
from napari_yoru_explain.viewer.pointer import Pointer
from napari_yoru_explain.viewer.scene import Scene

_stages: dict[int, "Stage"] = {}


def stage_of(viewer: Any) -> "Stage":
    viewer = getattr(viewer, "__wrapped__", viewer)  # plugins are handed a proxy
    if id(viewer) not in _stages:
        _stages[id(viewer)] = Stage(viewer)
        weakref.finalize(viewer, _stages.pop, id(viewer), None)
    return _stages[id(viewer)]


def layers_for_napari(scene: Scene) -> list[LayerData]:
    """What a reader returns. The viewer that is about to show it is made ready for it."""
    if viewer := napari.current_viewer():
        stage_of(viewer)
    for note in filter(None, (scene.note, "" if scene.file is None else scene.file.note)):
        warnings.warn(note, stacklevel=1)
    return layers.scene_layers(scene)


class Stage:
    scene_changed = Signal()
    sources_changed = Signal()
    pixels_changed = Signal()
    """The data or the contrast of a layer that we did not open."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = weakref.ref(viewer)
        self.scene: Scene | None = None
        """The one that the user works on."""
        self._foreign: weakref.WeakKeyDictionary[Any, Scene] = weakref.WeakKeyDictionary()
        self._drawn: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._limits: weakref.WeakKeyDictionary[Any, float] = weakref.WeakKeyDictionary()
        self._with_bar: weakref.WeakSet[Any] = weakref.WeakSet()
        self._busy = False
        self.pointer = Pointer(self)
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
        return [one for one in images if (p := part_of(one.metadata)) is None or p.role == "frames"]

    def parts(self, scene: Scene | None = None) -> list[tuple[Any, Part]]:
        found = ((layer, part_of(layer.metadata)) for layer in self.viewer.layers)
        return [(layer, part) for layer, part in found if part and scene in (None, part.scene)]

    def base(self, scene: Scene) -> Any:
        """The layer that gives the scene its place in the viewer; None once that is removed."""
        foreign = (one for one in self.viewer.layers if self._foreign.get(one) is scene)
        roles = ("frames", "map") if scene.frames.kind == "absent" else ("frames",)
        own = (layer for layer, part in self.parts(scene) if part.role in roles)
        return next(foreign, None) or next(own, None)

    def scene_of(self, layer: Any) -> Scene:
        """A layer that we did not open gets a new scene whenever its pixels change."""
        if part := part_of(layer.metadata):
            return part.scene
        scene, data = self._foreign.get(layer), layer.data[0] if layer.multiscale else layer.data
        frames: Any = scene and scene.frames
        if scene is None or frames.data is not data or frames.conversion != conversion_of(layer):
            for old, part in self.parts(scene) if scene else ():
                old.visible = False
                if part.role == "detections":
                    self.viewer.layers.remove(old)
            scene = self._foreign[layer] = Scene(Source(LayerFrames(layer)))
            scene.index = self._frame_of(scene)
            layer.events.data.connect(self._on_pixels)
            layer.events.contrast_limits.connect(self._on_pixels)
        return scene

    def _on_pixels(self) -> None:
        self.pixels_changed.emit()

    def use(self, scene: Scene | None) -> None:
        """Work on this scene, and put the layers of the others out of sight."""
        if scene is self.scene:
            return
        if self.scene is not None:
            self.scene.changed.disconnect(self.draw)
            self.scene.frames.close()
        self.scene = scene
        if scene is not None:
            scene.changed.connect(self.draw)
            for layer, part in self.parts():
                layer.visible = part.scene is scene and part.maps in (None, scene.active)
            self._on_step()
        self.scene_changed.emit()
        self.draw()

    def show(self, scene: Scene) -> None:
        for data in layers.scene_layers(scene):
            self.add(scene, data)
        self.viewer.reset_view()

    def add(self, scene: Scene, layer_data: LayerData) -> Any:
        """Boxes stay above maps."""
        data, arguments, kind = layer_data
        layer, place = napari.layers.Layer.create(data, arguments, kind), len(self.viewer.layers)
        if kind == "image":
            boxes = (x for x, part in self.parts(scene) if part.role in ("labels", "detections"))
            place = min(map(self.viewer.layers.index, boxes), default=place)
        self.place(layer, scene)
        with self._quietly() if self.base(scene) else nullcontext():
            self.viewer.layers.insert(place, layer)
        return layer

    def place(self, layer: Any, scene: Scene) -> None:
        """Lay it over the source, wherever that has been scaled, moved or turned to."""
        base = self.base(scene)
        if base is None or base is layer:
            return
        axes = slice(base.ndim - layer.ndim, None)
        matrix = np.array([base.data_to_world(one) for one in np.eye(base.ndim + 1, base.ndim)])
        linear, offset = (matrix[:-1] - matrix[-1]).T[axes, axes], matrix[-1][axes]
        if not np.array_equal(linear, np.diag(np.diag(linear))):
            layer.affine = np.block([[linear, offset[:, None]], [0 * offset, 1]])
        elif (tuple(layer.scale), tuple(layer.translate)) != (
            tuple(np.diag(linear)),
            tuple(offset),
        ):
            layer.scale, layer.translate = np.diag(linear), offset
        if layer.units != base.units[axes]:
            layer.units = base.units[axes]

    def way_to(self, scene: Scene, maps: MapSet) -> list[Callable[[], None]]:
        """Switch to a run that may have no layers yet, in steps too short to stall the viewer."""
        return [
            *(partial(self._add_map, scene, maps, name) for name in maps.names),
            partial(self._add_bars, scene),
            *(partial(self._show_map, scene, maps, name) for name in maps.names[::-1]),
            partial(self.switch_to, scene, maps),
        ]

    def _add_map(self, scene: Scene, maps: MapSet, name: str) -> None:
        present = {part.name for _, part in self.parts(scene) if part.maps is maps}
        if self.base(scene) is not None and name not in present:
            data, arguments, kind = layers.map_layer(scene, maps, name)
            self.add(scene, (data, arguments | {"visible": False}, kind))

    def _add_bars(self, scene: Scene) -> None:
        """Once for each layer, since the user may switch its colour bar off."""
        for layer, part in self.parts(scene):
            if part.maps and part.name != "lost_fraction" and layer not in self._with_bar:
                self._with_bar.add(layer)
                layer.colorbar.position, layer.colorbar.visible = "top_left", True

    def _show_map(self, scene: Scene, maps: MapSet, name: str) -> None:
        """In place of those of its kind from other runs: maps are never blended."""
        with self._quietly():
            for layer, part in self.parts(scene):
                on = part.maps is maps and scene is self.scene
                if part.name == name and layer.visible != on:
                    layer.visible = on
                    if on and name == maps.names[0]:
                        self.viewer.layers.selection.active = layer

    def show_extra(self, scene: Scene, layer_data: LayerData) -> None:
        """A map that belongs to no run, in place of the others."""
        if self.base(scene) is not None:
            for layer, part in self.parts(scene):
                layer.visible = layer.visible and part.role != "map"
            self.add(scene, layer_data)

    def show_boxes(self, scene: Scene) -> None:
        if self.base(scene) and all(part.role != "detections" for _, part in self.parts(scene)):
            self.add(scene, layers.boxes_layer(scene, "detections"))

    def switch_to(self, scene: Scene, maps: MapSet) -> None:
        self._add_bars(scene)
        for name in SCALES:
            self._show_map(scene, maps, name)
        scene.add_maps(maps)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """For changes of our own, which must not be taken for the user's."""
        before, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = before

    def _adopt(self, layer: Any) -> None:
        part = part_of(layer.metadata)
        if part is None:
            return
        layer.editable = part.role not in ("labels", "detections")
        if part.maps is not None:
            if layer.visible:
                self._add_bars(part.scene)
            layer.events.contrast_limits.connect(self.pointer.describe)
            layer.events.visible.connect(self._on_visible)
        if part.scene is not self.scene and layer is self.base(part.scene) and not self._busy:
            self._step_to(part.scene)
            self.use(part.scene)

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        self.sources_changed.emit()

    def _on_removed(self, event: Any) -> None:
        if self.scene is not None and self.base(self.scene) is None:
            others = [part.scene for _, part in self.parts() if self.base(part.scene)]
            self.use(others[-1] if others else None)
        self.sources_changed.emit()

    def _on_visible(self, event: Any) -> None:
        """Switching on the map of another run switches to that run."""
        part = part_of(event.source.metadata)
        if part and part.maps and not self._busy and part.scene is self.scene:
            if event.source.visible and part.name != "lost_fraction":
                self.switch_to(part.scene, part.maps)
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
            with self._quietly():
                self.viewer.dims.set_point(range(first, first + len(leading)), point)

    def _on_step(self) -> None:
        scene = self.scene
        if scene is None or self._busy or self.base(scene) is None:
            return
        if (frame := self._frame_of(scene)) != scene.index:
            scene.go_to(frame)

    def draw(self) -> None:
        scene = self.scene
        if scene is not None and self.base(scene) is not None:
            self._step_to(scene)
            with self._quietly():
                for layer, part in self.parts(scene):
                    if part.role in ("labels", "detections"):
                        self._draw_boxes(layer, part)
                    elif part.maps is not None:
                        self._draw_map(layer, part)
                    self.place(layer, scene)
        self.pointer.describe()

    def _draw_boxes(self, layer: Any, part: Part) -> None:
        boxes = layers.drawn_boxes(part.scene, part.role)
        content = [(one.detection.outline, *one[1:], part.scene.flip) for one in boxes]
        if self._drawn.get(layer) == content:
            return
        self._drawn[layer] = content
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
        """napari has read the plane of a new frame; a new map on the same frame it cannot know."""
        assert part.maps is not None
        frame, event = part.scene.index, part.scene.event(part.maps, part.scene.index)
        if self._limits.get(layer) != (limit := layers.limit_of(part)):
            self._limits[layer] = limit
            limits = SCALES[part.name].limits(limit)
            layer.contrast_limits_range = layer.contrast_limits = limits
        if layer.data.last != (frame, event):
            layer.refresh(extent=False)
