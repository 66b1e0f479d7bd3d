"""Background work in napari's thread workers, with its results brought back to the GUI thread."""

import gc
import logging
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

from napari.qt.threading import FunctionWorker, create_worker
from psygnal import EmitLoopError, Signal
from qtpy import QtCore

from napari_yoru_explain.core.environment import give_back_memory
from napari_yoru_explain.core.errors import ErrorCode, as_explain_error
from napari_yoru_explain.core.threads import keep_thread_state
from napari_yoru_explain.methods.progress import Progress

log = logging.getLogger(__name__)
Update = Callable[[], object]
Work = Generator[Progress | Update, None, Any]
"""Yields progress, or a function that the GUI thread calls before the work goes on."""
_TRIM_SECONDS = 1
_SWITCH_SECONDS = 0.0005
_THREADS = 6  # one long job, and a few short ones that must not wait for it
_PROGRESS_SECONDS = 0.25  # each update repaints the whole window


class _Job(NamedTuple):
    title: str
    work: Work
    then: Callable[[Any], object] | None


class _Courier(QtCore.QObject):
    posted = QtCore.Signal()


@contextmanager
def _sparing_the_viewer() -> Iterator[None]:
    """Keep the garbage collector and the interpreter's lock from holding up the GUI thread.

    With torch loaded, a full collection takes a third of a second. And a step to another frame lets
    go of the lock dozens of times, and may wait a whole interval for each.
    """
    before = sys.getswitchinterval()
    gc.freeze()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        began_second = math.isclose(before, _SWITCH_SECONDS, rel_tol=0.01)  # in another viewer
        if not began_second:
            sys.setswitchinterval(before)
        gc.unfreeze()


class Jobs:
    """Long jobs take turns and can be cancelled. Of short ones with a key, only the last counts.

    Errors come back as values, because a worker swallows a RuntimeError.
    """

    started = Signal(str)
    progressed = Signal(str, float)
    ended = Signal(bool)
    """With whether it was cancelled."""
    failed = Signal(str)

    def __init__(self) -> None:
        self._waiting: deque[_Job] = deque()
        self._worker: Any = None
        self._short: dict[str, tuple[Callable[[], Any], Callable[[Any], object]] | None] = {}
        self._closed = False
        self._courier = _Courier()
        self._courier.posted.connect(self._wake, QtCore.Qt.ConnectionType.QueuedConnection)
        self._updates: deque[Update] = deque()
        self._turns = QtCore.QTimer(self._courier)
        self._turns.timeout.connect(self._deliver)
        pool = QtCore.QThreadPool.globalInstance()
        pool.setMaxThreadCount(max(pool.maxThreadCount(), _THREADS))

    @property
    def busy(self) -> bool:
        return self._worker is not None

    @property
    def idle(self) -> bool:
        return not (self.busy or self._short or self._updates)

    def queue(self, title: str, work: Work, then: Callable[[Any], object] | None = None) -> None:
        self._waiting.append(_Job(title, work, then))
        self._next()

    def cancel(self) -> None:
        self._waiting.clear()
        if self._worker is not None:
            self._worker.quit()

    def close(self, *_: object) -> None:
        self._closed = True
        self.cancel()

    def latest(self, key: str, function: Callable[[], Any], then: Callable[[Any], object]) -> None:
        running, self._short[key] = key in self._short, (function, then)
        if not running:
            self._next_short(key)

    def post(self, update: Update) -> None:
        """From any thread: have the GUI thread call this when it is next free."""
        self._updates.append(update)
        self._courier.posted.emit()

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

    def _wake(self) -> None:
        if not self._turns.isActive():
            self._turns.start(1)

    def _deliver(self) -> None:
        """One at a time, so that the mouse and the keys get their turn in between."""
        if not self._updates:
            self._turns.stop()
        elif self._closed:
            self._updates.clear()
        else:
            self.attempt(self._updates.popleft())
            self._turns.start()  # from now, so that whatever has fallen due comes first

    def _next(self) -> None:
        if self._worker is None and self._waiting:
            job = self._waiting.popleft()

            def explain_in_background() -> None:
                keep_thread_state()
                self._work(job, worker)

            self._worker = worker = create_worker(explain_in_background, _start_thread=False)
            self.started.emit(job.title)
            worker.start()

    def _work(self, job: _Job, worker: Any) -> None:
        post, shown, trimmed = self.post, 0.0, 0.0
        try:
            with _sparing_the_viewer(), closing(job.work):
                while not worker.abort_requested:
                    if time.monotonic() - trimmed > _TRIM_SECONDS:
                        give_back_memory()
                        trimmed = time.monotonic()
                    item = next(job.work)
                    if not isinstance(item, Progress):
                        self._post_and_wait(item, worker)
                    elif time.monotonic() - shown > _PROGRESS_SECONDS:
                        post(partial(self.progressed.emit, item.stage, item.fraction))
                        shown = time.monotonic()
        except StopIteration as stop:
            post(partial(job.then or id, stop.value))
        except Exception as error:
            post(partial(self._report, error))
        give_back_memory()
        post(partial(self._end, worker.abort_requested))

    def _post_and_wait(self, update: Update, worker: Any) -> None:
        """Working on meanwhile would take the interpreter away from the GUI thread."""
        done = threading.Event()
        self.post(partial(_then, update, done.set))
        while not (done.wait(0.05) or worker.abort_requested):
            pass

    def _end(self, cancelled: bool) -> None:
        self._worker = None
        self.ended.emit(cancelled)
        self._next()

    def _next_short(self, key: str) -> None:
        request = self._short[key]
        if request is None:
            del self._short[key]
            return
        self._short[key], (function, then) = None, request

        def work() -> None:
            keep_thread_state()
            try:
                update: Update = partial(then, function())
            except Exception as error:
                update = partial(self._report, error)
            self.post(update)
            self.post(partial(self._next_short, key))

        FunctionWorker(work).start()


def _then(update: Update, afterwards: Update) -> None:
    try:
        update()
    finally:
        afterwards()
