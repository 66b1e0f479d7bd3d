"""Read back a stack of maps that was exported as TIFF or NPZ."""

import json
import os
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.core.vocabulary import METHOD_NAMES
from napari_yoru_explain.runs.event import DAMAGED_NPZ, Event, read_array
from napari_yoru_explain.runs.header import Header, settings_of
from napari_yoru_explain.runs.reading import SavedRun
from napari_yoru_explain.runs.schema import RESULT_COLUMNS, STACK_KIND

# tifffile lets through whatever a damaged tag leads to.
_DAMAGED = (*DAMAGED_NPZ, ArithmeticError, LookupError, TypeError, struct.error)


def _description(path: Path) -> dict[str, Any] | None:
    with reading(path, *_DAMAGED):
        if path.suffix.lower() == ".npz":
            text = read_array(path, "stack_json")
            content = None if text is None else json.loads(str(text))
        else:
            with tifffile.TiffFile(path) as tiff:
                tag = tiff.pages.first.description
                content = json.loads(tag) if STACK_KIND in tag else None
    return content if isinstance(content, dict) and content.get("kind") == STACK_KIND else None


def is_stack(path: Path) -> bool:
    return path.is_file() and _description(path) is not None


def open_stack(path: str | os.PathLike[str]) -> SavedRun:
    """The stack as a run whose events have only their maps. Planes are read on demand."""
    path = Path(path).absolute()
    content = _description(path)
    if content is None:
        raise bad_data(f"{path} is no stack of maps from this program.")
    header = Header(content, content, settings_of(content, path))
    plane = _npz_plane if path.suffix.lower() == ".npz" else _tiff_plane
    with reading(path, KeyError, TypeError, ValueError, OverflowError):
        names, rows = list(content["maps"]), [_row(dict(row)) for row in content["events"]]
    events = [
        Event(row, _Planes(names, partial(plane, path, names, i))) for i, row in enumerate(rows)
    ]
    return SavedRun(path.parent, header, events)


def _row(saved: dict[str, Any]) -> dict[str, Any]:
    row = {
        name: None if saved.get(name) is None else kind(saved[name])
        for name, kind in RESULT_COLUMNS.items()
    }
    if row["method"] not in METHOD_NAMES or row["status"] != "ok" or saved["frame_index"] < 0:
        raise ValueError("its list of maps is damaged")
    return row


def _tiff_plane(path: Path, names: list[str], index: int, name: str) -> NDArray[Any]:
    with reading(path, *_DAMAGED), tifffile.TiffFile(path) as tiff:
        return tiff.asarray(key=len(tiff.pages) // len(names) * names.index(name) + index)


def _npz_plane(path: Path, names: list[str], index: int, name: str) -> NDArray[Any]:
    with (
        reading(path, *_DAMAGED),
        zipfile.ZipFile(path) as archive,
        archive.open(f"{name}.npy") as member,
    ):
        np.lib.format.read_magic(member)
        (_, height, width), _, _ = np.lib.format.read_array_header_1_0(member)
        member.seek(index * height * width * 4, os.SEEK_CUR)
        return np.frombuffer(member.read(height * width * 4), "<f4").reshape(height, width)


class _Planes(Mapping[str, NDArray[Any]]):
    def __init__(self, names: list[str], read: Callable[[str], NDArray[Any]]) -> None:
        self.names, self.read = names, read

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.names:
            raise KeyError(name)
        return self.read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
