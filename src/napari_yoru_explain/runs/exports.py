"""Take maps out of a run: as stacks, as a video, as a figure, or as YORU's table."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_yoru_explain.core.errors import bad_data, bad_setting
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.core.frames import Flip, Frame, padded
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.header import Header
from napari_yoru_explain.runs.palette import SCALES, TARGET, rgb_of
from napari_yoru_explain.runs.reading import check_frame
from napari_yoru_explain.runs.stack_writing import Shares, write_stack
from napari_yoru_explain.runs.wording import legend
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.video_writing import video_writer
from napari_yoru_explain.sources.yoru_csv import write_detections

FIGURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Maps:
    """Finished events of one source, and what is needed to export them."""

    events: Sequence[Event]
    header: Header
    flip: Flip
    open_frames: Callable[[], Frames]
    frame_range: Sequence[int] | None = None
    """The frames of a video. By default, from the first map to the last."""
    limit: float | None = None
    animal: Event | None = None
    """Whose maps a video shows. By default, those of the first event's animal."""


def export(maps: Maps, path: Path) -> Generator[Progress, None, Path]:
    """Write the kind of file that the suffix names."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise bad_setting(f"{path.name} must end in one of {', '.join(_WRITERS)}.")
    if not maps.events:
        raise bad_data(f"There is no finished map to write to {path.name}.")
    with complete_file(path) as draft, closing(writer(maps, draft)) as shares:
        yield from (Progress(f"writing {path.name}", share) for share in shares)
    return path


def _write_stack(maps: Maps, path: Path) -> Shares:
    return write_stack(path, maps.events, maps.header, maps.flip)


def _write_table(maps: Maps, path: Path) -> Shares:
    table = DetectionTable.of(path.name, ((e.frame_index, e.detection) for e in maps.events))
    kinds = {
        item.get("kind")
        for item in maps.header.manifest.get("inputs") or ()
        if isinstance(item, dict)
    }
    write_table(path, table, maps.open_frames() if "images" in kinds else None, replace=True)
    yield 1


def write_table(
    path: Path, table: DetectionTable, frames: Frames | None, *, replace: bool = False
) -> None:
    tracked = bool((table.rows["track_id"] >= 0).any())
    found = map(table.__getitem__, range(len(table)))
    write_detections(path, found, frames, tracked=tracked, replace=replace)


def _write_figure(maps: Maps, path: Path) -> Shares:
    from napari_yoru_explain.runs.figures import figure_bytes, map_figure

    if len(maps.events) > 1:
        first = maps.events[0].row["event_id"]
        raise bad_setting(
            f"A figure shows one of the {len(maps.events)} maps: choose it, as in --event {first}."
        )
    event = maps.events[0]
    figure = map_figure(event, check_frame(event, maps.open_frames()), maps.header, maps.limit)
    path.write_bytes(figure_bytes(figure, path.suffix[1:].lower()))
    yield 1


def _write_video(maps: Maps, path: Path) -> Shares:
    frames, shown = maps.open_frames(), _one_animal(maps.events, maps.animal or maps.events[0])
    numbers = maps.frame_range or range(min(shown), max(shown) + 1)
    limit = maps.limit or max(event.limit for event in shown.values())
    strip = _legend_strip(maps, limit, frames.shape[1])
    height, width = frames.shape
    with video_writer(path, (height + len(strip), width), frames.fps or 5) as add:
        for done, index in enumerate(numbers):
            event = shown.get(index)
            frame = check_frame(event, frames) if event else frames[index]
            picture = _overlaid(frame, event, limit) if event else frame
            add(np.vstack([padded(picture, (height, width)), strip]))
            yield done / len(numbers)


def _overlaid(frame: Frame, event: Event, limit: float) -> Frame:
    picture = frame[..., ::-1]
    for name in event.map_names:
        picture = SCALES[name].over(
            picture, event.map(name), 1 if name == "lost_fraction" else limit
        )
    corners = np.rint(event.detection.outline.corners()).astype(np.int32)
    cv2.polylines(picture, [corners], True, rgb_of(TARGET), 2)
    return picture[..., ::-1]


def _one_animal(events: Sequence[Event], start: Event) -> dict[int, Event]:
    """Maps are never blended: a frame shows that of the same track, or else the nearest."""
    by_frame: dict[int, list[Event]] = {}
    for event in events:
        if event.detection.track_id == start.detection.track_id:
            by_frame.setdefault(event.frame_index, []).append(event)
    shown = {}
    for step in (1, -1):
        last = start.detection.box.centre
        for index in sorted(by_frame, reverse=step < 0):
            if step * (index - start.frame_index) >= 0:
                apart = [math.dist(one.detection.box.centre, last) for one in by_frame[index]]
                shown[index] = by_frame[index][int(np.argmin(apart))]
                last = shown[index].detection.box.centre
    if not shown:
        raise bad_data("The selected animal has no map on those frames.")
    return shown


def _legend_strip(maps: Maps, limit: float, width: int) -> Any:
    from matplotlib.figure import Figure

    from napari_yoru_explain.runs.figures import colour_bar, figure_bytes

    figure = Figure((6.4, 0.6))
    label = f"{legend(maps.header.settings)}; {maps.header.model_name}"
    colour_bar(
        figure.add_axes((0.1, 0.72, 0.8, 0.18)),
        maps.events[0].map_names[0],
        limit,
        label,
        orientation="horizontal",
    )
    drawn: Any = cv2.imdecode(np.frombuffer(figure_bytes(figure), np.uint8), cv2.IMREAD_COLOR)
    return cv2.resize(drawn, (width, max(width * 60 // 640, 1)), interpolation=cv2.INTER_AREA)


_WRITERS: dict[str, Callable[[Maps, Path], Shares]] = {
    **dict.fromkeys((".tif", ".tiff", ".npz"), _write_stack),
    ".csv": _write_table,
    ".mp4": _write_video,
    **dict.fromkeys(FIGURES, _write_figure),
}
