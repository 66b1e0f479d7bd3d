"""Compute a run's requests on a dask.distributed cluster whose workers see the same files."""

import logging
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting, cause
from napari_yoru_explain.core.files import file_version, sha256
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.detectors.loading import load_detector
from napari_yoru_explain.runs.computing import Computed, Computer, failed
from napari_yoru_explain.runs.executing import Report, Waiting
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.locating import RunSource
from napari_yoru_explain.store.rows import Request

if TYPE_CHECKING:
    from napari_yoru_explain.methods.arena import Arena

PATIENCE_SECONDS = 120.0
"""How long a run waits for new workers after it has lost all that it had."""
_POLL_SECONDS = 0.5
_TASKS_PER_WORKER = 4
_LOADING = threading.Lock()


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address."""
    from distributed import Client

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # each failure is reported here
    try:
        client = Client(address, timeout=15, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise bad_setting(f"The scheduler at {address} does not answer: {cause(error)}.") from error
    try:
        yield client
    finally:
        with suppress(Exception):  # the scheduler may have died
            client.close(timeout=5)  # type: ignore[no-untyped-call]


def compute_on_cluster(
    client: Any, computer: Computer, requests: Sequence[Request]
) -> Generator[Report, None, None]:
    """Events come back in order and are saved by the caller, so the tables are a local run's."""
    info = computer.detector.info
    if info.path is None or any(one.record.kind == "layer" for one in computer.sources.values()):
        raise bad_setting("Other processes need a model file, and sources that are files.")
    unsent, watch = iter(requests), _Watch(client)
    sent: deque[tuple[Request, Any]] = deque()
    try:
        for _ in requests:
            room = _TASKS_PER_WORKER * max(watch.workers(), 1) - len(sent)
            for request in islice(unsent, max(room, 0)):
                sent.append((request, _send(client, computer, request)))
            request, task = sent[0]
            while task is not None and not watch.is_done(task):
                yield Report(request, watch.progress())
            arrived: Future[Computed] = Future()
            arrived.set_result(_result(computer, request, task))
            sent.popleft()
            yield Report(request, arrived)
    except ExplainError:
        raise
    except Exception as error:
        message = (
            f"The cluster has failed ({cause(error)}). What is finished is kept: resume the run."
        )
        raise ExplainError(ErrorCode.INTERNAL_ERROR, message) from error
    finally:
        with suppress(Exception):
            if client.status == "running":
                client.cancel([task for _, task in sent if task is not None])


class _Watch:
    """Knows how many workers there are, and for how long there have been none."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._count, self._next_count = 0, 0.0
        self._last_seen: float | None = None

    def workers(self) -> int:
        if self.client.status != "running":
            raise ConnectionError("the scheduler is gone")
        if time.monotonic() >= self._next_count:
            self._count, self._next_count = len(self.client.nthreads()), time.monotonic() + 1
        if self._count:
            self._last_seen = time.monotonic()
        return self._count

    def is_done(self, task: Any) -> bool:
        from distributed import wait

        with suppress(TimeoutError), self.client.as_current():
            wait(task, timeout=_POLL_SECONDS)  # type: ignore[no-untyped-call]
        return bool(task.done())

    def progress(self) -> Progress:
        if self.workers():
            return Progress("on the workers", 0)
        if self._last_seen is None:  # a batch system may take hours to start them
            return Waiting("The scheduler has no workers yet. Waiting for the first.", 0)
        if time.monotonic() - self._last_seen > PATIENCE_SECONDS:
            raise ConnectionError("all its workers are gone")
        return Waiting(f"All workers are gone. Waiting {PATIENCE_SECONDS:.0f} s for new ones.", 0)


def _send(client: Any, computer: Computer, request: Request) -> Any:
    """The request's task on the cluster. None if the cache is likely to have its event."""
    if computer.cache and computer.cache.events and computer.is_cached(computer.read(request)):
        return None
    info, record = computer.detector.info, computer.header.sources[request.video_id]
    assert info.path is not None
    # Plain cuda lets each worker take the card that it has been given.
    device = {"unknown": "auto"}.get(info.device, info.device)
    device = "cuda" if info.options.device in ("auto", "cuda") and "cuda" in device else device
    header = computer.header.but(inputs=(record,))
    arenas = {name: one for name, one in computer.arenas.items() if name == request.video_id}
    task = _Task(
        info.path, info.options.but(device=device), header, request, torch.get_num_threads(), arenas
    )
    return client.submit(task, pure=False)


def _result(computer: Computer, request: Request, task: Any) -> Computed:
    if task is None:
        return computer.pack(finish(computer.measure(computer.read(request))))
    try:
        return task.result()  # type: ignore[no-any-return]
    except Exception as error:
        if type(error).__name__ != "KilledWorker":
            raise
        return failed(computer.first_row(request), error)


@dataclass(frozen=True)
class _Task:
    """All that a worker needs for one event."""

    model: Path
    options: DetectorOptions
    header: Header
    request: Request
    threads: int
    arenas: Mapping[str, "Arena"]

    def __call__(self) -> Computed:
        # The last bit of a convolution depends on whether torch has one thread or several.
        torch.set_num_threads(1 if self.threads == 1 else max(torch.get_num_threads(), 2))
        (record,) = self.header.manifest.inputs
        with _LOADING:
            if sha256(self.model) != self.header.model.sha256:
                message = f"A worker sees another file at {self.model}."
                raise ExplainError(ErrorCode.MODEL_LOAD_FAILED, message)
            detector = _detector(self.model, self.options, self.header.model.sha256)
            computer = Computer(detector, self.header, {}, arenas=self.arenas)
            try:
                source = _source(record.model_dump_json(), file_version(Path(record.path or "")))
            except ExplainError as error:
                return failed(computer.first_row(self.request), error)
        computer = replace(computer, sources={record.source_id: source})
        computed = computer.pack(finish(computer.measure(computer.read(self.request))))
        return replace(computed, maps=None)


@lru_cache(maxsize=1)
def _detector(path: Path, options: DetectorOptions, _version: object) -> Detector:
    return load_detector(path, options)


@lru_cache(maxsize=2)
def _source(record_json: str, _version: object) -> RunSource:
    record = SourceRecord.model_validate_json(record_json)
    return RunSource.at(record, Path(record.path or ""))
