"""The files of a run folder, and its lock."""

import os
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data, writing


def inside(folder: Path, name: str) -> Path:
    """A file of the run. No name in its tables, and no link, may lead out of it."""
    path = folder / name.replace("\\", "/")
    if "\0" in name or not (
        path.is_relative_to(folder) and _real(path).is_relative_to(_real(folder))
    ):
        raise bad_data(f"{folder} refers to {name!r}, which lies outside the run.")
    return path


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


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
        inside(folder, "logs").mkdir(exist_ok=True)  # but never the run's own folder, if it is gone
        lock = FileLock(inside(folder, "logs/run.lock"), thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            busy = f"{folder} is being written by another process."
            raise ExplainError(ErrorCode.OUTPUT_FAILED, busy) from None
    return lock
