"""Hash files, and write them so that they are complete or absent."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, reading, writing


def sha256(path: Path) -> str:
    """The file's SHA-256, computed once for as long as the file stays as it is."""
    with reading(path):
        stat = path.stat()
        return _sha256(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=256)
def _sha256(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise ExplainError(
            ErrorCode.OUTPUT_FAILED, f"{path} already exists and is kept: choose another name."
        )


@contextmanager
def complete_file(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a draft path with the same suffix, which becomes `path` if the block succeeds."""
    if not replace:
        refuse_existing(path)
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def relocate(written: str, near: Path) -> Path | None:
    """Find a file whose path was written on another machine, or before its folder was moved.

    Ever shorter endings of the path are tried under `near` and the two folders above it.
    """
    parts = [part for part in written.replace("\\", "/").split("/") if part]
    bases = [near, *near.absolute().parents[:2]]
    guesses = [base.joinpath(*parts[start:]) for start in range(len(parts)) for base in bases]
    if not written.startswith(("\\\\", "//")):  # looking at a network share would contact it
        guesses.insert(0, near / written.replace("\\", "/"))
    return next((path for path in guesses if parts and os.path.exists(path)), None)  # noqa: PTH110


def relative_path(path: Path, start: Path) -> str | None:
    """None between two Windows drives."""
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:
        return None
