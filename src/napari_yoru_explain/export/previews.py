"""The picture that a run keeps of each map: frame, map and overlay, with scale and caption."""

from typing import Any

import numpy as np

from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.export.lettering import colour_strip, paragraph
from napari_yoru_explain.export.palette import TARGET, rgb_of
from napari_yoru_explain.export.pictures import map_picture, panel_titles, view_of
from napari_yoru_explain.export.wording import caption, legend
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header

_SIDE, _GAP, _TEXT = 260, 8, 12  # pixels


def preview(event: Event, frame: Frame, header: Header) -> bytes:
    """A PNG of the event's default map."""
    name, view, limit = event.map_names[0], view_of(event, shape_of(frame)), event.limit()
    gain = _SIDE / max(view.shape)
    step = max(int(1 / gain), 1)
    size = [max(round(gain * side), 1) for side in view.shape[::-1]]
    outline = np.rint((event.detection.outline.corners() - view[:2]) * gain).astype(np.int32)
    pictures = (
        frame[view.slices][::step, ::step, ::-1],
        map_picture(event, name, None, view, limit, step),
        map_picture(event, name, frame, view, limit, step),
    )
    panels = []
    for picture, title in zip(pictures, panel_titles(event), strict=True):
        panel: Any = cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT)
        cv2.polylines(panel, [outline], True, rgb_of(TARGET))
        room = _SIDE + _GAP - size[0]
        panel = _with_margins(panel, 0, room // 2, room - room // 2)
        panels.append(np.vstack([paragraph(title, _SIDE + _GAP, _TEXT, centred=True), panel]))
    row = np.hstack(panels)
    width = row.shape[1]
    scale = colour_strip(name, limit, legend(header.settings, event.delta_kind), width, _TEXT)
    page = np.vstack([row, scale, paragraph(caption(event, header), width, _TEXT - 1)])
    page = cv2.cvtColor(_with_margins(page, _GAP, _GAP, _GAP), cv2.COLOR_RGB2BGR)
    return bytes(cv2.imencode(".png", page)[1])


def _with_margins(picture: Frame, above_and_below: int, left: int, right: int) -> Any:
    sides = above_and_below, above_and_below, left, right
    return cv2.copyMakeBorder(picture, *sides, cv2.BORDER_CONSTANT, value=(255, 255, 255))
