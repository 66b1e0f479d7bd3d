"""Read back a stack of maps that was exported as TIFF or NPZ."""

import json
import os
import struct
import threading
import weakref
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.store import layouts
from napari_yoru_explain.store.arrays import DAMAGED_NPZ, read_array
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.reading import SavedRun, with_sources_of

STACK_KIND = "yoru-explain-map-stack"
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
    header = layouts.stack_header(content, path)
    with reading(path, KeyError, TypeError, ValueError):
        names, listed = list(content["maps"]), [dict(cells) for cells in content["events"]]
    rows = [layouts.stack_row(cells, header, path) for cells in listed]
    stack = (_NpzStack if path.suffix.lower() == ".npz" else _TiffStack)(path, names)
    events = [Event(row, _Planes(names, partial(stack.plane, i))) for i, row in enumerate(rows)]
    return SavedRun(path.parent, with_sources_of(header, events), events)


class _Stack(ABC):
    """Keeps its file open from the first plane that is read."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path, self.names = path, names
        self._lock, self._files = threading.Lock(), ExitStack()
        weakref.finalize(self, self._files.close)

    def plane(self, index: int, name: str) -> NDArray[Any]:
        with self._lock, reading(self.path, *_DAMAGED):
            return self._read(index, name)

    @abstractmethod
    def _read(self, index: int, name: str) -> NDArray[Any]: ...


class _TiffStack(_Stack):
    @cached_property
    def _pages(self) -> Any:
        return self._files.enter_context(tifffile.TiffFile(self.path)).pages

    def _read(self, index: int, name: str) -> NDArray[Any]:
        first = len(self._pages) // len(self.names) * self.names.index(name)
        return np.asarray(self._pages[first + index].asarray())


class _NpzStack(_Stack):
    """Each kind of map is unpacked on from the plane that was read last."""

    def __init__(self, path: Path, names: list[str]) -> None:
        super().__init__(path, names)
        self._members: dict[str, Any] = {}

    def _read(self, index: int, name: str) -> NDArray[Any]:
        if name not in self._members:
            archive = self._files.enter_context(zipfile.ZipFile(self.path))
            member = self._files.enter_context(archive.open(f"{name}.npy"))
            np.lib.format.read_magic(member)
            (_, *shape), _, _ = np.lib.format.read_array_header_1_0(member)
            self._members[name] = member, member.tell(), shape
        member, start, (height, width) = self._members[name]
        member.seek(start + index * height * width * 4)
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
