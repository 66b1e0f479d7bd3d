"""A small picture of each detection and its maps, within a limit for all of them together."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.export.palette import TARGET
from napari_yoru_explain.export.pictures import map_picture, view_of
from napari_yoru_explain.runs.arenas import evenly
from napari_yoru_explain.store.event import Event, scale_end
from napari_yoru_explain.studies.report.tables import EventRow

MOST_PICTURES = 2000
ALL_BYTES = 10_000_000
"""As text in the page they grow by a third."""
_SIDES = (200, 160, 128, 96, 72, 48, 32)
_QUALITY = 72


class Card(NamedTuple):
    rows: Sequence[EventRow]
    """One for each fill that gave a map."""
    jpeg: bytes
    limit: float
    """The end of its colour scale."""


class Gallery:
    def __init__(self, event_ids: Sequence[str], n_fills: int) -> None:
        self.cards: list[Card] = []
        self.n_detections, self._n_tiles = len(event_ids), 1 + n_fills
        self._shown = {event_ids[place] for place in evenly(len(event_ids), MOST_PICTURES)}

    def add(self, rows: Sequence[EventRow], maps: Sequence[Event], frame: Frame) -> None:
        """The frame, and beside it each map over the frame, on one scale."""
        first = maps[0]
        if first.event_id not in self._shown:
            return
        view = view_of(first, shape_of(frame))
        limit = scale_end(max(event.limit() for event in maps), first.row.reference_score)
        step = max(max(view.shape) // (2 * _SIDES[0]), 1)
        overlays = [map_picture(one, one.map_names[0], frame, view, limit, step) for one in maps]
        corners = (first.detection.outline.corners() - view[:2]) / step
        tiles = []
        for pixels in (frame[view.slices][::step, ::step, ::-1], *overlays):
            tiles.append(Image.fromarray(np.ascontiguousarray(pixels)))
            width = max(max(tiles[-1].size) // 130, 1)
            ImageDraw.Draw(tiles[-1]).polygon(corners.ravel().tolist(), outline=TARGET, width=width)
        for side in _SIDES:
            jpeg = self._strip(tiles, side)
            if len(jpeg) <= ALL_BYTES / len(self._shown):
                break
        self.cards.append(Card(rows, jpeg, limit))

    def _strip(self, tiles: Sequence[Image.Image], side: int) -> bytes:
        strip = Image.new("RGB", (side * self._n_tiles, side), "white")
        for place, tile in enumerate(tiles):
            fitted = ImageOps.pad(tile, (side - 2, side), color="white")
            strip.paste(fitted, (place * side + 1, 0))
        return jpeg_bytes(strip)


def jpeg_bytes(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.convert("RGB").save(buffer, "JPEG", quality=_QUALITY, optimize=True)
    return buffer.getvalue()
