"""A run: events that share a model and settings, worked through and saved one by one."""

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data
from napari_yoru_explain.core.progress import Progress, mapped
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.detectors.identity import IdentityCheck, check_identity
from napari_yoru_explain.detectors.loading import choose_device, load_detector
from napari_yoru_explain.runs.cache import Cache, settings_key
from napari_yoru_explain.runs.computing import compute_event, first_columns, unfinished
from napari_yoru_explain.runs.event import Event, Request
from napari_yoru_explain.runs.header import Header, describe_input
from napari_yoru_explain.runs.reading import SavedRun
from napari_yoru_explain.runs.writing import RunWriter, write_run
from napari_yoru_explain.sources.explain_project import objects
from napari_yoru_explain.sources.frames import Frames


class Step(NamedTuple):
    """Progress on a request, or, at its end, its event."""

    request: Request
    progress: Progress | None = None
    event: Event | None = None


Worker = Callable[["Run"], Generator[Step, None, None]]
"""Works on a run's pending requests in order. The run takes each off when its event is saved."""


class Run:
    def __init__(self, detector: Detector, settings: Settings | None = None) -> None:
        self.detector = detector
        self.header = Header.new(detector, settings or Settings())
        self.header.manifest["settings_key"] = settings_key(self.header)
        self.sources: dict[str, Frames] = {}
        self.pending: deque[Request] = deque()
        self.writer: RunWriter | None = None
        self.cache: Cache | None = None
        self.unsaved: list[Event] = []
        """Events that finished while the run had no folder."""
        self.taken_up: list[Event] = []
        """Those that its folder held when it was last resumed."""
        self.checked = False

    @property
    def name(self) -> str:
        return str(self.header.manifest["run_id"])

    def save_in(self, folder: str | os.PathLike[str], earlier: Iterable[Event] = ()) -> list[Event]:
        """Give the run its folder, which must be new or empty, and write what is finished."""
        self.writer, saved = write_run(Path(folder), self.header, [*earlier, *self.unsaved])
        self.header, self.unsaved = self.writer.header, []
        self._open_cache(self.writer.folder)
        return saved

    def _open_cache(self, folder: Path) -> None:
        if self.header.settings.cache:
            self.cache = Cache(folder.parent, self.header.manifest["settings_key"], but=folder)

    @classmethod
    def resume(
        cls,
        folder: str | os.PathLike[str],
        *,
        video: Path | None = None,
        detector: Detector | None = None,
        **options: Any,
    ) -> "Run":
        """A stopped run, with its unfinished events pending. Keywords are `DetectorOptions`."""
        saved = SavedRun.open(folder)
        if "settings_key" not in saved.header.manifest:
            raise bad_data(f"{saved.folder} was written by another program, and is not added to.")
        run = cls(detector or model_of(saved, **options), saved.header.settings)
        saved.check_model(run.detector.info.sha256)
        for name, item in saved.inputs().items():
            frames = run.sources[name] = saved.frames(name, video)
            if item.get("n_frames") != len(frames):
                raise bad_data(f"{frames.path} has gained or lost frames since the run began.")
        run.take_up(saved)
        return run

    def take_up(self, saved: SavedRun) -> None:
        """Make pending whatever the folder asks for and lacks."""
        folder = saved.folder
        try:
            requests = [Request.from_columns(row) for row in saved.header.config["events"][:]]
            for request in requests:
                self.sources[request.video_id]
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise bad_data(f"{folder / 'config.json'} has a damaged list of events.") from error
        now = Header.new(self.detector, self.header.settings)
        self.writer, finished = RunWriter.reopen(saved)
        self.header, manifest = self.writer.header, self.writer.header.manifest
        if manifest["settings_key"] != (key := settings_key(now)):  # other software or hardware
            manifest |= {"settings_key": key, "resumed_with": now.manifest["software"]}
        for item in objects(manifest.get("inputs")):
            path = self.sources[item["video_id"]].path
            item["path"] = path and str(path)
        self.header.part("model")["path"] = now.part("model")["path"]
        done = {event.row["event_id"] for event in finished}
        self.pending = deque(request for request in requests if request.event_id not in done)
        self.taken_up, self.unsaved = finished, []
        self.checked = (
            bool(finished) and self.header.part("identity_check").get("status") != "failed"
        )
        self._open_cache(folder)

    def add(self, frames: Frames, targets: Iterable[tuple[int, Detection]]) -> list[Request]:
        """Ask for these detections, each with its frame number, to be explained."""
        video_id = next((name for name, known in self.sources.items() if known is frames), None)
        if video_id is None:
            video_id = f"src-{len(self.sources) + 1:04}"
            self.sources[video_id] = frames
            self.header.manifest["inputs"].append(describe_input(frames, video_id))
        planned = self.header.config["events"]
        numbered = enumerate(targets, len(planned) + 1)
        requests = [Request(f"ev-{number:04}", video_id, *target) for number, target in numbered]
        planned.extend(request.columns() for request in requests)
        self.pending.extend(requests)
        return requests

    def steps(self, worker: Worker | None = None) -> Generator[Step, None, None]:
        """Work until nothing is pending. Closing the generator cancels; `resume` takes it up."""
        status, started = "failed", None
        try:
            if self.writer:
                self.writer.open()
                self.header.manifest["status"] = "running"
                self.writer.save_header()
            with closing((worker or work_here)(self)) as steps:
                for step in steps:
                    started = step.request
                    if step.event is not None:
                        self.check_identity(step.request)
                        step, started = step._replace(event=self._keep(step.event)), None
                        self.pending.popleft()
                    yield step
            status = self._status()
        except (GeneratorExit, KeyboardInterrupt):
            status = self._status()
            if started is not None:
                row = first_columns(started, self.sources[started.video_id], self.header)
                with suppress(ExplainError):
                    self._keep(unfinished(row, ExplainError(ErrorCode.CANCELLED, "Cancelled.")))
            raise
        finally:
            self.header.manifest["status"] = status
            if self.writer:
                with suppress(*[ExplainError] * (status != "completed")):
                    self.writer.close(status)

    def _status(self) -> str:
        """Requests that were dropped from `pending` keep a run from being complete."""
        counts = self.writer.statuses if self.writer else Counter()
        counts = counts + Counter(event.row["status"] for event in self.unsaved)
        finished = counts["ok"] + counts["failed"]
        return "completed" if finished >= len(self.header.config["events"]) else "cancelled"

    def finish(self) -> list[Event]:
        """Work through all that is pending, and give those events."""
        return [step.event for step in self.steps() if step.event is not None]

    def check_identity(self, request: Request) -> None:
        """Once for the run, on its first frame that can be read. A difference stops it."""
        if self.checked:
            return
        check = IdentityCheck("skipped", "It was switched off.")
        if self.header.settings.identity_check:
            try:
                frame = self.sources[request.video_id][request.frame_index]
            except (ExplainError, IndexError):
                return
            try:
                check = check_identity(self.detector, frame)
            except ExplainError as error:
                check = IdentityCheck("failed", str(error))
        self.header.manifest["identity_check"] = asdict(check)
        if self.writer:
            self.writer.log(f"Identity check {check.status}. {check.message}")
        if check.status == "failed":
            if self.writer:
                self.writer.errors[ErrorCode.IDENTITY_CHECK_FAILED.value] += 1
            raise ExplainError(
                ErrorCode.IDENTITY_CHECK_FAILED, f"The identity check failed. {check.message}"
            )
        self.checked = True

    def _keep(self, event: Event) -> Event:
        self.unsaved.append(event)
        if self.writer is None:
            return event
        saved = self.writer.add(event)
        self.unsaved.pop()
        self.writer.save_header(hashes=True)
        return saved


