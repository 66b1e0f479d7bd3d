"""Long work is a generator of `Progress` that returns its result."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from napari_yoru_explain.methods.occlusion_map import OcclusionMap

Item = TypeVar("Item")
Result = TypeVar("Result")


class Progress(NamedTuple):
    stage: str
    fraction: float
    snapshot: "Callable[[], OcclusionMap] | None" = None
    """Gives the map so far. Call it before asking the generator for more."""


def finish(work: Generator[Any, None, Result]) -> Result:
    """Run a generator to its end and give what it returns."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]


def part_of(
    work: Generator[Item, None, Result], stage: str, done: int, parts: int
) -> Generator[Item | Progress, None, Result]:
    """Pass on the progress of one of several equal parts of a job, and give its result."""
    with closing(work):
        while True:
            try:
                item = next(work)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            yield (
                Progress(stage, (done + item.fraction) / parts)
                if isinstance(item, Progress)
                else item
            )
