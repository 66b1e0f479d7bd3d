"""A run: detections that share a model and settings, explained and saved one by one."""

import logging
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import (
    ErrorCode,
    ExplainError,
    FileBusyError,
    bad_data,
    explained_errors,
)
from napari_yoru_explain.core.files import is_network_path
from napari_yoru_explain.core.progress import Progress, between, finish, mapped
from napari_yoru_explain.core.settings import AnySettings, as_settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.detectors.identity import IdentityCheck, check_identity
from napari_yoru_explain.runs.computing import Computed, Computer, failed
from napari_yoru_explain.runs.executing import Executor, Waiting, compute_here
from napari_yoru_explain.runs.reopening import detector_of, sources_to_resume
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.cache import Cache, settings_key
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header, IdentityRecord, SourceRecord
from napari_yoru_explain.store.locating import PathLike, RunSource, Whereabouts, located
from napari_yoru_explain.store.reading import open_run
from napari_yoru_explain.store.rows import Request
from napari_yoru_explain.store.run_store import RunStore

if TYPE_CHECKING:
    from napari_yoru_explain.methods.arena import Arena

Value = TypeVar("Value")
_RETRY_SECONDS = 0.5
_FIRST_PICTURE = 0.02  # the share of the first map after which the identity check is made


@dataclass(frozen=True)
class Step:
    """Progress on a request, or its event once that is saved."""

    request: Request | None
    progress: Progress | None = None
    event: Event | None = None
    maps: Mapping[str, NDArray[np.float32]] | None = None
    """The event's maps, if they are still at hand."""


