"""A scene as the arguments of napari layers. Nothing here needs a viewer."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.export.palette import SCALES, TARGET, class_colour
from napari_yoru_explain.export.wording import kind_shown, legend
from napari_yoru_explain.store.event import map_names
from napari_yoru_explain.viewer.canvas.stacks import FrameStack, LazyStack, MapStack
from napari_yoru_explain.viewer.state.map_set import MapSet, has_map
from napari_yoru_explain.viewer.state.scene import Scene

KEY = "yoru_explain"
LayerData = tuple[Any, dict[str, Any], str]
Role = Literal["frames", "labels", "detections", "values", "lost_fraction", "handed_over"]
_TEXT_ROOM = np.array([0.1, 0.025])  # width and height of a short text, as shares of the frame
_LABEL, _ON_BRIGHT = "#ffffff", "#101010"


class Part(NamedTuple):
    """What a layer shows. It is kept in the layer's metadata."""

    scene: Scene
    role: Role
    maps: MapSet | None = None

    def __deepcopy__(self, memo: object) -> "Part":
        return self


def marked_part(metadata: Any) -> Part | None:
    part = (metadata or {}).get(KEY)
    return part if isinstance(part, Part) else None


def part_of(data: Any, metadata: Any) -> Part | None:
    """What a layer shows. An image that has been given other data is no longer ours."""
    part = marked_part(metadata)
    is_boxes = part is not None and part.role in ("labels", "detections")
    return part if is_boxes or isinstance(data, LazyStack) else None


def base_role(scene: Scene) -> Role:
    """The layer that gives a scene its frames and its size. Without a video, its maps do."""
    return "values" if scene.frames.kind == "absent" and scene.maps else "frames"


def scene_layers(scene: Scene) -> list[LayerData]:
    layers = [frames_layer(scene)] if base_role(scene) == "frames" else []
    layers += [map_layer(Part(scene, role, maps)) for maps in scene.maps for role in roles_of(maps)]
    if scene.labels is not None:
        layers.append(boxes_layer(scene, "labels"))
    if scene.use_file or scene.maps:
        layers.append(boxes_layer(scene, "detections"))
    return layers


def frames_layer(scene: Scene) -> LayerData:
    name = "no video" if scene.frames.kind == "absent" else scene.frames.name
    arguments = {"name": name, "rgb": True, "contrast_limits": (0, 255)}
    arguments |= {"axis_labels": ("frame", "y", "x"), **_lazily(Part(scene, "frames"))}
    return FrameStack(scene), arguments, "image"


def roles_of(maps: MapSet) -> tuple[Role, ...]:
    """The layers that a run has from its start."""
    return ("values", "lost_fraction") if maps.header.settings.hides_patches else ("values",)


def is_wanted(part: Part, active: MapSet | None = None) -> bool:
    """Whether the layer should be visible while its scene shows these maps, or its active ones."""
    if part.maps is None:
        return True
    if part.maps is not (active or part.scene.active):
        return False
    if part.role == "lost_fraction":
        return part.maps.has_lost_patches
    return part.role == "values" or part.scene.view == "delta_map"


class Look(NamedTuple):
    """How a map layer should look now."""

    title: str
    scale: str
    limits: tuple[float, float]
    is_wanted: bool


def look_of(part: Part) -> Look:
    scene, maps = part.scene, part.maps
    assert maps is not None
    if part.role != "values":
        return Look(
            "hand-overs" if part.role == "handed_over" else part.role,
            part.role,
            (0, 1),
            is_wanted(part),
        )
    header = maps.header
    if scene.view == "consensus" and maps is scene.active:
        return Look(f"Fills' consensus; {header.model_name}", "consensus", (-1, 1), True)
    shown = scene.event(maps, scene.index)
    shown = shown if has_map(shown) else None
    kind = shown.delta_kind if shown else maps.delta_kind
    name = "delta_map" if scene.view == "delta_map" and kind is not None else None
    limit = shown.largest(name) if shown and scene.own_scales else maps.limit(name)
    title = f"{legend(header.settings, kind_shown(kind, name))}; {header.model_name}"
    scale = map_names(kind)[0]
    return Look(title, scale, SCALES[scale].limits(limit), is_wanted(part))


def colormap_of(name: str) -> dict[str, Any]:
    return {"name": SCALES[name].name, "colors": SCALES[name].table(), "nan_color": (0, 0, 0, 0)}


def map_layer(part: Part) -> LayerData:
    assert part.maps is not None
    look = look_of(part)
    arguments = {
        "name": look.title,
        "rgb": False,
        "colormap": colormap_of(look.scale),
        "contrast_limits": look.limits,
        "visible": look.is_wanted,
        "blending": "translucent_no_depth",
        **_lazily(part),
    }
    return MapStack(part.scene, part.maps, part.role), arguments, "image"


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
    is_own_model = scene.active is not None and scene.shares_boxes(scene.active)
    owner = None
    if shown is not None and has_map(shown) and is_own_model:
        owner = same_detection(shown.detection, boxes)
    chosen = selected and same_detection(selected, boxes)
    return [
        Drawn(
            one,
            f"{one.label} (map)" if one is owner else one.label,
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
