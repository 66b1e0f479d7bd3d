"""Take maps out of a run: as stacks, as a video, as a figure, or as YORU's table."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from napari_yoru_explain.core.errors import bad_data, bad_setting
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.export.pictures import map_name
from napari_yoru_explain.export.stack_writing import Shares, write_stack
from napari_yoru_explain.export.video import one_animal, write_video
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import write_detections
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.locating import RunSource

FIGURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Maps:
    """Finished events of one source, and what is needed to export them."""

    events: Sequence[Event]
    header: Header
    record: SourceRecord
    open_source: Callable[[], RunSource]
    """It is called only by the exports that need the frames."""
    map_name: str | None = None
    """Which map is drawn, or comes first in a stack. By default, each event's default map."""
    frame_range: Sequence[int] | None = None
    """The frames of a video. By default, from the first map to the last."""
    limit: float | None = None
    animal: Event | None = None
    """Whose maps a video shows. By default, those of the first event's animal."""
    speed: float = 1
    """How fast a video plays, against its recording."""


def export(maps: Maps, path: Path) -> Generator[Progress, None, Path]:
    """Write the kind of file that the suffix names."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise bad_setting(f"{path.name} must end in one of {', '.join(_WRITERS)}.")
    if not maps.events:
        raise bad_data(f"There is no finished map to write to {path.name}.")
    for event in maps.events:
        map_name(event, maps.map_name)
    with complete_file(path) as draft, closing(writer(maps, draft)) as shares:
        yield from (Progress(f"writing {path.name}", share) for share in shares)
    return path


def _write_stack(maps: Maps, path: Path) -> Shares:
    return write_stack(path, maps.events, maps.header, maps.record, maps.map_name)


def _write_table(maps: Maps, path: Path) -> Shares:
    events, frames = maps.events, None
    if maps.record.kind in ("image", "images"):  # the table names images, and does not number them
        source = maps.open_source()
        if gone := [event for event in events if source.number_of(event) is None]:
            source.frame_of(gone[0])
        events, frames = source.renumbered(events), source.frames
    table = DetectionTable.of(path.name, ((e.frame_index, e.detection) for e in events))
    write_table(path, table, frames, replace=True)
    yield 1


def write_table(
    path: Path, table: DetectionTable, frames: Frames | None, *, replace: bool = False
) -> None:
    tracked = bool((table.rows["track_id"] >= 0).any())
    found = map(table.__getitem__, range(len(table)))
    write_detections(path, found, frames, tracked=tracked, replace=replace)


def _write_figure(maps: Maps, path: Path) -> Shares:
    from napari_yoru_explain.export.figures import figure_bytes, map_figure

    event, *others = maps.events
    if others:
        raise bad_setting(
            f"A figure shows one of the {len(maps.events)} maps: choose it, as in "
            f"--event {event.event_id}."
        )
    frame, name = maps.open_source().frame_of(event), map_name(event, maps.map_name)
    figure = map_figure(event, name, frame, maps.header, maps.limit)
    path.write_bytes(figure_bytes(figure, path.suffix[1:].lower()))
    yield 1


def _write_video(maps: Maps, path: Path) -> Shares:
    source = maps.open_source()
    events = source.renumbered(maps.events)
    first = (maps.animal or maps.events[0]).event_id
    start = next((event for event in events if event.event_id == first), None)
    if start is None:
        raise bad_data("The selected animal has no map on those frames.")
    shown = one_animal(events, start)
    explained = [event.frame_index for event in events]
    numbers = maps.frame_range or range(min(explained), max(explained) + 1)
    limit = maps.limit or max(event.limit(maps.map_name) for event in shown.values())
    return write_video(path, source, numbers, shown, maps.header, maps.map_name, limit, maps.speed)


_WRITERS: dict[str, Callable[[Maps, Path], Shares]] = {
    **dict.fromkeys((".tif", ".tiff", ".npz"), _write_stack),
    ".csv": _write_table,
    ".mp4": _write_video,
    **dict.fromkeys(FIGURES, _write_figure),
}
