"""Fill a workstation's cores or cards with worker processes, with no cluster to set up."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import psutil
import torch

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.runs.executing import Executor, compute_here

if TYPE_CHECKING:
    from napari_yoru_explain.runs.running import Run

CORES_PER_WORKER = 2
"""With one thread torch takes other kernels, whose last bits differ from YORU's."""
WORKER_BYTES = 2e9
"""torch, a model, a decoder and the incremental engine's limit of 1 GB."""
EVENTS_PER_WORKER = 8
"""Starting a worker takes about as long as a few events."""


def default_jobs(run: "Run") -> int:
    """As many processes as the cores or cards, the free memory and the run's size can keep busy."""
    info, settings = run.detector.info, run.header.settings
    if info.path is None or info.backend == "black_box" or not settings.hides_patches:
        return 1
    if info.device.startswith("cuda"):
        places = len(_cards(run))
    else:
        places = torch.get_num_threads() // CORES_PER_WORKER if info.device == "cpu" else 1
    by_memory = int(psutil.virtual_memory().available / WORKER_BYTES)
    return max(min(places, by_memory, len(run.pending) // EVENTS_PER_WORKER), 1)


def _cards(run: "Run") -> list[str]:
    """The cards that workers may share out, as CUDA_VISIBLE_DEVICES names them."""
    info = run.detector.info
    if not info.device.startswith("cuda") or info.options.device not in ("auto", "cuda"):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    count = torch.cuda.device_count()
    return visible[:count] if visible[0] else [str(number) for number in range(count)]


def refuse_both(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and scheduler is not None:
        raise bad_setting("Give --jobs or --scheduler, not both.")


@contextmanager
def chosen_executor(run: "Run", jobs: int | None, scheduler: str | None) -> Iterator[Executor]:
    """A cluster, so many processes, or with neither as many as suit the machine and the run."""
    refuse_both(jobs, scheduler)
    if scheduler is None:
        with executor_for(run, default_jobs(run) if jobs is None else jobs) as executor:
            yield executor
        return
    from napari_yoru_explain.runs.cluster import compute_on_cluster, connected

    with connected(scheduler) as client:
        yield partial(compute_on_cluster, client)


@contextmanager
def executor_for(run: "Run", jobs: int) -> Iterator[Executor]:
    """This process alone for one job. For more, a cluster of so many that only it can reach."""
    if jobs < 1:
        raise bad_setting("The number of jobs must be 1 or more.")
    jobs = min(jobs, len(run.pending))
    if jobs <= 1:
        yield compute_here
        return
    import dask
    from distributed import Client, Nanny, Scheduler, SpecCluster

    from napari_yoru_explain.runs.cluster import compute_on_cluster

    threads, cards = max(torch.get_num_threads() // jobs, 1), _cards(run)

    def worker(number: int) -> dict[str, object]:
        variables = {}
        if cards:
            variables["CUDA_VISIBLE_DEVICES"] = cards[number % len(cards)]
        options = {"nthreads": 1, "memory_limit": 0, "env": variables, **_LOOPBACK}
        return {"cls": Nanny, "options": options | {"silence_logs": logging.CRITICAL}}

    with (
        _threads_of_new_processes(threads),
        dask.config.set(_DASK_SETTINGS),
        SpecCluster(  # type: ignore[no-untyped-call]
            workers={number: worker(number) for number in range(jobs)},
            scheduler={"cls": Scheduler, "options": {"port": 0, **_LOOPBACK}},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,  # type: ignore[no-untyped-call]
    ):
        yield partial(compute_on_cluster, client)


@contextmanager
def _threads_of_new_processes(count: int) -> Iterator[None]:
    """They are inherited, since a worker imports the user's script, and so torch, before all else.

    Threads that spin while they wait would take the cores from the other workers.
    """
    variables = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(count))
    variables["OMP_WAIT_POLICY"] = "PASSIVE"
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_DASK_SETTINGS = {
    "distributed.worker.multiprocessing-method": "spawn",
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},
}
