"""Write a run folder so that whatever stops the program, the finished events are whole."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, reading, writing
from napari_yoru_explain.core.files import (
    complete_file,
    file_version,
    is_network_path,
    relative_path,
)
from napari_yoru_explain.sources.delimited import csv_lines
from napari_yoru_explain.store import perturbations
from napari_yoru_explain.store.arrays import json_text
from napari_yoru_explain.store.config import config_content
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header, now
from napari_yoru_explain.store.paths import inside, lock_run, refuse_occupied
from napari_yoru_explain.store.reading import map_file_name
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Request, ResultRow
from napari_yoru_explain.store.table import Table

_REWRITING_SHARE = 0.1  # of the time at most, when many rows of a large table are replaced


class RunFolder:
    """The files of one run. Only the holder of its lock may write them."""

    def __init__(self, path: Path, run_id: str) -> None:
        self.path, self.run_id = path.absolute(), run_id
        defaults = {"run_id": run_id}
        self.results = Table(inside(self.path, "results.csv"), ResultRow.columns(), defaults)
        self.perturbations = Table(
            inside(self.path, "perturbations.csv"), perturbations.COLUMNS, defaults
        )
        self._lock: BaseFileLock | None = None
        self._config_version: object = None
        self._replacements: dict[str, ResultRow] = {}
        self._next_rewrite = 0.0

    @classmethod
    def create(cls, path: Path, run_id: str) -> "RunFolder":
        """A new folder with empty tables, locked."""
        refuse_occupied(path)
        folder = cls(path, run_id)
        with writing(path):
            (path / "maps").mkdir(parents=True)  # fails for the second of two that start at once
        folder.lock()
        folder.perturbations.create()
        folder.results.create()
        return folder

    def lock(self) -> None:
        self._lock = self._lock or lock_run(self.path)

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    @property
    def is_as_left(self) -> bool:
        """Whether nobody has changed what is asked, or the tables, since they were written here."""
        same_config = self._config_version == file_version(self.path / "config.json")
        return same_config and self.results.is_as_left and self.perturbations.is_as_left

    def add(self, event: Event, lines: Sequence[bytes] | None, *, has_row: bool) -> Event:
        """Write the event's files, and its row last. Returns it as it now lies on disk.

        `lines` are its perturbations, if they are at hand. With `has_row` its earlier row is
        replaced, now or at the latest by `flush`.
        """
        row = replace(event.row, run_id=self.run_id, map_file=None, preview_file=None)
        content = preview = arena = None
        if isinstance(event.content, Path | bytes):
            row = replace(row, map_file=map_file_name(row))
            content = self._put(map_file_name(row), event.content)
        if event.preview is not None:
            name = f"previews/{row.event_id}__{row.method}.png"
            row, preview = replace(row, preview_file=name), self._put(name, event.preview)
        if event.arena is not None and row.arena_file is not None:
            arena = inside(self.path, row.arena_file)
            if not arena.is_file():
                self._put(row.arena_file, event.arena)
        if lines is None:
            table = event.array("perturbations")
            lines = [] if table is None else perturbations.perturbation_lines(table)
        start = csv_lines([[SCHEMA_VERSION, self.run_id, row.event_id]])[:-1] + b","
        size = self.perturbations.append(start + line for line in lines)
        try:
            if has_row:
                self._replacements[row.event_id] = row
                if time.monotonic() >= self._next_rewrite:
                    self.flush()
            else:
                self.results.append([self.results.line(row)])
        except BaseException:
            self._replacements.pop(row.event_id, None)
            self.perturbations.cut_back(size)
            raise
        return Event(row, content, preview, arena)

    def flush(self) -> None:
        """Put the rows that replace earlier ones into results.csv."""
        if self._replacements:
            start = time.monotonic()
            self.results.rewrite(replace=self._replacements)
            self._replacements = {}
            self._next_rewrite = start + (time.monotonic() - start) / _REWRITING_SHARE

    def save_config(self, header: Header, requests: Iterable[Request]) -> None:
        self._put_json("config.json", config_content(header, requests))
        self._config_version = file_version(self.path / "config.json")

    def save_manifest(self, header: Header) -> None:
        self._put_json("manifest.json", seen_from(self.path, header).manifest.model_dump())

    def log(self, message: str) -> None:
        line = f"{now()} {message.strip()}\n".encode(errors="replace")
        with suppress(OSError, ExplainError), inside(self.path, "logs/run.log").open("ab") as file:
            file.write(line)

    def _put_json(self, name: str, content: Mapping[str, Any]) -> None:
        self._put(name, json_text(content, indent=1).encode(errors="backslashreplace"))

    def _put(self, name: str, content: Path | bytes) -> Path:
        if isinstance(content, Path):
            with reading(content):
                content = content.read_bytes()
        path = inside(self.path, name)
        with writing(path):
            if path.parent != self.path:
                path.parent.mkdir(exist_ok=True)
        with complete_file(path, replace=True, parents=False) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return path


class RunGoneError(ExplainError):
    """The run's folder was renamed, moved or replaced while it was in use."""

    @classmethod
    def at(cls, folder: Path) -> "RunGoneError":
        return cls(ErrorCode.OUTPUT_FAILED, f"The run is no longer at {folder}.")


def seen_from(folder: Path, header: Header) -> Header:
    """The header with the paths of its model and sources relative to this folder too."""

    def relative(path: str | None, known: str | None) -> str | None:
        is_here = path and (is_network_path(path) or os.path.exists(path))  # noqa: PTH110
        return relative_path(Path(path), folder) if path and is_here else known

    model = header.model
    return header.but(
        schema_version=SCHEMA_VERSION,
        model=model.but(relative_path=relative(model.weights, model.relative_path)),
        inputs=tuple(
            one.but(relative_path=relative(one.path, one.relative_path))
            for one in header.manifest.inputs
        ),
    )
