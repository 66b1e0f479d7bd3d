"""Add a study's files to a run folder. Its table is written last, and is complete or absent."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from matplotlib.figure import Figure

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.export.figures import figure_bytes
from napari_yoru_explain.sources.delimited import Sheet, csv_lines
from napari_yoru_explain.store.arrays import npz_bytes
from napari_yoru_explain.store.paths import inside, lock_run
from napari_yoru_explain.store.rows import Row

AnyRow = TypeVar("AnyRow", bound=Row)


@dataclass(frozen=True)
class Finding(Generic[AnyRow]):
    """What a study gives, once it is saved."""

    rows: list[AnyRow]
    figure: Figure
    plot: Path
    text: str
    """What was found, in a few sentences."""
    arrays: Mapping[str, Any] = field(default_factory=dict)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = lock_run(folder)
    try:
        yield
    finally:
        lock.release()


def free_name(folder: Path, stem: str) -> str:
    """`stem-1`, `stem-2`…: the first that no plot has."""
    names = (f"{stem}-{number}" for number in itertools.count(1))
    return next(name for name in names if not inside(folder, f"{name}.png").exists())


def save_files(folder: Path, stem: str, figure: Figure, arrays: Mapping[str, Any] = {}) -> Path:
    """Write `stem.png` and, with arrays, `stem.npz`. Returns the plot's path."""
    files = {"npz": npz_bytes(arrays)} if arrays else {}
    for suffix, content in (files | {"png": figure_bytes(figure, dpi=150)}).items():
        path = inside(folder, f"{stem}.{suffix}")
        with complete_file(path, replace=True) as draft:
            draft.write_bytes(content)
    return path


def read_rows(folder: Path, name: str, kind: type[AnyRow], key: str = "event_id") -> list[AnyRow]:
    """The table's rows, or none if it is not there yet. Its header is known by `key`."""
    path = inside(folder, name)
    if not path.exists():
        return []
    try:
        return [kind(**cells) for cells in Sheet(path, (key,)).rows(kind.columns())]
    except TypeError as error:
        raise bad_data(f"{path} lacks some of its columns.") from error


def write_rows(folder: Path, name: str, kind: type[AnyRow], rows: Sequence[AnyRow]) -> Path:
    """Write a new table."""
    path = inside(folder, name)
    with complete_file(path, replace=True) as draft:
        draft.write_bytes(csv_lines([kind.columns(), *(row.values() for row in rows)]))
    return path
