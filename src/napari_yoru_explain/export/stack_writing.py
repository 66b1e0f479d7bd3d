"""Write maps as a TIFF or NPZ stack, plane by plane, so that it is never in memory."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import blank, padded
from napari_yoru_explain.store.arrays import json_text
from napari_yoru_explain.store.config import settings_content
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.stacks import STACK_KIND
from napari_yoru_explain.store.writing import seen_from

Shares = Generator[float, None, None]
"""How much of a file has been written."""

_STRIP_ROWS = 32
_BYTES_AT_ONCE = 64e6


def write_stack(
    path: Path, events: Sequence[Event], header: Header, record: SourceRecord, first: str | None
) -> Shares:
    """Every kind of map that any of the events has, with the `first` or else the default first."""
    names = list(max(events, key=lambda event: len(event.map_names)).map_names)
    names.sort(key=lambda name: name != first)
    header = seen_from(path.parent, header.but(inputs=(record,)))
    content = {
        "kind": STACK_KIND,
        "maps": names,
        "frame_index": [event.frame_index for event in events],
        "events": [event.row for event in events],
        "v_flip": record.v_flip,
        "h_flip": record.h_flip,
        **settings_content(header.settings, header.model.precision),
        "manifest": header.manifest.model_dump(),
    }
    shapes = []
    for event in events:
        known = event.array("frame_shape")
        shapes.append(event.map().shape if known is None else known[:2])
        yield 0
    height, width = np.max(shapes, 0).tolist()
    write = _write_npz if path.suffix.lower() == ".npz" else _write_tiff
    planes = write(path, events, (height, width), json.loads(json_text(content)))
    with closing(planes):
        for done, _ in enumerate(planes):
            yield done / len(events) / len(names)


def _plane(name: str, shape: Shape, event: Event) -> NDArray[np.float32]:
    """A map that was not measured for this event is not scored anywhere."""
    if name not in event.map_names:
        return blank(shape, np.dtype("<f4"))
    return padded(event.map(name), shape).astype("<f4", copy=False)


def _in_threads(
    work: Callable[[Event], Any], events: Sequence[Event], shape: Shape
) -> Iterator[Any]:
    """zlib works outside the interpreter's lock."""
    count = max(int(_BYTES_AT_ONCE / 4 / math.prod(shape)), 1)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for start in range(0, len(events), count):
            yield from pool.map(work, events[start : start + count])


def _write_npz(
    path: Path, events: Sequence[Event], shape: Shape, description: dict[str, Any]
) -> Generator[None, None, None]:
    small = {
        "frame_index": np.array(description["frame_index"]),
        "event_id": np.array([event.event_id for event in events]),
        "target_box": np.array([event.detection.box for event in events]),
        "stack_json": np.array(json.dumps(description)),
    }
    layout = {"descr": "<f4", "fortran_order": False, "shape": (len(events), *shape)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in small.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
        for name in description["maps"]:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, layout)
                for plane in _in_threads(partial(_plane, name, shape), events, shape):
                    member.write(plane.tobytes())
                    yield


def _write_tiff(
    path: Path, events: Sequence[Event], shape: Shape, description: dict[str, Any]
) -> Generator[None, None, None]:
    """A series for each kind of map. tifffile knows one by the shape that its first page gives."""
    names, full = description["maps"], (len(events), *shape)
    large = 4 * math.prod(full) * len(names) > 2**32 - 2**25
    with tifffile.TiffWriter(path, bigtiff=large, byteorder="<") as tiff:
        for name in names:
            first = {**(description if name == names[0] else {}), "name": name, "axes": "TYX"}
            pages = _in_threads(partial(_strips, name, shape), events, shape)
            for place, strips in enumerate(pages):
                tiff.write(
                    iter(strips),
                    shape=shape,
                    dtype="<f4",
                    photometric="minisblack",
                    compression="zlib",
                    rowsperstrip=_STRIP_ROWS,
                    description=None if place else json.dumps(first | {"shape": full}),
                    metadata=None,
                )
                yield


def _strips(name: str, shape: Shape, event: Event) -> list[bytes]:
    """Most of a map is NaN, and most of lost_fraction 0, so equal strips are compressed once."""
    plane, compress = _plane(name, shape, event), cache(partial(zlib.compress, level=1))
    starts = range(0, len(plane), _STRIP_ROWS)
    return [compress(plane[start : start + _STRIP_ROWS].tobytes()) for start in starts]