def model_of(saved: SavedRun, **options: Any) -> Detector:
    """The run's model with the run's options. Keywords are `DetectorOptions`."""
    model = saved.header.part("model")
    if not model.get("path"):
        raise bad_data(f"{saved.folder} was not made from a model file: pass its detector.")
    wanted: dict[str, Any] = {"black_box": model.get("backend") == "black_box"}
    with suppress(ExplainError):  # the run may come from a machine with other devices
        wanted["device"] = choose_device(str(model.get("device")))
    return load_detector(saved.find(model), saved.header.model_options(), **wanted | options)


def work_here(run: Run, *, map_first: bool = False) -> Generator[Step, None, None]:
    """With `map_first`, the identity check waits until the first picture has been shown."""
    while run.pending:
        yield from _work_on(run, run.pending[0], map_first)


def _work_on(run: Run, request: Request, map_first: bool) -> Generator[Step, None, None]:
    may_check = not map_first

    def step(progress: Progress) -> Step:
        nonlocal may_check
        if may_check:
            run.check_identity(request)
        may_check = may_check or progress.fraction > 0.02
        return Step(request, progress)

    yield step(Progress("starting", 0))
    frames = run.sources[request.video_id]
    work = compute_event(run.detector, frames, request, run.header, run.cache)
    event = yield from mapped(work, step)
    yield Step(request, event=event)
