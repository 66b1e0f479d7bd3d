"""Who computes a run's requests. This module does it in this process."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from napari_yoru_explain.core.progress import Progress, mapped
from napari_yoru_explain.runs.computing import Computed, Computer
from napari_yoru_explain.store.rows import Request


@dataclass(frozen=True)
class Waiting(Progress):
    """Nothing goes on until something outside changes. `stage` is a sentence for the user."""


class Report(NamedTuple):
    """An executor's news of a request: its progress, and at last its coming event."""

    request: Request
    news: Progress | Future[Computed]


Executor = Callable[[Computer, Sequence[Request]], Generator[Report, None, None]]
"""Works through the requests, and hands over their events in the same order."""


def compute_here(computer: Computer, requests: Sequence[Request]) -> Generator[Report, None, None]:
    """While one event is measured, the next one's frame is read and the last one is packed."""
    with (
        ThreadPoolExecutor(1, "yoru-explain-read") as reader,
        ThreadPoolExecutor(1, "yoru-explain-pack") as packer,
    ):
        reads = (reader.submit(computer.read, request) for request in requests)
        ahead = next(reads, None)
        for request in requests:
            assert ahead is not None
            yield Report(request, Progress("starting", 0))
            given, ahead = ahead.result(), next(reads, None)
            measured = yield from mapped(computer.measure(given), partial(Report, request))
            yield Report(request, packer.submit(computer.pack, measured))
