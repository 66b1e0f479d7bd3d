"""Long work is a generator of `Progress` that returns its result."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from napari_yoru_explain.methods.occlusion_map import OcclusionMap

Item = TypeVar("Item")
Other = TypeVar("Other")
Result = TypeVar("Result")


class Progress(NamedTuple):
    stage: str
    fraction: float
    snapshot: "Callable[[], OcclusionMap] | None" = None
    """Gives the map so far. Call it before asking the generator for more."""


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


def part_of(
    work: Generator[Item, None, Result], stage: str, done: int, parts: int
) -> Generator[Item | Progress, None, Result]:
    """Pass on the progress of one of several equal parts of a job, and give its result."""

    def scaled(item: Item) -> Item | Progress:
        return (
            Progress(stage, (done + item.fraction) / parts) if isinstance(item, Progress) else item
        )

    return mapped(work, scaled)
