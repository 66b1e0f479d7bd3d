"""Which way each animal faces: from a table, or from a head that was clicked once on a track."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import RotatedBox, contains
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.same_animal import follow_animal, same_detection
from napari_yoru_explain.export.wording import counted, listed
from napari_yoru_explain.methods.alignment import body_of, facing
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.store.header import SourceRecord, file_name
from napari_yoru_explain.store.rows import Request, Row
from napari_yoru_explain.studies.sampling import Pool
from napari_yoru_explain.studies.units import VideoNames

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

_NUMBERS = ("cx", "cy", "angle_deg", "length")
DETECTED_REACH = 300
"""Without YORU's file, a head is followed over at most so many frames each way."""
_LARGEST_TURN = math.radians(35)  # from one frame to the next; beyond it the ends may have swapped
_LONGEST_GAP = 3  # frames


@dataclass(frozen=True, kw_only=True)
class Orientation(Row):
    """A row of the orientations table."""

    event_id: str
    cx: float
    cy: float
    angle_deg: float
    """The forward direction, from +x towards +y."""
    length: float
    directed: bool = True

    @property
    def body(self) -> RotatedBox:
        return RotatedBox(self.cx, self.cy, self.length, self.length, math.radians(self.angle_deg))


class Orientations(NamedTuple):
    by_event: Mapping[str, Orientation] = {}
    notes: Sequence[str] = ()


class Head(NamedTuple):
    """A point on an animal's head, in the pixels of the frame that the detector sees."""

    video: str
    """A source id, a path or a file name."""
    frame_index: int
    x: float
    y: float


def read_orientations(
    path: Path, detections: Mapping[str, Detection], encoding: str = "utf-8"
) -> Orientations:
    """`detections` holds each event's, by which a table that was made for others is noticed."""
    sheet = Sheet(path, ("event_id", *_NUMBERS), encoding)
    names = [name.strip().lower() for name in sheet.texts("event_id")]
    numbers = np.stack([sheet.numbers(name) for name in _NUMBERS], 1)
    sheet.refuse("length", numbers[:, -1] <= 0, "above 0")
    found, lines, n_empty, n_unknown = {}, dict[str, int](), 0, 0
    for row, (name, directed) in enumerate(zip(names, sheet.flags("directed"), strict=True)):
        line = sheet.line(row)
        if name and lines.setdefault(name, line) != line:
            raise bad_data(f"{path}, lines {lines[name]} and {line}: {name} is named twice.")
        if not name or np.isnan(numbers[row]).any():
            n_empty += 1
        elif name not in detections:
            n_unknown += 1
        else:
            cells = dict(zip(_NUMBERS, numbers[row].tolist(), strict=True))
            box = detections[name].box
            if not contains(box.scaled(1.5), cells["cx"], cells["cy"]):
                raise bad_data(
                    f"{path}, line {line}: the centre lies away from the box of {name}, "
                    f"{box.text}. Was the table made for other events, or on unflipped frames?"
                )
            found[name] = Orientation(event_id=name, directed=directed is not False, **cells)
    if not found:
        raise bad_data(f"{path} has no whole row for any event. Their ids are like ev-0001.")
    left_out = {"with an empty cell": n_empty, "that name no event here": n_unknown}
    notes = [f"Rows of {path.name} {why} were left out: {n}." for why, n in left_out.items() if n]
    return Orientations(found, notes)


def read_heads(path: Path, encoding: str = "utf-8") -> list[Head]:
    sheet = Sheet(path, Head._fields, encoding)
    frames = sheet.numbers("frame_index", whole=True, required=True).astype(int).tolist()
    x, y = (sheet.numbers(name, required=True).tolist() for name in ("x", "y"))
    return list(map(Head, sheet.texts("video"), frames, x, y))


def head_steps(
    detector: "Detector",
    heads: Sequence[Head],
    records: Sequence[SourceRecord],
    pools: Sequence[Pool],
    requests: Sequence[Request],
) -> Generator[Progress, None, Orientations]:
    """The orientations of the requests that these heads can be followed to.

    A request that two heads reach facing opposite ways gets none.
    """
    found: dict[str, Orientation] = {}
    disputed, elsewhere, names = set(), [], VideoNames(records)
    for done, head in enumerate(heads):
        places, _ = names.find(head.video)
        if len(places) > 1:
            raise bad_data(f"{len(places)} sources are called {head.video}: write its folder too.")
        if not places:
            elsewhere.append(file_name(head.video))
            continue
        pool = next(pool for pool in pools if pool.source_id == places[0].source_id)
        own = [one for one in requests if one.video_id == pool.source_id]
        for index, animal, body in _followed(detector, pool, head, [r.frame_index for r in own]):
            yield Progress("following heads", done / len(heads))
            for request in own:
                if request.frame_index == index and same_detection(request.detection, [animal]):
                    name, angle = request.event_id, math.degrees(body.angle) % 360
                    new = Orientation(
                        event_id=name, cx=body.cx, cy=body.cy, angle_deg=angle, length=body.w
                    )
                    if math.cos(found.setdefault(name, new).body.angle - body.angle) < 0:
                        disputed.add(name)
        pool.frames.close()
    agreed = {name: one for name, one in found.items() if name not in disputed}
    notes = [
        f"Marked heads were followed to {len(agreed)} of {counted(len(requests), 'detection')}."
    ]
    if elsewhere:
        notes.append(f"Heads on what is no source here were passed over: {listed(elsewhere)}.")
    return Orientations(agreed, notes)


def animal_under(head: Head, boxes: Sequence[Detection]) -> Detection:
    """The smallest box that holds the head."""
    hits = [one for one in boxes if contains(one.box.scaled(1.1), head.x, head.y)]
    if not hits:
        raise bad_data(
            f"The head at ({head.x:.0f}, {head.y:.0f}) on frame {head.frame_index} of "
            f"{file_name(head.video)} lies in no detection."
        )
    return min(hits, key=lambda one: one.size)


def _followed(
    detector: "Detector", pool: Pool, head: Head, wanted: Sequence[int]
) -> Generator[tuple[int, Detection, RotatedBox], None, None]:
    """The animal and its body, head forward, from frame to frame until there is any doubt."""
    frames, start = pool.frames, head.frame_index
    if not 0 <= start < len(frames):
        raise bad_data(f"{frames.name} has no frame {start} for a head: it has {len(frames)}.")
    on_frame: Callable[[int], Sequence[Detection]]
    if pool.table is None:
        on_frame = cache(lambda index: detector.detect(frames[index]))
        wanted = [index for index in wanted if abs(index - start) <= DETECTED_REACH]
    else:
        on_frame = pool.table.on_frame
    clicked = animal_under(head, on_frame(start))
    axis = body_of(frames[start], clicked)
    towards = math.atan2(head.y - axis.cy, head.x - axis.cx)
    first = facing(axis, towards, math.radians(60))
    if first is None:
        raise bad_data(
            f"The head on frame {start} of {head.video} lies beside the body's long axis: mark "
            "it on a frame where the animal is straight and apart from others."
        )
    yield start, clicked, first
    if frames.kind == "images":
        return
    for last in (min([start, *wanted]), max([start, *wanted])):
        before, body = start, first
        for index, animal in follow_animal(on_frame, start, clicked, last):
            turned = facing(body_of(frames[index], animal), body.angle, _LARGEST_TURN)
            if turned is None or abs(index - before) > _LONGEST_GAP:
                break
            before, body = index, turned
            yield index, animal, body
