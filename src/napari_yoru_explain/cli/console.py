"""Messages and progress bars. They go to standard error; results go to standard output."""

import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from napari_yoru_explain.core.progress import Result, finish, mapped


def say(message: str) -> None:
    if message:
        print(message, file=sys.stderr)


@contextmanager
def stopping_like_ctrl_c() -> Iterator[None]:
    """A batch system ends a job with SIGTERM."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_terminal,
    )


def with_bar(work: Generator[Any, None, Result]) -> Result:
    """Run a generator of `Progress` to its end under a progress bar."""
    with progress_bar() as bar:
        task = bar.add_task("", total=1)
        return finish(
            mapped(
                work, lambda now: bar.update(task, completed=now.fraction, description=now.stage)
            )
        )
