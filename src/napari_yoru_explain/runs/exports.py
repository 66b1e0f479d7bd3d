"""Take maps out of a run: as stacks, as a video, as a figure, or as YORU's table."""

import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import bad_data, bad_setting, writing
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.core.frames import Flip, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.runs.event import Event, json_text
from napari_yoru_explain.runs.header import Header
from napari_yoru_explain.runs.palette import SCALES, TARGET
from napari_yoru_explain.runs.reading import check_frame
from napari_yoru_explain.runs.schema import STACK_KIND
from napari_yoru_explain.runs.wording import legend
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import write_detections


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


def export(maps: Maps, path: Path, *, replace: bool = False) -> Iterator[float]:
    """Write the kind of file that the suffix names, yielding the share that is done."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise bad_setting(f"{path.name} must end in one of {', '.join(_WRITERS)}.")
    if not maps.events:
        raise bad_data(f"There is no finished map to write to {path.name}.")
    with complete_file(path, replace=replace) as draft:
        yield from writer(maps, draft)


def _stack_shape(maps: Maps) -> Shape:
    shapes = [event.array("frame_shape") for event in maps.events]
    known = [
        s[:2] if s is not None else e.map(e.map_names[0]).shape
        for s, e in zip(shapes, maps.events, strict=True)
    ]
    height, width = np.max(known, 0).tolist()
    return height, width


def _planes(maps: Maps, name: str, shape: Shape) -> Iterator[NDArray[np.float32]]:
    """A plane for each event. Smaller images lie at the top left, with NaN around them."""
    for event in maps.events:
        values, plane = event.map(name), np.full(shape, np.nan, np.float32)
        plane[: len(values), : values.shape[1]] = values
        yield plane


def _description(maps: Maps) -> str:
    """ASCII, as a TIFF tag must be."""
    content = {
        "kind": STACK_KIND,
        "maps": maps.events[0].map_names,
        "frame_index": [event.frame_index for event in maps.events],
        "events": [event.row for event in maps.events],
        "v_flip": maps.flip.vertical,
        "h_flip": maps.flip.horizontal,
        "request": maps.header.config["request"],
        "model": maps.header.part("model"),
        "inputs": maps.header.manifest.get("inputs"),
    }
    return json.dumps(json.loads(json_text(content)))


def _write_npz(maps: Maps, path: Path) -> Iterator[float]:
    """Plane by plane, so that the stack is never in memory."""
    shape, names, count = _stack_shape(maps), maps.events[0].map_names, len(maps.events)
    small = {
        "frame_index": np.array([event.frame_index for event in maps.events]),
        "event_id": np.array([str(event.row["event_id"]) for event in maps.events]),
        "target_box": np.array([event.detection.box for event in maps.events]),
        "stack_json": np.array(_description(maps)),
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in small.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
        for place, name in enumerate(names):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                layout = {"descr": "<f4", "fortran_order": False, "shape": (count, *shape)}
                np.lib.format.write_array_header_1_0(member, layout)
                for done, plane in enumerate(_planes(maps, name, shape), place * count):
                    member.write(plane.astype("<f4").tobytes())
                    yield done / count / len(names)


def _write_tiff(maps: Maps, path: Path) -> Iterator[float]:
    """One series for each kind of map."""
    shape, names = _stack_shape(maps), maps.events[0].map_names
    full = (len(maps.events), *shape)
    with tifffile.TiffWriter(path, bigtiff=4 * np.prod(full) * len(names) > 2**32 - 2**25) as tiff:
        for place, name in enumerate(names):
            yield place / len(names)
            described = json.loads(_description(maps)) if not place else {}
            tiff.write(
                _planes(maps, name, shape),
                shape=full,
                dtype="float32",
                photometric="minisblack",
                compression="zlib",
                metadata={**described, "name": name, "axes": "TYX"},
            )


def _write_table(maps: Maps, path: Path) -> Iterator[float]:
    table = DetectionTable.of(path.name, ((e.frame_index, e.detection) for e in maps.events))
    kinds = {
        item.get("kind")
        for item in maps.header.manifest.get("inputs") or ()
        if isinstance(item, dict)
    }
    write_table(path, table, maps.open_frames() if "images" in kinds else None)
    yield 1


def write_table(path: Path, table: DetectionTable, frames: Frames | None) -> None:
    tracked = bool((table.rows["track_id"] >= 0).any())
    write_detections(
        path, map(table.__getitem__, range(len(table))), frames, tracked=tracked, replace=True
    )


def _write_figure(maps: Maps, path: Path) -> Iterator[float]:
    from napari_yoru_explain.runs.figures import figure_bytes, map_figure

    if len(maps.events) > 1:
        first = maps.events[0].row["event_id"]
        raise bad_setting(
            f"A figure shows one of the {len(maps.events)} maps: choose it, as in --event {first}."
        )
    event, frames = maps.events[0], maps.open_frames()
    if frames.kind != "video":  # a video's hash has been checked
        check_frame(event, frames)
    figure = map_figure(event, frames[event.frame_index], maps.header, maps.limit)
    path.write_bytes(figure_bytes(figure, path.suffix[1:].lower()))
    yield 1


def _write_video(maps: Maps, path: Path) -> Iterator[float]:
    frames, shown = maps.open_frames(), _one_animal(maps.events)
    numbers = maps.frame_range or range(min(shown), max(shown) + 1)
    limit = maps.limit or max(event.limit for event in shown.values())
    strip = _legend_strip(maps, limit, frames.shape[1])
    height, width = frames.shape[0] + len(strip), frames.shape[1]
    with writing(path), av.open(f"file:{path}", "w", format="mp4") as container:
        rate = Fraction(frames.fps or 5).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width, stream.pix_fmt = (
            height + height % 2,
            width + width % 2,
            "yuv420p",
        )
        for done, index in enumerate(numbers):
            picture = np.ascontiguousarray(frames[index][..., ::-1])
            if event := shown.get(index):
                if frames.kind != "video":
                    check_frame(event, frames)
                for name in event.map_names:
                    picture = SCALES[name].over(
                        picture, event.map(name), 1 if name == "lost_fraction" else limit
                    )
                corners = np.rint(event.detection.outline.corners()).astype(np.int32)
                cv2.polylines(picture, [corners], True, tuple(bytes.fromhex(TARGET[1:])), 2)
            canvas = np.zeros((stream.height, stream.width, 3), np.uint8)
            canvas[: len(picture), : shape_of(picture)[1]] = picture
            canvas[frames.shape[0] : height, :width] = strip
            container.mux(stream.encode(av.VideoFrame.from_ndarray(canvas, "rgb24")))
            yield done / len(numbers)
        container.mux(stream.encode(None))


def _one_animal(events: Sequence[Event]) -> dict[int, Event]:
    """Maps are never blended: where a frame has several, the one nearest the last is shown."""
    by_frame: dict[int, list[Event]] = {}
    for event in events:
        by_frame.setdefault(event.frame_index, []).append(event)
    shown, last = {}, events[0].detection
    for index, choices in sorted(by_frame.items()):
        shown[index] = min(
            choices,
            key=lambda e, last=last: (
                e.detection.track_id != last.track_id,
                np.hypot(*np.subtract(e.detection.box.centre, last.box.centre)),
            ),
        )  # type: ignore[misc]
        last = shown[index].detection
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
    return cv2.resize(drawn, (width, max(width * 60 // 640, 1)), interpolation=cv2.INTER_AREA)[
        ..., ::-1
    ]


_WRITERS: dict[str, Callable[[Maps, Path], Iterator[float]]] = {
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
    ".npz": _write_npz,
    ".csv": _write_table,
    ".mp4": _write_video,
    **dict.fromkeys((".png", ".svg", ".pdf"), _write_figure),
}
