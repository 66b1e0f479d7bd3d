"""A table of a run, which its user may have opened, added columns to and saved again."""

import csv
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.errors import bad_data, reading, writing
from napari_yoru_explain.core.files import complete_file, file_version
from napari_yoru_explain.sources.delimited import (
    cell,
    column_name,
    csv_lines,
    find_header,
    text_lines,
)

Cells = list[str]
"""A row as text: the run's own columns in their order, and then the user's."""


class Table:
    """Each row belongs to the event in its column `event_id`. The user's columns are never lost."""

    def __init__(
        self, path: Path, columns: Mapping[str, type], defaults: Mapping[str, str] | None = None
    ) -> None:
        """`defaults` fill a column that the file does not have yet."""
        self.path, self.columns, self.defaults = path, columns, defaults or {}
        self._key = list(columns).index("event_id")
        self._user_titles: list[str] = []
        self._version: object = None

    @property
    def is_as_left(self) -> bool:
        """Whether nobody else has written the file since this object did."""
        return self._version is not None and self._version == file_version(self.path)

    def create(self) -> None:
        self._write(iter(()))

    def append(self, lines: Iterable[bytes]) -> int:
        """Add lines of the run's own columns. Returns the size to `cut_back` to, to undo it."""
        if not self.is_as_left:
            self.rewrite()
        padding = b"," * len(self._user_titles) + b"\n"
        with writing(self.path), self.path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            try:
                file.write(b"".join(line[:-1] + padding for line in lines))
                file.flush()
            except BaseException:
                with suppress(OSError):
                    file.truncate(size)
                raise
        self._version = file_version(self.path)
        return size

    def cut_back(self, size: int) -> None:
        with suppress(OSError):
            os.truncate(self.path, size)
            self._version = file_version(self.path)

    def line(self, row: Mapping[str, Any]) -> bytes:
        return csv_lines([[row.get(name) for name in self.columns]])

    def rewrite(
        self,
        keep: Callable[[str], bool] = lambda event_id: True,
        replace: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Write the file in today's layout, with the rows of some events dropped or replaced.

        A replacement for an event that has no row is added at the end.
        """
        left = dict(replace or {})

        def changed(rows: Iterator[Cells]) -> Iterator[Cells]:
            for cells in rows:
                if (row := left.pop(cells[self._key], None)) is not None:
                    yield self._cells(row) + cells[len(self.columns) :]
                elif keep(cells[self._key]):
                    yield cells
            yield from (self._cells(row) + [""] * len(self._user_titles) for row in left.values())

        self._write(text_lines([cells]) for cells in changed(self._rows()))

    def sort(self, event_ids: Sequence[str]) -> None:
        """Put the events' rows in this order, and any others after them."""
        parts: dict[str, bytes] = dict.fromkeys(event_ids, b"")
        for event_id, rows in itertools.groupby(self._rows(), lambda cells: cells[self._key]):
            parts[event_id] = parts.get(event_id, b"") + text_lines(rows)
        self._write(iter(parts.values()))

    def _cells(self, row: Mapping[str, Any]) -> Cells:
        return [cell(row.get(name)) for name in self.columns]

    def _write(self, chunks: Iterator[bytes]) -> None:
        first = next(chunks, b"")  # reading it has found the user's columns
        with (
            complete_file(self.path, replace=True, parents=False) as draft,
            draft.open("wb") as file,
        ):
            file.write(text_lines([[*self.columns, *self._user_titles]]) + first)
            file.writelines(chunks)
        self._version = file_version(self.path)

    def _rows(self) -> Iterator[Cells]:
        """The rows in today's layout, whatever order and separator they were saved with."""
        self._user_titles = []
        with self._reader() as (reader, separator):
            titles = next(reader, [])
            names = [column_name(title) for title in titles]
            places = [names.index(name) if name in names else None for name in self.columns]
            others = [place for place in range(len(titles)) if place not in places]
            self._user_titles = [titles[place] for place in others]
            # Where a comma does not separate the cells, it may be the decimal mark.
            is_number = [separator != "," and kind is not str for kind in self.columns.values()]
            defaults = [self.defaults.get(name, "") for name in self.columns]
            is_current = separator == "," and places == list(range(len(places)))
            for cells in filter(any, reader):
                if any(cells[len(titles) :]):
                    raise bad_data(f"{self.path} has a row with more cells than its header.")
                cells = (cells + [""] * len(titles))[: len(titles)]
                if is_current:
                    yield cells
                    continue
                own = zip(places, defaults, is_number, strict=True)
                yield [
                    default if place is None else cells[place].replace(",", ".", int(number))
                    for place, default, number in own
                ] + [cells[place] for place in others]

    @contextmanager
    def _reader(self) -> Iterator[tuple[Iterator[Cells], str]]:
        if not self.path.exists():
            yield iter(()), ","
            return
        header = find_header(self.path, ["event_id"])
        if header is None:
            raise bad_data(f"{self.path} has no header line with the column event_id.")
        with (
            reading(self.path, csv.Error),
            self.path.open(encoding="utf-8-sig", newline="") as file,
        ):
            lines = itertools.islice(file, header.line, None)
            yield csv.reader(lines, delimiter=header.separator), header.separator
