"""Background work in napari's workers, whose results are handled on the GUI thread."""

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from napari.qt.threading import FunctionWorker, GeneratorWorker
from psygnal import EmitLoopError, Signal
from qtpy import QtCore

from napari_yoru_explain.core.errors import ErrorCode, as_explain_error
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.viewer.workarounds import (
    give_back_memory,
    keep_thread_state,
    sparing_the_viewer,
)

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_PROGRESS_SECONDS = 0.25  # each update repaints the whole window
_EXIT_MS = 20_000
_all_workers: "WeakSet[Workers]" = WeakSet()


@atexit.register
def _finish_before_exit() -> None:
    """A worker that ends while Python takes Qt apart aborts the process."""
    for workers in list(_all_workers):
        workers.close()
    if pool := QtCore.QThreadPool.globalInstance():
        pool.waitForDone(_EXIT_MS)


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Job:
    title: str
    work: Generator[Any, None, Any]
    """Runs in a worker. It yields `Progress` and results, and may return a last result."""
    on_result: Callable[[Any], object] = _nothing
    on_end: Callable[[], object] = _nothing
    """It is called however the job ends, once its worker has stopped."""


@dataclass(frozen=True)
class _Failure:
    """Errors come back as values, because a worker swallows a RuntimeError."""

    error: Exception


@contextmanager
def _in_qts_pool() -> Iterator[None]:
    """The pool has a thread for each core, and other work must not wait for the one we take."""
    keep_thread_state()
    pool = QtCore.QThreadPool.globalInstance()
    pool.releaseThread()
    try:
        yield
    finally:
        pool.reserveThread()


class _LongWorker(GeneratorWorker):
    """Pauses after each result until the GUI thread has dealt with it.

    Working on meanwhile would take the interpreter away from that thread.
    """

    def __init__(self, work: Generator[Any, None, Any]) -> None:
        super().__init__(self._results)
        self.handled = threading.Event()
        self._work = work

    def work(self) -> None:
        try:
            with _in_qts_pool(), sparing_the_viewer(), closing(self._work):
                super().work()
        except Exception as error:
            self.yielded.emit(_Failure(error))
        give_back_memory()

    def _results(self) -> Iterator[object]:
        shown = 0.0
        while not self.abort_requested:
            try:
                item = next(self._work)
            except StopIteration as stop:
                yield stop.value
                return
            except Exception as error:
                yield _Failure(error)
                return
            if not isinstance(item, Progress):
                self.handled.clear()
                yield item
                while not (self.handled.wait(0.05) or self.abort_requested):
                    pass
            elif time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                yield item


class Workers:
    """Long jobs take turns and can be cancelled. Of short ones with a key, only the last counts."""

    started = Signal(str)
    progressed = Signal(Progress)
    ended = Signal(bool)
    """With whether it was cancelled."""
    failed = Signal(str)

    def __init__(self) -> None:
        self._waiting: deque[Job] = deque()
        self._worker: _LongWorker | None = None
        self._short: dict[str, tuple[Callable[[], Any], Callable[[Any], object]] | None] = {}
        self._is_closed = False
        self._calls: deque[Callable[[], object]] = deque()
        self._turns = QtCore.QTimer(interval=1)
        self._turns.timeout.connect(self._call_next)
        _all_workers.add(self)

    @property
    def busy(self) -> bool:
        return self._worker is not None

    @property
    def idle(self) -> bool:
        return not (self.busy or self._short or self._calls)

    def queue(self, job: Job) -> None:
        self._waiting.append(job)
        self._start_next()

    def cancel(self) -> None:
        self._waiting.clear()
        if self._worker is not None:
            self._worker.quit()

    def close(self) -> None:
        """Cancel everything, and hand over no more results."""
        self._is_closed = True
        self.cancel()

    def latest(
        self, key: str, function: Callable[[], Result], then: Callable[[Result], object]
    ) -> None:
        is_running, self._short[key] = key in self._short, (function, then)
        if not is_running:
            self._start_short(key)

    def soon(self, call: Callable[[], object]) -> None:
        """Have the GUI thread call this after what is due already, in a turn of its own."""
        self._calls.append(call)
        if not self._turns.isActive():
            self._turns.start()

    def attempt(self, action: Callable[[], object]) -> None:
        """Do something here and now, and report a failure like that of any job."""
        try:
            action()
        except Exception as error:
            self._report(error)

    def _report(self, error: BaseException) -> None:
        while isinstance(error, EmitLoopError) and error.__cause__:  # raised by a listener
            error = error.__cause__
        known = as_explain_error(error)
        if known.code is ErrorCode.INTERNAL_ERROR:
            log.warning("A job failed.", exc_info=error)
        self.failed.emit(str(known))

    def _call_next(self) -> None:
        """One at a time, so that the mouse and the keys get their turn in between."""
        if self._calls:
            self.attempt(self._calls.popleft())
            self._turns.start()  # from now, so that whatever has fallen due comes first
        else:
            self._turns.stop()

    def _hand_over(self, handler: Callable[[Any], object], result: object) -> None:
        if isinstance(result, _Failure):
            self._report(result.error)
        elif not self._is_closed:
            handler(result)

    def _start_next(self) -> None:
        if self._worker is not None or not self._waiting:
            return
        job = self._waiting.popleft()
        worker = self._worker = _LongWorker(job.work)

        def handle(item: object) -> None:
            try:
                if isinstance(item, Progress):
                    self.progressed.emit(item)
                elif item is not None:
                    self._hand_over(job.on_result, item)
            finally:
                if not isinstance(item, Progress):
                    self.soon(worker.handled.set)  # after whatever the handler has asked for

        worker.yielded.connect(lambda item: self.soon(partial(handle, item)))
        worker.finished.connect(lambda: self.soon(partial(self._end, job, worker)))
        self.started.emit(job.title)
        worker.start()

    def _end(self, job: Job, worker: _LongWorker) -> None:
        self._worker = None
        self.attempt(job.on_end)
        self.ended.emit(worker.abort_requested)
        self._start_next()

    def _start_short(self, key: str) -> None:
        request = self._short[key]
        if request is None or self._is_closed:
            del self._short[key]
            return
        self._short[key], (function, then) = None, request

        def work() -> object:
            try:
                with _in_qts_pool():
                    return function()
            except Exception as error:
                return _Failure(error)

        def finish(result: object) -> None:
            self.soon(partial(self._hand_over, then, result))
            self.soon(partial(self._start_short, key))

        worker = FunctionWorker(work)
        worker.returned.connect(finish)
        worker.start()
