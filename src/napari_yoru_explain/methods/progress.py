"""Long work is a generator of `Progress` that returns its result."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from napari_yoru_explain.methods.occlusion_map import OcclusionMap

Result = TypeVar("Result")


class Progress(NamedTuple):
    stage: str
    fraction: float
    snapshot: Callable[[], OcclusionMap] | None = None
    """Gives the map so far. Call it before asking the generator for more."""


def finish(work: Generator[Any, None, Result]) -> Result:
    """Run a generator to its end and give what it returns."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
