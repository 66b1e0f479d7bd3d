"""YORU's detection files: video and image analysis, real time, and YORU-Tracker."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.boxes import Box, Floats
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.sources.delimited import Sheet, csv_lines, find_header
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.kinds import entry
from napari_yoru_explain.sources.table import NO_TRACK, ROW, DetectionTable

_REQUIRED = (*Box._fields, "confidence", "class")


def is_detection_file(path: Path) -> bool:
    return path.is_file() and find_header(path, _REQUIRED) is not None


def read_detections(
    path: str | os.PathLike[str], frames: Frames | None = None, encoding: str = "utf-8"
) -> DetectionTable:
    """`frames` is needed for an image analysis, whose rows name files."""
    path = Path(path)
    sheet = Sheet(path, _REQUIRED, encoding)
    if "frame_id" in sheet:
        # The tracker writes a row for a frame without detections, and rows of its own guesses.
        marks = [text.strip().lower() for text in sheet.texts("predicted")]
        empty = np.all([np.isnan(sheet.numbers(name)) for name in Box._fields], 0)
        sheet.keep(~np.isin(marks, ("1", "1.0", "true")) & ~empty)
    rows = np.zeros(len(sheet), ROW)
    rows["box"] = np.stack([sheet.numbers(name, required=True) for name in Box._fields], 1)
    sheet.refuse("x2", rows["box"][:, 2] < rows["box"][:, 0], "to the right of x1")
    sheet.refuse("y2", rows["box"][:, 3] < rows["box"][:, 1], "below y1")
    rows["confidence"] = confidence = sheet.numbers("confidence", required=True)
    sheet.refuse("confidence", (confidence < 0) | (confidence > 1), "between 0 and 1")
    rows["class_id"] = sheet.numbers("class", whole=True, required=True)
    sheet.refuse("class", rows["class_id"] < 0, "0 or more")
    tracks = sheet.numbers("track_id" if "track_id" in sheet else "tracking_id", whole=True)
    rows["track_id"] = np.where(tracks >= 0, tracks, NO_TRACK)
    rows["obb"] = np.nan
    if np.nan_to_num(sheet.numbers("angle")).any():  # upright models write 0
        centre = ("cx", "cy") if "cx" in sheet else ("x_center", "y_center")
        names = (*centre, "w", "h", "angle")
        if missing := [name for name in names if name not in sheet]:
            raise bad_data(f"{path} has rotated boxes, but no column {missing[0]}.")
        rows["obb"] = np.stack([sheet.numbers(name, required=True) for name in names], 1)
    class_names = dict(zip(rows["class_id"].tolist(), sheet.texts("class_name"), strict=True))

    note = ""
    if column := next((name for name in ("frame", "frame_id") if name in sheet), None):
        rows["frame"] = sheet.numbers(column, whole=True, required=True)
        sheet.refuse(column, rows["frame"] < 0, "0 or more")
    elif "file_name" in sheet:
        rows["frame"] = _frames_by_name(sheet, frames)
        if absent := int((rows["frame"] < 0).sum()):
            note = f"{absent} rows of {path.name} are for images that are not here."
    elif "total_time" in sheet:
        times = sheet.numbers("total_time", required=True)
        rows["frame"], note = _frames_by_time(sheet, times, encoding)
        # Real time writes its latest result again for every frame that it records.
        results = np.column_stack([times, rows["box"], rows["class_id"]])
        rows = rows[np.sort(np.unique(results, return_index=True, axis=0)[1])]
    else:
        raise bad_data(f"{path} has no column frame, frame_id, file_name or total_time.")
    if frames is not None and len(rows) and (last := rows["frame"].max()) >= len(frames):
        note = (
            f"{path.name} goes on to frame {last}, but {frames.name} has only {len(frames)} frames."
        )
    return DetectionTable(path.name, rows[rows["frame"] >= 0], class_names, note)


def _frames_by_name(sheet: Sheet, frames: Frames | None) -> list[int]:
    if frames is None or frames.kind != "images":
        raise bad_data(f"{sheet.path} names image files: open it with their folder.")
    stems: dict[str, list[int]] = {}
    for index in range(len(frames)):
        stems.setdefault(frames.stem_of(index), []).append(index)
    # A spreadsheet turns the name 007 into the number 7.
    numeric = {stem.lstrip("0") or "0": found for stem, found in stems.items() if stem.isdigit()}
    found = [stems.get(name) or numeric.get(name, [-1]) for name in sheet.texts("file_name")]
    sheet.refuse("file_name", [len(one) > 1 for one in found], "the name of just one image")
    return [one[0] for one in found]


def _frames_by_time(sheet: Sheet, times: Floats, encoding: str) -> tuple[Floats, str]:
    """Look up a real-time result's frame in the log. Those from before the recording get −1."""
    name = f"{sheet.path.stem.rpartition('_')[0]}_log.csv"
    log_path = entry(sheet.path.parent, name)
    if log_path is None:
        raise bad_data(f"{sheet.path} has times but no frames, and {name} is not beside it.")
    log = Sheet(log_path, ("frame", "total_time"), encoding)
    if not len(log):
        raise bad_data(f"{log_path} lists no frame.")
    logged, numbers = (
        log.numbers("total_time", required=True),
        log.numbers("frame", whole=True, required=True),
    )
    order = np.argsort(logged, kind="stable")
    logged, numbers = logged[order], numbers[order]
    nearest = np.searchsorted((logged[1:] + logged[:-1]) / 2, times)
    before = times < logged[0] - 1e-4
    # Only versions that write the angle can have stamped a result with its frame's own time.
    exact = "angle" in sheet and (before | (abs(logged[nearest] - times) < 1e-4)).all()
    note = "The recording is lossy, so a model will not give exactly these scores on it."
    if not exact:
        note = f"The frame match is only approximate: a box may belong to an earlier frame. {note}"
    return np.where(before, -1, numbers[nearest]), note


def write_detections(
    path: Path,
    found: Iterable[tuple[int, Detection]],
    frames: Frames | None,
    *,
    tracked: bool = False,
    replace: bool = False,
) -> int:
    """Write the columns of YORU's analysis, and return the number of rows."""
    images = frames if frames is not None and frames.kind == "images" else None
    header = "x1 y1 x2 y2 x_center y_center w h angle confidence class class_name".split()  # noqa: SIM905

    def rows() -> Iterator[list[object]]:
        for frame, one in found:
            shape = one.obb or (*one.box.centre, *one.box.size, 0.0)
            track = [NO_TRACK if one.track_id is None else one.track_id] if tracked else []
            place = images.stem_of(frame) if images else frame
            yield [place, *one.box, *shape, one.confidence, one.class_id, one.class_name, *track]

    count = 0
    with complete_file(path, replace=replace) as draft, draft.open("wb") as file:
        file.write(
            csv_lines(
                [
                    [
                        "file_name" if images else "frame",
                        *header,
                        *(["tracking_id"] if tracked else []),
                    ]
                ]
            )
        )
        for count, row in enumerate(rows(), 1):  # noqa: B007
            file.write(csv_lines([row]))
    return count
