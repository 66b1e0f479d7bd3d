"""Long work is a generator of `Progress` that returns its result. Closing it cancels the work."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")
Other = TypeVar("Other")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    stage: str
    """What is being done, in a word or two."""
    fraction: float


def mapped(
    work: Generator[Item, None, Result], change: Callable[[Item], Other]
) -> Generator[Other, None, Result]:
    """Pass on each item changed, and give the work's result."""
    with closing(work):
        while True:
            try:
                item = next(work)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            yield change(item)


def finish(work: Generator[Any, None, Result]) -> Result:
    """Run a generator to its end and give what it returns."""
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def between(
    start: float, end: float, work: Generator[Progress, None, Result]
) -> Generator[Progress, None, Result]:
    """Pass on the progress of the part of a job between these fractions, and give its result."""
    return mapped(work, lambda now: Progress(now.stage, start + (end - start) * now.fraction))


def part_of(
    work: Generator[Progress, None, Result], stage: str, done: int, parts: int
) -> Generator[Progress, None, Result]:
    """Pass on the progress of one of several equal parts of a job, and give its result."""
    return mapped(work, lambda progress: Progress(stage, (done + progress.fraction) / parts))
