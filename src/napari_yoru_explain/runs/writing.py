"""Write a run folder so that whatever stops the program, the finished events are whole."""

import copy
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data, reading, writing
from napari_yoru_explain.core.files import complete_file, relative_path
from napari_yoru_explain.runs.event import Event, json_text
from napari_yoru_explain.runs.header import Header, fingerprint, now
from napari_yoru_explain.runs.perturbations import perturbation_lines
from napari_yoru_explain.runs.reading import SavedRun, inside
from napari_yoru_explain.runs.schema import PERTURBATION_COLUMNS, RESULT_COLUMNS, SCHEMA_VERSION
from napari_yoru_explain.sources.delimited import csv_lines


def refuse_occupied(folder: Path) -> None:
    with writing(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ExplainError(
                ErrorCode.OUTPUT_FAILED,
                f"{folder} already exists and is kept: choose another name.",
            )


def lock_run(folder: Path) -> BaseFileLock:
    """The run's lock, already held. The system frees it if the process dies."""
    with writing(folder):
        inside(folder, "logs").mkdir(parents=True, exist_ok=True)
        lock = FileLock(inside(folder, "logs/run.lock"), thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            busy = f"{folder} is being written by another process."
            raise ExplainError(ErrorCode.OUTPUT_FAILED, busy) from None
    return lock


class RunWriter:
    """Holds the run's lock until `close`."""

    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder.absolute(), header
        self.statuses: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self._planned = -1
        self._lock: BaseFileLock | None = None
        self.open()

    @classmethod
    def create(cls, folder: Path, header: Header) -> "RunWriter":
        refuse_occupied(folder)
        writer = cls(folder, header)
        with writing(folder):
            (folder / "maps").mkdir()  # fails for the second of two processes that start at once
            (folder / "previews").mkdir()
        writer._start_tables([])
        writer.save_header()
        return writer

    @classmethod
    def reopen(cls, saved: SavedRun) -> tuple["RunWriter", list[Event]]:
        """Take up a stopped run, with its finished events. What is left of others is removed."""
        folder, writer = saved.folder, cls(saved.folder, saved.header)
        try:
            run = SavedRun.open(folder)  # again, now that nobody else can be writing
            if any(set(RESULT_COLUMNS) - event.row.keys() for event in run.events):
                raise bad_data(f"{folder} was written by another program, and is not added to.")
            finished = [event for event in run.events if event.row["status"] != "cancelled"]
            writer.header = run.header
            writer._start_tables(finished)
        except BaseException:
            writer._unlock()
            raise
        return writer, finished

    def open(self) -> None:
        if self._lock is None:
            self._lock = lock_run(self.folder)

    def _unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def _start_tables(self, finished: list[Event]) -> None:
        with (
            complete_file(inside(self.folder, "perturbations.csv"), replace=True) as draft,
            draft.open("wb") as file,
        ):
            file.write(csv_lines([PERTURBATION_COLUMNS]))
            for event in finished:
                file.writelines(_perturbations(event))
                self._count(event)
        with complete_file(inside(self.folder, "results.csv"), replace=True) as draft:
            draft.write_bytes(csv_lines([RESULT_COLUMNS, *map(_cells, finished)]))

    def _count(self, event: Event) -> None:
        self.statuses[event.row["status"]] += 1
        self.errors.update(filter(None, [event.row.get("error_code")]))

    def add(self, event: Event) -> Event:
        """Write the event's files, and its row last. Returns it as it now lies on disk."""
        row: dict[str, Any] = event.row | {
            "schema_version": SCHEMA_VERSION,
            "run_id": self.header.manifest.get("run_id"),
        }
        name, method = str(row["event_id"]), row["method"]
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise bad_data(f"{name!r} cannot be the name of an event in {self.folder}.")
        saved = Event(row)
        kind = "occlusion" if method == "occlusion" else "gradcam"
        if isinstance(event.content, Path | bytes):
            row["map_file"] = f"maps/{name}__{kind}.npz"
            saved.content = self._put(row["map_file"], event.content)
        row["preview_file"] = event.preview and f"previews/{name}__{method}.png"
        if event.preview:
            saved.preview = self._put(row["preview_file"], event.preview)
        self._append(
            {
                "perturbations.csv": _perturbations(event),
                "results.csv": [csv_lines([_cells(saved)])],
            }
        )
        self._count(saved)
        self.log(f"{name}, frame {row['frame_index']}: {row['status']}. {row.get('message') or ''}")
        return saved

    def _put(self, name: str, content: Path | bytes) -> Path:
        """What is replaced here can only be left from an event that never got its row."""
        if isinstance(content, Path):
            with reading(content):
                content = content.read_bytes()
        path = inside(self.folder, name)
        with complete_file(path, replace=True) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return path

    def _append(self, additions: dict[str, Iterable[bytes]]) -> None:
        """Add to each file in turn. If one fails, all are cut back to what they were."""
        sizes = {}
        try:
            for name, chunks in additions.items():
                path = inside(self.folder, name)
                with writing(path), path.open("ab") as file:
                    sizes[path] = file.tell()
                    file.writelines(chunks)
        except BaseException:
            for path, size in sizes.items():
                with suppress(OSError):
                    os.truncate(path, size)
            raise

    def log(self, message: str) -> None:
        with suppress(ExplainError):
            self._append(
                {"logs/run.log": [f"{now()} {message.strip()}\n".encode(errors="replace")]}
            )

    def save_header(self, *, hashes: bool = False) -> None:
        config, manifest = self.header.config, self.header.manifest
        for item in (self.header.part("model"), *manifest.get("inputs", ())):
            if item.get("path"):
                path = Path(item["path"])
                item["relative_path"] = relative_path(path, self.folder)
                item |= fingerprint(path) if hashes and "sha256" not in item else {}
        planned = len(config.get("events", ()))
        counts = {status: self.statuses[status] for status in ("ok", "failed", "cancelled")}
        manifest |= {"events": {"total": planned, **counts}, "error_codes": dict(self.errors)}
        files = {"config.json": config} if planned != self._planned else {}
        for name, content in (files | {"manifest.json": manifest}).items():
            self._put(name, json_text(content, indent=1).encode(errors="backslashreplace"))
        self._planned = planned

    def close(self, status: str) -> None:
        try:
            self.header.manifest |= {"status": status, "finished": now()}
            self.log(f"The run is {status}.")
            self.save_header()
        finally:
            self._unlock()


def _cells(event: Event) -> list[object]:
    return [event.row.get(name) for name in RESULT_COLUMNS]


def _perturbations(event: Event) -> Iterable[bytes]:
    table = event.array("perturbations")
    return () if table is None else perturbation_lines(event.row["event_id"], table)


def write_run(
    folder: Path, header: Header, events: Iterable[Event]
) -> tuple[RunWriter, list[Event]]:
    """Write finished events as a new run, and leave it closed."""
    header = copy.deepcopy(header)
    status = header.manifest.get("status")
    writer = RunWriter.create(folder, header)
    try:
        saved = [writer.add(event) for event in events]
        writer.save_header(hashes=True)
    except BaseException:
        with suppress(ExplainError):
            writer.close("failed")
        raise
    writer.close("cancelled" if status == "running" else str(status or "completed"))
    return writer, saved


def copy_run(folder: Path, target: Path) -> None:
    """Copy every file of a run, ours or foreign, and point the copy at the same video and model."""
    refuse_occupied(target)
    run = SavedRun.open(folder)
    if target.resolve().is_relative_to(folder.resolve()):
        raise bad_data(f"{target} lies inside the run that is to be copied.")
    for item in (run.header.part("model"), *run.inputs().values()):
        with suppress(ExplainError):
            item["relative_path"] = relative_path(run.find(item), target)
    with writing(target):
        passed_over = shutil.ignore_patterns("manifest.json", "run.lock", ".draft-*")
        shutil.copytree(
            folder,
            target,
            symlinks=True,
            ignore=passed_over,
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
        )
    with complete_file(target / "manifest.json") as draft:
        draft.write_text(json_text(run.header.manifest, indent=1), "utf-8")
