"""What of a scene goes into each kind of file."""

from collections.abc import Sequence
from pathlib import Path

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.runs.exports import FIGURES, Maps
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.viewer.listing import Listing
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.scene import Scene


def maps_to_export(
    scene: Scene, maps: MapSet, path: Path, frames: Sequence[int] | None = None
) -> Maps:
    """A stack takes every map, a figure the one shown, a video those of the selected animal."""
    events, shown = [event for event in maps.events if event.ok], scene.event(maps, scene.index)
    limit = None if scene.own_scales else maps.limit
    if path.suffix.lower() in FIGURES:
        if shown not in events:
            raise bad_data("A figure shows the current map, and there is none on this frame.")
        events = [shown]
    elif frames is not None:
        chosen = set(frames)
        events = [event for event in events if event.frame_index in chosen]
    return Maps(
        events,
        maps.header,
        maps.flip,
        lambda: scene.frames.flipped(maps.flip),
        frames,
        limit,
        shown,
    )


def table_to_export(scene: Scene) -> DetectionTable:
    """Frames that have not been looked at would read as frames without animals."""
    table = scene.table
    if not scene.use_file and not scene.searched.any():
        table = Listing(table, scene.events).table
    if not len(table):
        raise bad_data("There are no detections to save: press Detect on the Find tab first.")
    return table