class Run:
    """Add detections, give the run a folder, and work through them."""

    def __init__(self, detector: Detector, settings: AnySettings = None) -> None:
        header = Header.new(detector, as_settings(settings))
        self.detector = detector
        self.store = RunStore(header.but(settings_key=settings_key(header)))
        self.sources: dict[str, RunSource] = {}
        self._cache: Cache | None = None
        self._arenas: dict[str, Arena] = {}
        self._is_checked = False
        self.also_reuse: Sequence[Path] = ()
        """Folders of runs whose events may be reused, besides the one that this run lies in."""

    @classmethod
    def resume(
        cls,
        folder: PathLike,
        *,
        video: PathLike | Sequence[PathLike] | None = None,
        model: PathLike | None = None,
        allow_network: bool = False,
        detector: Detector | None = None,
        device: str | None = None,
        yoru_python: PathLike | None = None,
        yoru_dir: PathLike | None = None,
    ) -> "Run":
        """A stopped run, with all pending that was cancelled, met a passing fault or lost its map.

        `video` and `model` say where those files are now, and `allow_network` accepts a network
        share that the run names. A `detector` must be the run's model with the run's options.
        """
        saved, where = open_run(folder), Whereabouts.of(video, model, allow_network)
        store = RunStore.of(saved)
        detector = detector_of(
            saved, where, detector, device=device, yoru_python=yoru_python, yoru_dir=yoru_dir
        )
        run = cls(detector, saved.header.settings)
        fresh, run.store = run.header, store
        store.header = located(saved, replace(where, model=detector.info.path))
        if fresh.manifest.settings_key != store.header.manifest.settings_key:
            store.header = store.header.but(
                settings_key=fresh.manifest.settings_key,
                resumed_with={"software": fresh.manifest.software, **fresh.manifest.hardware},
            )
        picture = str(saved.header.settings.arena_picture or "")
        if is_network_path(picture) and saved.header.settings.needs_arena and not allow_network:
            raise bad_data(
                f"{saved.folder} names an arena picture on a network share, {picture}: add "
                "--allow-network if you trust it."
            )
        for source in sources_to_resume(saved, store.unfinished, where):
            run._use(source)
        run._is_checked = store.header.manifest.identity_check.status == "passed"
        return run

    @property
    def header(self) -> Header:
        return self.store.header

    @property
    def name(self) -> str:
        """The name that its folder has, or gets by default."""
        return self.header.manifest.run_id

    @property
    def folder(self) -> Path | None:
        return self.store.folder.path if self.store.folder else None

    @property
    def pending(self) -> list[Request]:
        return self.store.unfinished

    @property
    def events(self) -> list[Event]:
        return list(self.store.events.values())

    def save_in(self, folder: PathLike) -> None:
        """Give the run its folder, which must be new or empty, and write what is finished."""
        self.store.save_in(Path(folder))
        self._cache = None

    def add(self, frames: Frames, targets: Iterable[tuple[int, Detection]]) -> list[Request]:
        """Ask for these detections, each with its frame number, to be explained.

        One that has been asked for before keeps its event.
        """
        source, settings = self._source_for(frames), self.header.settings
        if settings.needs_arena and settings.arena_picture is not None:
            finish(self._make_arena(source))  # so that a wrong picture is refused at once
        return [self.store.ask(source.request("", index, one)) for index, one in targets]

    def record_agreement(self, frames: Frames, agreement: Mapping[str, Any]) -> None:
        """Note in the manifest how well the model finds the boxes of a file again."""
        self.describe_source(frames, detections_file=dict(agreement))

    def describe_source(self, frames: Frames, **details: Any) -> SourceRecord:
        """The record of these frames in the manifest, with any details added to it."""
        source = self._source_for(frames)
        return self._use(RunSource(source.record.but(**details), source.frames)).record

    def _source_for(self, frames: Frames) -> RunSource:
        for source in self.sources.values():
            if source.frames is frames and source.record.flip == frames.flip:
                return source
        record = SourceRecord.of(frames, f"src-{len(self.header.sources) + 1:03}")
        known = (one for one in self.header.sources.values() if one.reads_like(record))
        return self._use(RunSource(next(known, record), frames))

    def _use(self, source: RunSource) -> RunSource:
        self.sources[source.record.source_id] = source
        self.store.header = self.header.with_source(source.record)
        return source

    def finish(self, *, jobs: int = 1) -> list[Event]:
        """Work through all that is pending, in so many processes, and give those events."""
        from napari_yoru_explain.runs.processes import executor_for

        events, told = [], ""
        with executor_for(self, jobs) as executor:
            for step in self.steps(executor=executor):
                if step.event is not None:
                    events.append(step.event)
                elif isinstance(step.progress, Waiting) and step.progress.stage != told:
                    warnings.warn(told := step.progress.stage, stacklevel=2)
        return events

    def steps(
        self, requests: Iterable[Request] | None = None, *, executor: Executor = compute_here
    ) -> Generator[Step, None, None]:
        """Work through these requests, or all that are pending. Closing the generator cancels."""
        yield from self._patiently(None, self.store.open)
        status = "failed"
        try:
            with self._logging():
                wanted = None if requests is None else {one.event_id for one in requests}
                chosen = [one for one in self.pending if wanted is None or one.event_id in wanted]
                yield from self._work(chosen, executor)
                yield from self._patiently(None, self.store.write_out)
            status = self.store.status
        except (GeneratorExit, KeyboardInterrupt):
            status = self.store.status
            raise
        except Exception:
            self.store.log(traceback.format_exc())
            raise
        finally:
            with suppress(ExplainError):
                self.store.write_out()
            self._close(status)

    def _close(self, status: str) -> None:
        for source in self.sources.values():
            source.frames.close()  # on Windows an open video cannot be moved
        try:
            self.store.close(status)
        except ExplainError:
            if status == "completed":  # otherwise it would hide why the run has stopped
                raise

    def _work(self, requests: Sequence[Request], executor: Executor) -> Generator[Step, None, None]:
        if self._cache is None and self.folder is not None and self.header.settings.cache:
            key = self.header.manifest.settings_key
            self._cache = Cache(self.folder.parent, key, but=self.folder, also=self.also_reuse)
        for request in requests if self.header.settings.needs_arena else ():
            making = self._make_arena(self.sources[request.video_id])
            yield from mapped(between(0, 0, making), partial(Step, request))
        sources, arenas = dict(self.sources), dict(self._arenas)
        computer = Computer(self.detector, self.header, sources, self._cache, arenas)
        arriving: deque[tuple[Request, Future[Computed]]] = deque()
        started: Request | None = None
        try:
            with closing(executor(computer, requests)) as reports:
                for request, news in reports:
                    if isinstance(news, Progress):
                        started = request
                    else:
                        started = None
                        arriving.append((request, news))
                    while arriving and (len(arriving) > 1 or arriving[0][1].done()):
                        yield from self._save_first(arriving)
                    if isinstance(news, Progress):
                        yield Step(request, news)
                        if news.fraction > _FIRST_PICTURE:
                            self._check_identity(request)
            while arriving:
                yield from self._save_first(arriving)
        except (GeneratorExit, KeyboardInterrupt):
            with suppress(ExplainError):
                for request, future in arriving:  # what has been measured is not thrown away
                    self._check_identity(request)
                    self._keep(future.result())
                if started is not None:
                    cancelled = ExplainError(ErrorCode.CANCELLED, "Cancelled.")
                    self._keep(failed(computer.first_row(started), cancelled))
            raise

    def _make_arena(self, source: RunSource) -> Generator[Progress, None, None]:
        """Once for each source. A given picture that the run has stored is not read again."""
        from napari_yoru_explain.runs.arenas import arena_steps, stored_arena

        if (name := source.record.source_id) not in self._arenas:
            own = (event for event in self.events if event.row.video_id == name)
            making = arena_steps(self.detector, source.frames, self.header.settings.arena_picture)
            self._arenas[name] = stored_arena(own) or (yield from making)

    def _save_first(self, arriving: deque[tuple[Request, Future[Computed]]]) -> Iterator[Step]:
        request, future = arriving[0]
        self._check_identity(request)
        computed = future.result()
        event = yield from self._patiently(request, partial(self._keep, computed))
        arriving.popleft()
        yield Step(request, event=event, maps=computed.maps)

    def _keep(self, computed: Computed) -> Event:
        event = self.store.keep(computed.event, computed.lines)
        if computed.traceback:
            self.store.log(computed.traceback)
        return event

    def _patiently(
        self, request: Request | None, write: Callable[[], Value]
    ) -> Generator[Step, None, Value]:
        """Write, and wait for as long as another program holds one of the run's files open."""
        while True:
            try:
                return write()
            except FileBusyError as error:
                yield Step(request, Waiting(f"{error} The run waits for that.", 0))
                time.sleep(_RETRY_SECONDS)

    def _check_identity(self, request: Request) -> None:
        """Once for the run, on its first frame that can be read. A difference stops the run."""
        if self._is_checked:
            return
        check = IdentityCheck("skipped", "It was switched off.")
        if self.header.settings.identity_check:
            try:
                _, frame = self.sources[request.video_id].requested_frame(request)
            except ExplainError:
                return
            try:
                with explained_errors():
                    check = check_identity(self.detector, frame)
            except ExplainError as error:
                if error.code is ErrorCode.CUDA_OOM:  # that may pass, so the next event tries again
                    unmade = IdentityRecord(message=f"It could not be made. {error}")
                    self.store.header = self.header.but(identity_check=unmade)
                    return
                check = IdentityCheck("failed", str(error))
        self.store.header = self.header.but(identity_check=IdentityRecord(**asdict(check)))
        self.store.log(f"Identity check {check.status}. {check.message}")
        if check.status == "failed":
            raise ExplainError(
                ErrorCode.IDENTITY_CHECK_FAILED, f"The identity check failed. {check.message}"
            )
        self._is_checked = True

    @contextmanager
    def _logging(self) -> Iterator[None]:
        """Put the package's warnings, with their tracebacks, into the run's log."""
        logger, handler = logging.getLogger("napari_yoru_explain"), _ToRunLog(self.store)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)


class _ToRunLog(logging.Handler):
    def __init__(self, store: RunStore) -> None:
        super().__init__(logging.WARNING)
        self.store = store

    def emit(self, record: logging.LogRecord) -> None:
        self.store.log(self.format(record))
