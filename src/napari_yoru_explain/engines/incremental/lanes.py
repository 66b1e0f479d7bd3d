"""Run batches side by side, each on its own share of torch's threads.

Windows are too small for one operation to keep several cores busy, and the copying between
operations uses only one.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_LANES = 4  # more would wait for the interpreter's lock, and take more memory


def lane_count() -> int:
    return min(torch.get_num_threads(), _MAX_LANES)


@cache
def _pool(threads: int, lanes: int) -> ThreadPoolExecutor:
    all_started = threading.Barrier(lanes)

    def take_share() -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(threads // lanes)
        all_started.wait()

    pool = ThreadPoolExecutor(lanes, "yoru-explain")
    for started in [pool.submit(take_share) for _ in range(lanes)]:
        started.result()
    torch.set_num_threads(threads)  # the setting is each thread's own, and the default of new ones
    return pool


def side_by_side(
    work: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in order. Only a few jobs are taken ahead."""
    lanes = lane_count()
    pool = _pool(torch.get_num_threads(), lanes)
    running: deque[tuple[Job, Future[Result]]] = deque()
    try:
        for job in jobs:
            running.append((job, pool.submit(work, job)))
            if len(running) > lanes:
                first, future = running.popleft()
                yield first, future.result()
        while running:
            first, future = running.popleft()
            yield first, future.result()
    finally:
        for _, future in running:
            future.cancel()
