"""What of a scene goes into each kind of file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.export.exports import FIGURES, Maps
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.scene import Scene


def maps_to_export(
    scene: Scene, maps: MapSet, path: Path, video_frames: Sequence[int] | None = None
) -> Maps:
    """A stack takes every map, a figure the one shown, a video those of the selected animal."""
    events, shown = [event for event in maps.events if event.ok], scene.event(maps, scene.index)
    shown = shown if isinstance(shown, Event) and shown.ok else None
    name = "delta_map" if scene.view == "delta_map" and maps.header.settings.hides_patches else None
    if path.suffix.lower() in FIGURES:
        if shown is None:
            raise bad_data("A figure shows the current map, and there is none on this frame.")
        events = [shown]
    is_stretched = scene.own_scales and shown is not None and len(events) == 1
    limit = events[0].largest(name) if is_stretched else maps.limit(name)
    open_source = partial(scene.source_of, maps)
    return Maps(events, maps.header, maps.record, open_source, name, video_frames, limit, shown)


def table_to_export(scene: Scene) -> DetectionTable:
    """Only a whole one: frames that were not looked at would read as frames without animals."""
    if not scene.known.all():
        raise bad_data(
            f"The model has looked at {scene.searched.sum():,} of {len(scene.frames):,} frames, so "
            "the table would be incomplete: use Export… in the dock, which looks at the rest first."
        )
    return scene.table
