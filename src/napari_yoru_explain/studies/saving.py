"""Add a study's files to a run folder. Its table is written last, and is complete or absent."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.runs.event import npz_bytes
from napari_yoru_explain.runs.figures import figure_bytes
from napari_yoru_explain.runs.reading import inside
from napari_yoru_explain.runs.schema import SCHEMA_VERSION
from napari_yoru_explain.runs.writing import lock_run
from napari_yoru_explain.sources.delimited import Sheet, csv_lines

Row = dict[str, Any]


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


def read_rows(folder: Path, name: str, columns: Mapping[str, type]) -> list[Row]:
    """The table's rows; none if it is not there yet. What is missing is None."""
    path = inside(folder, name)
    return Sheet(path, ("event_id",)).rows(columns) if path.exists() else []


def write_rows(folder: Path, name: str, columns: Iterable[str], rows: Sequence[Row]) -> Path:
    names, path = list(columns), inside(folder, name)
    lines = [[SCHEMA_VERSION, *map(row.get, names)] for row in rows]
    with complete_file(path, replace=True) as draft:
        draft.write_bytes(csv_lines([["schema_version", *names], *lines]))
    return path
