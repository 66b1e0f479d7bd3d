"""Know files again, and write them so that they are complete or absent."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from secrets import token_hex

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, reading, writing

QUICK_ID_METHOD = "q1: SHA-256 of the size, the first 8 MiB and the last 8 MiB"
_END_BYTES = 8 * 2**20
_RENAME_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)  # seconds


def file_version(path: Path) -> tuple[int, ...] | None:
    """Something that changes whenever the file is written. None if it is not there."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def quick_id(path: Path) -> str:
    """The id by which YORU-Explain knows a video, without reading all of a large one."""
    with reading(path):
        return _quick_id(path.absolute(), file_version(path))


@lru_cache(maxsize=256)
def _quick_id(path: Path, _version: object) -> str:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        digest = hashlib.sha256(str(size).encode() + file.read(_END_BYTES))
        file.seek(max(size - _END_BYTES, _END_BYTES))
        digest.update(file.read())
    return f"q1:{digest.hexdigest()}"


def sha256(path: Path) -> str:
    """The file's SHA-256, computed once for as long as the file stays as it is."""
    with reading(path):
        return _sha256(path.resolve(), file_version(path))


@lru_cache(maxsize=256)
def _sha256(path: Path, _version: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise ExplainError(
            ErrorCode.OUTPUT_FAILED, f"{path} already exists and is kept: choose another name."
        )


@contextmanager
def complete_file(path: Path, *, replace: bool = False, parents: bool = True) -> Iterator[Path]:
    """Yield a draft path with the same suffix, which becomes `path` if the block succeeds.

    Without `parents`, a missing folder is an error and is not made.
    """
    if not replace:
        refuse_existing(path)
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    with writing(path):
        if parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            replace_patiently(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def complete_folder(path: Path) -> Iterator[Path]:
    """Yield an empty draft folder. If the block succeeds, it becomes the absent or empty `path`."""
    draft = path.absolute().with_name(f".draft-{token_hex(4)}")
    with writing(path):
        try:
            draft.mkdir(parents=True)
            yield draft
            if path.exists():
                path.rmdir()
            replace_patiently(draft, path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def replace_patiently(draft: Path, path: Path) -> None:
    """Rename a draft. On Windows that is refused while a virus scanner reads either file."""
    for pause in _RENAME_PAUSES:
        try:
            draft.replace(path)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    draft.replace(path)


def is_network_path(written: str) -> bool:
    """Whether merely looking at this path could make Windows contact another machine."""
    return written.replace("\\", "/").startswith(("//", "/??/"))


def relocate(written: str, near: Path) -> Path | None:
    """Find a file whose path was written on another machine, or before its folder was moved.

    Ever shorter endings of the path are tried under `near` and the two folders above it.
    """
    parts = [part for part in written.replace("\\", "/").split("/") if part]
    bases = [near, *near.absolute().parents[:2]]
    guesses = [base.joinpath(*parts[start:]) for start in range(len(parts)) for base in bases]
    if not is_network_path(written):
        guesses.insert(0, near / written.replace("\\", "/"))
    return next((path for path in guesses if parts and os.path.exists(path)), None)  # noqa: PTH110


def relative_path(path: Path, start: Path) -> str | None:
    """None between two Windows drives. A path on a network share is taken as it is written."""
    real = path if is_network_path(str(path)) else path.resolve()
    try:
        return Path(os.path.relpath(real, start.resolve())).as_posix()
    except ValueError:
        return None
