"""What a worker does to explain detections, and the results that it hands to the GUI thread."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.rows import Request
from napari_yoru_explain.viewer.state.dock_state import Snapshot
from napari_yoru_explain.viewer.state.map_set import PartialMap, Planes

if TYPE_CHECKING:
    from napari_yoru_explain.runs.running import Run

Targets = Sequence[tuple[int, Detection]]
_PICTURE_SECONDS = 0.4
_PICTURE_SHARE = 0.05  # of the time at most, since the pictures of a large frame are dear


@dataclass(frozen=True)
class RunOpened:
    header: Header
    record: SourceRecord
    folder: Path | None


@dataclass(frozen=True)
class MapGrew:
    partial: PartialMap
    asked: Detection


@dataclass(frozen=True)
class EventFinished:
    event: Event
    asked: Detection
    planes: Planes | None


@dataclass(frozen=True)
class NotSaved:
    reason: str


@dataclass(frozen=True)
class Said:
    text: str


Work = Generator[Progress | RunOpened | MapGrew | EventFinished | NotSaved | Said, None, None]


@dataclass
class OpenRun:
    """A run that further clicks add to. The GUI thread looks at it only between two jobs."""

    run: "Run | None" = None
    frames: Frames | None = None


def explain(asked: Snapshot, targets: Targets, slot: OpenRun) -> Work:
    """Add to the run in the slot, or start one there. What it has is not explained again."""
    from napari_yoru_explain.runs.running import Run

    yield Progress("starting", 0)
    note = ""
    if slot.run is not None and not slot.run.store.is_in_place:
        note = f"The run is no longer at {slot.run.folder}, so a new one was started. "
        slot.run = None
    if slot.run is None or slot.frames is None:
        slot.run, slot.frames = Run(asked.model.load(), asked.settings), asked.frames
    run, frames = slot.run, slot.frames
    done: dict[int, list[Detection]] = {}
    for event in run.events:
        if event.ok:
            done.setdefault(event.frame_index, []).append(event.detection)
    wanted = [
        (index, one)
        for index, one in targets
        if one.is_sought or same_detection(one, done.get(index, [])) is None
    ]
    added = run.add(frames, wanted)
    requests = [one for one in added if not run.store.state(one.event_id).is_final]
    reason = ""
    if run.folder is None and not run.events:
        try:
            run.save_in(asked.runs_folder / run.name)
        except ExplainError as error:
            reason = str(error)
    yield RunOpened(run.header, run.header.manifest.inputs[0], run.folder)
    if reason:
        yield NotSaved(reason)
    if requests:
        yield from work_through(run, requests, note)
    elif targets:
        earlier = [run.store.events[one.event_id] for one in added]
        _raise_failures([event for event in earlier if not event.ok], len(targets))
        yield Said("That is explained already with these settings.")


def work_through(run: "Run", requests: Sequence[Request], note: str = "") -> Work:
    from napari_yoru_explain.methods.occlusion import MapProgress
    from napari_yoru_explain.runs.executing import Waiting

    total, events, next_picture = len(requests), list[Event](), 0.0
    try:
        with closing(run.steps(requests)) as steps:
            for step in steps:
                progress, request = step.progress, step.request
                if request is not None and step.event is not None:
                    events.append(step.event)
                    yield EventFinished(step.event, request.detection, step.maps)
                elif isinstance(progress, Waiting):
                    yield progress
                elif request is not None and progress is not None:
                    start = time.monotonic()
                    if isinstance(progress, MapProgress) and start >= next_picture:
                        so_far = progress.snapshot()
                        found, kind, score = (
                            so_far.subject.detection,
                            so_far.delta_kind,
                            so_far.reference_score,
                        )
                        partial = PartialMap(request.frame_index, found, kind, score, so_far.maps())
                        yield MapGrew(partial, request.detection)
                        pause = (time.monotonic() - start) / _PICTURE_SHARE
                        next_picture = start + max(_PICTURE_SECONDS, pause)
                    count = f"{min(len(events) + 1, total)} of {total}: " if total > 1 else ""
                    yield Progress(
                        count + progress.stage, (len(events) + progress.fraction) / total
                    )
    except ExplainError as error:
        if error.code is not ErrorCode.OUTPUT_FAILED or not run.store.unsaved:
            raise
        yield NotSaved(str(error))
        return
    _raise_failures([event for event in events if not event.ok], total)
    if run.folder is not None:
        yield Said(f"{note}Explained {counted(total, 'detection')}.")


def _raise_failures(failures: Sequence[Event], total: int) -> None:
    if failures:
        count = f"{len(failures)} of {total} failed. " if total > 1 else ""
        raise bad_data(f"{count}{failures[0].row.message}")
