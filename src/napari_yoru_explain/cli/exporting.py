"""Choose a run's events and export them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from napari_yoru_explain.cli.console import with_bar
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.runs.exports import Maps, export
from napari_yoru_explain.runs.reading import SavedRun
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.runs.writing import copy_run
from napari_yoru_explain.sources.explain_project import flip_of


def export_run(
    folder: Path,
    out: Path,
    names: Sequence[str] | None,
    listed: str | None,
    track: int | None,
    source: str | None,
    limit: float | None,
    video: Path | None,
) -> None:
    run = SavedRun.open(folder)
    if not out.suffix:
        if names or listed or source or track is not None:
            raise bad_setting(
                "A run is copied whole: leave out --event, --frames, --track and --source."
            )
        copy_run(run.folder, out)
        print(out)
        return
    inputs, events = run.inputs(), run.finished(names)
    events = [event for event in events if track in (None, event.row.get("track_id"))]
    used = sorted({event.row["video_id"] for event in events}) or list(inputs)
    if source not in used and (source is not None or len(used) != 1):
        raise bad_setting(f"Choose one of the run's sources with --source: {', '.join(used)}.")
    source = source or used[0]
    count = inputs[source].get("n_frames") or max((e.frame_index for e in events), default=0) + 1
    numbers = parse_frames(listed, count) if listed else None
    chosen = set(numbers or ())
    events = [
        e for e in events if e.row["video_id"] == source and (not listed or e.frame_index in chosen)
    ]
    events.sort(key=lambda event: event.frame_index)
    maps = Maps(
        events,
        run.header,
        flip_of(inputs[source]),
        partial(run.frames, source, video),
        numbers,
        limit,
    )
    with_bar(export(maps, out))
    print(out)
