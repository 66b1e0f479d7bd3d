"""The one exception that reaches users, and the codes that run folders record."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from pathlib import Path


class ErrorCode(StrEnum):
    MODEL_UNSUPPORTED = auto()
    MODEL_LOAD_FAILED = auto()
    GRADIENTS_UNAVAILABLE = auto()
    SCORE_UNAVAILABLE = auto()
    SCORE_MISMATCH = auto()
    TARGET_NOT_REPRODUCED = auto()
    FRAME_MISMATCH = auto()
    PREPROCESS_MISMATCH = auto()
    IDENTITY_CHECK_FAILED = auto()
    NON_FINITE = auto()
    CUDA_OOM = auto()
    MISSING_DATA = auto()
    INVALID_CONFIG = auto()
    OUTPUT_FAILED = auto()
    CANCELLED = auto()
    INTERNAL_ERROR = auto()


class ExplainError(Exception):
    """A failure whose text is one sentence for the user, naming the cause.

    It is neither a ValueError nor a RuntimeError: napari hides the first when a writer raises
    it, and the second when a worker does.
    """

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class FileBusyError(ExplainError):
    """A file may be written, but not now: on Windows, another program has it open."""


def bad_setting(message: str) -> ExplainError:
    return ExplainError(ErrorCode.INVALID_CONFIG, message)


def bad_data(message: str) -> ExplainError:
    return ExplainError(ErrorCode.MISSING_DATA, message)


def cause(error: BaseException) -> str:
    """The first line of a library's message, to quote inside one of ours."""
    text = getattr(error, "strerror", None) or str(error)
    return text.strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__


def as_explain_error(error: BaseException) -> ExplainError:
    """Give any exception a code and a sentence."""
    if isinstance(error, ExplainError):
        return error
    # By name, so that reporting an error never has to import torch.
    if type(error).__name__ == "OutOfMemoryError" or "CUDA out of memory" in str(error):
        return ExplainError(
            ErrorCode.CUDA_OOM, "The GPU ran out of memory: lower the batch size or use the CPU."
        )
    if getattr(error, "winerror", None) == 1114:
        return ExplainError(
            ErrorCode.MODEL_LOAD_FAILED,
            "Windows could not load torch, because Qt had already loaded an older C++ runtime: "
            'run pip install "PyQt6" "PyQt6-Qt6>=6.10.1", and uninstall PyQt5.',
        )
    return ExplainError(
        ErrorCode.INTERNAL_ERROR, f"Unexpected {type(error).__name__}: {cause(error)}."
    )


@contextmanager
def explained_errors() -> Iterator[None]:
    """Report any failure as an `ExplainError`, whose cause is the original."""
    try:
        yield
    except ExplainError:
        raise
    except Exception as error:
        raise as_explain_error(error) from error


@contextmanager
def reading(path: Path, *kinds: type[Exception]) -> Iterator[None]:
    """Report an OSError, bad UTF-8 or one of `kinds` as a file that cannot be read."""
    expected: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except UnicodeError as error:
        raise bad_data(f"{path} is not UTF-8 text: save it as UTF-8.") from error
    except expected as error:
        raise bad_data(f"{path} cannot be read: {cause(error)}.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report an OSError as a file that cannot be written."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) and path.is_file() and os.access(path, os.W_OK):
            message = f"{path} is open in another program, such as Excel: close it there."
            raise FileBusyError(ErrorCode.OUTPUT_FAILED, message) from error
        raise ExplainError(
            ErrorCode.OUTPUT_FAILED, f"{path} cannot be written: {cause(error)}."
        ) from error
