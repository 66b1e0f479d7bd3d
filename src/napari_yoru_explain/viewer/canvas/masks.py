"""The masks that a Labels or Shapes layer marks on the current frame."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
from numpy.typing import NDArray
from skimage.draw import polygon2mask

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.studies.regions import masks_of


def marked_masks(
    layer: Any, base: Any, shape: tuple[int, int], point: Sequence[float], names: Sequence[str]
) -> dict[str, NDArray[np.bool_]]:
    """In the pixels of the image layer `base`, wherever either has been moved or scaled to.

    Label n, or the nth shape, takes the nth name. Those with the same name are one region.
    """

    def in_layer(row_and_column: Any) -> NDArray[Any]:
        world = np.array(point, float)
        world[-2:] = base.data_to_world((*base.world_to_data(point)[:-2], *row_and_column))[-2:]
        return np.array(layer.world_to_data(world))

    origin = in_layer((0, 0))
    steps = np.array([in_layer((1, 0)), in_layer((0, 1))])[:, -2:] - origin[-2:]
    leading = tuple(np.rint(origin[:-2]).astype(int).tolist())
    if isinstance(layer, napari.layers.Labels):
        plane = np.asarray(layer.data[leading] if leading else layer.data)
        places = np.rint(np.moveaxis(np.indices(shape), 0, -1) @ steps + origin[-2:]).astype(int)
        inside = ((places >= 0) & (places < plane.shape)).all(2)
        labels = np.zeros(shape, np.int64)
        labels[inside] = plane[tuple(places[inside].T)]
        masks = masks_of(labels, names)
    else:
        masks = {}
        for number, (corners, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            if kind in ("line", "path") or tuple(np.rint(corners[0, :-2])) != leading:
                continue
            outline = _ellipse(corners[:, -2:]) if kind == "ellipse" else corners[:, -2:]
            mask = polygon2mask(shape, (outline - origin[-2:]) @ np.linalg.inv(steps))
            name = (names[number] if number < len(names) else "") or f"shape {number + 1}"
            masks[name] = masks.get(name, False) | mask
    if not masks:
        raise bad_data(f"The layer {layer.name} marks nothing on this frame.")
    return masks


def _ellipse(corners: NDArray[Any]) -> NDArray[Any]:
    angles = np.linspace(0, 2 * np.pi, 200)
    axes = np.array([corners[1] - corners[0], corners[3] - corners[0]]) / 2
    return np.asarray(corners.mean(0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes)
