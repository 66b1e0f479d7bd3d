"""A map as pixels, for figures, previews and videos alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Rect, Shape
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.export.palette import SCALES, rgb_of
from napari_yoru_explain.store.event import Event

_NOT_SCORED = "#202020"
_HATCH_PIXELS = 6


def map_name(event: Event, wanted: str | None) -> str:
    """The map to show: the wanted one, if the event has it, or else its default."""
    if wanted is not None and wanted not in event.map_names:
        offered = " or ".join(name for name in event.method.value_maps if name in event.map_names)
        raise bad_data(f"The event {event.event_id} has no map {wanted}, but only {offered}.")
    return wanted or event.map_names[0]


def view_of(event: Event, shape: Shape) -> Rect:
    """The tiled region with a margin; for a gradient map, the frame."""
    height, width = shape
    region = event.array("roi")
    if region is None or region.shape != (4,):
        return Rect(0, 0, width, height)
    margin = 0.04 * max(region[2:] - region[:2]) * np.array([-1, -1, 1, 1])
    return Rect(*np.clip(region + margin, 0, [width, height] * 2).astype(int).tolist())


def hatching(handed_over_fraction: NDArray[Any]) -> NDArray[np.float32]:
    """1 on diagonal lines wherever a hand-over enters the candidate's map, and NaN elsewhere."""
    y, x = np.ogrid[: len(handed_over_fraction), : handed_over_fraction.shape[1]]
    on_line = (x + y) % _HATCH_PIXELS == 0
    return np.where(on_line & (handed_over_fraction > 0), np.float32(1), np.float32(np.nan))


def map_picture(
    event: Event, name: str, frame: Frame | None, view: Rect, limit: float, step: int = 1
) -> Frame:
    """The map over the frame, in R,G,B. Without a frame it is solid, and black where not scored.

    With a `step` above 1, only so many-th pixels are taken.
    """
    taken = tuple(slice(part.start, part.stop, step) for part in view.slices)
    values = event.map(name)[taken]
    ground = (
        np.full((*values.shape, 3), 255, np.uint8) if frame is None else frame[taken][..., ::-1]
    )
    picture = SCALES[name].over(ground, values, limit)
    if frame is None:
        picture[np.isnan(values)] = rgb_of(_NOT_SCORED)
    elif event.n_lost:
        picture = SCALES["lost_fraction"].over(picture, event.map("lost_fraction")[taken], 1)
    if name == "delta_map" and event.row.n_handed_over:
        marks = hatching(event.map("handed_over_fraction")[taken])
        picture = SCALES["handed_over"].over(picture, marks, 1)
    return picture


def panel_titles(event: Event) -> tuple[str, str, str]:
    return "Frame", "Map (black: not scored)" if event.method.hides_patches else "Map", "Overlay"
