"""Choose a run's events and export them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from napari_yoru_explain.cli.console import say, with_bar
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.export.exports import Maps, export
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.store.copying import copy_run
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import SourceRecord
from napari_yoru_explain.store.locating import RunSource, Whereabouts, located
from napari_yoru_explain.store.reading import SavedRun, open_run


class Selection(NamedTuple):
    event_ids: Sequence[str] | None
    frames: str | None
    track: int | None
    source: str | None


def export_run(
    folder: Path,
    out: Path,
    chosen: Selection,
    map_name: str | None,
    limit: float | None,
    speed: float,
    where: Whereabouts,
) -> None:
    run = open_run(folder).with_maps_checked()
    if not out.suffix:
        if any(one is not None for one in (*chosen, map_name)):
            raise bad_setting(
                "A run is copied whole: leave out --event, --frames, --track, --source and --map."
            )
        copy_run(run.folder, out)
        print(out)
        return
    events = [e for e in run.finished(chosen.event_ids) if chosen.track in (None, e.row.track_id)]
    record = _source(run, events, chosen.source)
    events = [event for event in events if event.row.video_id == record.source_id]
    numbers = None
    if chosen.frames:
        count = record.n_frames or max((event.frame_index for event in events), default=0) + 1
        numbers = parse_frames(chosen.frames, count)
        wanted = set(numbers)
        events = [event for event in events if event.frame_index in wanted]
    events.sort(key=lambda event: event.frame_index)
    if not chosen.event_ids:
        say(run.missing_maps)
    open_source = partial(RunSource.find, run, record.source_id, where)
    header = located(run, where)
    record = header.sources[record.source_id]
    maps = Maps(events, header, record, open_source, map_name, numbers, limit, speed=speed)
    with_bar(export(maps, out))
    print(out)


def _source(run: SavedRun, events: Sequence[Event], name: str | None) -> SourceRecord:
    """The named source, or the only one that these events have."""
    used = sorted({event.row.video_id for event in events}) or list(run.header.sources)
    record = run.source_named(name or used[0]) if name or len(used) == 1 else None
    if record is None or record.source_id not in used:
        raise bad_setting(f"Choose one of the run's sources with --source: {', '.join(used)}.")
    return record
