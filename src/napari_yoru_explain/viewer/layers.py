"""A scene as the arguments of napari layers. Nothing here needs a viewer."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.palette import SCALES, TARGET, class_colour
from napari_yoru_explain.runs.wording import legend
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.scene import Scene
from napari_yoru_explain.viewer.stacks import LazyStack, MapStack

KEY = "yoru_explain"
LayerData = tuple[Any, dict[str, Any], str]
_TEXT_ROOM = np.array([0.1, 0.025])  # width and height of a short text, as shares of the frame
_LABEL, _ON_BRIGHT = "#ffffff", "#101010"


class Part(NamedTuple):
    """What a layer shows. It is kept in the layer's metadata."""

    scene: Scene
    role: Literal["frames", "labels", "detections", "map"]
    maps: MapSet | None = None
    name: str = ""

    def __deepcopy__(self, memo: object) -> "Part":
        return self


def part_of(metadata: Any) -> Part | None:
    part = (metadata or {}).get(KEY)
    return part if isinstance(part, Part) else None


def scene_layers(scene: Scene) -> list[LayerData]:
    layers = [frames_layer(scene)] if scene.frames.kind != "absent" else []
    layers += [map_layer(scene, maps, name) for maps in scene.maps for name in maps.names]
    layers += [boxes_layer(scene, "labels")] if scene.labels is not None else []
    return layers + ([boxes_layer(scene, "detections")] if scene.use_file or scene.maps else [])


def frames_layer(scene: Scene) -> LayerData:
    frames = scene.frames

    def rgb(index: int) -> NDArray[Any]:
        return cv2.cvtColor(frames.read(index), cv2.COLOR_BGR2RGB)  # a view is slow to upload

    stack = LazyStack(frames.leading, (*frames.shape, 3), np.uint8, rgb)
    details = {"rgb": True, "contrast_limits": (0, 255), **_lazily(Part(scene, "frames"))}
    details["axis_labels"] = ("frame", "y", "x")
    return stack, {"name": frames.name, **details}, "image"


def map_layer(scene: Scene, maps: MapSet, name: str) -> LayerData:
    stack = MapStack(scene, maps, name)
    title = legend(maps.header.settings) if name != "lost_fraction" else name
    return stack, {"name": title, **map_look(Part(scene, "map", maps, name))}, "image"


def consensus_layer(scene: Scene, event: Event, values: NDArray[Any]) -> LayerData:
    plane = scene.flip.picture(values)
    frames = scene.frames
    stack = LazyStack(frames.leading, frames.shape, np.float32, {event.frame_index: plane}.get)
    name = f"consensus {event.row['event_id']}"
    return stack, {"name": name, **map_look(Part(scene, "map", None, "consensus"))}, "image"


def map_look(part: Part) -> dict[str, Any]:
    scale = SCALES[part.name]
    return {
        "rgb": False,
        "colormap": {"name": scale.name, "colors": scale.table(), "nan_color": (0, 0, 0, 0)},
        "contrast_limits": scale.limits(limit_of(part)),
        "blending": "translucent_no_depth",
        **_lazily(part),
    }


def limit_of(part: Part) -> float:
    if part.maps is None or part.name == "lost_fraction":
        return 1.0
    event = part.scene.event(part.maps, part.scene.index) if part.scene.own_scales else None
    return event.limit if event and event.ok else part.maps.limit


def _lazily(part: Part) -> dict[str, Any]:
    return {"multiscale": False, "projection_mode": "none", "metadata": {KEY: part}}


class Drawn(NamedTuple):
    """A box as a Shapes layer draws it."""

    detection: Detection
    text: str
    colour: str
    width: float


def drawn_boxes(scene: Scene, role: str) -> list[Drawn]:
    """Only the current frame's: a Shapes layer slows down with every shape that it holds."""
    if not 0 <= scene.index < len(scene.frames):
        return []
    width, selected = max(scene.frames.shape) / 280, scene.selected
    if role == "labels":
        return [
            Drawn(one, f"label: {one.label}", TARGET if _is(one, selected) else _LABEL, width * 0.8)
            for one in scene.labels_on(scene.index)
        ]
    boxes, shown = scene.boxes(scene.index), scene.shown
    if (
        selected
        and selected.is_sought
        and not any(_is(x, selected) for x in scene.labels_on(scene.index))
    ):
        boxes.append(selected)
    owner = same_detection(shown.detection, boxes) if shown and shown.ok else None
    chosen = selected and same_detection(selected, boxes)
    return [
        Drawn(
            one,
            one.label + " (map)" * (one is owner),
            TARGET if one is chosen else class_colour(one.class_id),
            width * (1.6 if one is chosen or one is owner else 1),
        )
        for one in boxes
    ]


def _is(one: Detection, other: Detection | None) -> bool:
    return other is not None and other.is_sought and one.box == other.box


def to_layer(scene: Scene, xy: Floats) -> Floats:
    """Points of the flipped frame as rows and columns of a layer, whose pixels are centred."""
    return scene.flip.points(xy, scene.frames.shape_of(scene.index))[..., ::-1] - 0.5


def from_layer(scene: Scene, rows_and_columns: Any) -> Floats:
    xy = np.asarray(rows_and_columns, float)[..., ::-1][..., :2] + 0.5
    return scene.flip.points(xy, scene.frames.shape_of(scene.index))


def box_contents(scene: Scene, boxes: Sequence[Drawn]) -> tuple[list[Floats], dict[str, Any]]:
    found = [one.detection for one in boxes]
    features = {
        "text": np.array(_stacked(scene, boxes), object),
        "class_name": np.array([one.class_name for one in found], object),
        "confidence": np.array([one.confidence for one in found]),
        "track_id": np.array([math.nan if one.track_id is None else one.track_id for one in found]),
    }
    return [to_layer(scene, one.outline.corners()) for one in found], features


def _stacked(scene: Scene, boxes: Sequence[Drawn]) -> list[str]:
    """An animal often has a box in two classes. Then one text goes a line above the other."""
    corners = np.reshape([one.detection.box[:2] for one in boxes], (-1, 2))
    near = (abs(corners[:, None] - corners) < _TEXT_ROOM * max(scene.frames.shape)).all(2)
    return [
        one.text + "\n " * lines
        for one, lines in zip(boxes, np.tril(near, -1).sum(1).tolist(), strict=True)
    ]


def boxes_layer(scene: Scene, role: Literal["labels", "detections"]) -> LayerData:
    boxes = drawn_boxes(scene, role)
    corners, features = box_contents(scene, boxes)
    text = {
        "string": {"feature": "text"},
        "anchor": "lower_left" if role == "labels" else "upper_left",
        "translation": (2, 0) if role == "labels" else (-2, 0),
        "color": _ON_BRIGHT if scene.is_bright else _LABEL,
        "size": 9 if role == "labels" else 11,
    }
    arguments = {
        "name": role,
        "ndim": 2,
        "shape_type": "rectangle",
        "features": features,
        "text": text,
        "edge_color": [one.colour for one in boxes] or _LABEL,
        "edge_width": [one.width for one in boxes] or 1,
        "face_color": "transparent",
        "opacity": 1.0,
        "blending": "translucent_no_depth",
        "metadata": {KEY: Part(scene, role)},
    }
    return corners, arguments, "shapes"
