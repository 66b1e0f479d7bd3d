"""Work through a run on a dask.distributed cluster whose workers see the same files."""

import threading
from collections import deque
from collections.abc import Generator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting, cause
from napari_yoru_explain.core.files import sha256
from napari_yoru_explain.core.frames import Flip, frame_sha1
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.detectors.loading import load_detector
from napari_yoru_explain.runs.cache import event_key
from napari_yoru_explain.runs.computing import compute_event, first_columns, unfinished
from napari_yoru_explain.runs.event import Event, Request
from napari_yoru_explain.runs.header import Header
from napari_yoru_explain.runs.running import Run, Step
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_frames

_LOADING = threading.Lock()


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise bad_setting(
            "A scheduler needs the extra: install napari-yoru-explain[cluster]."
        ) from None
    try:
        return Client(address, timeout=15, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise bad_setting(f"The scheduler at {address} does not answer: {cause(error)}.") from error


def work_on_cluster(client: Any, run: Run) -> Generator[Step, None, None]:
    """Events are saved here and in order, so the tables are those of a local run."""
    header = Header({}, run.header.manifest, run.header.settings)
    info = run.detector.info
    options = info.options.but(device=info.device if info.device != "unknown" else "auto")
    waiting = iter(list(run.pending))
    running: deque[tuple[Request, Any]] = deque()
    if run.pending:
        run.check_identity(run.pending[0])
    try:
        while run.pending:
            room = 4 * max(len(client.nthreads()), 1) - len(running)
            for request in islice(waiting, max(room, 0)):
                frames = run.sources[request.video_id]
                arguments = (info.path, options, frames.path, frames.flip, request, header)
                cached = _is_cached(run, request)
                running.append(
                    (
                        request,
                        None if cached else client.submit(_compute, _Job(arguments), pure=False),
                    )
                )
            request, future = running.popleft()
            frames = run.sources[request.video_id]
            try:
                event = (
                    future.result()
                    if future
                    else finish(compute_event(run.detector, frames, request, run.header, run.cache))
                )
            except Exception as error:
                if isinstance(error, ExplainError):
                    raise
                lost = ExplainError(
                    ErrorCode.INTERNAL_ERROR, f"The cluster failed: {cause(error)}."
                )
                if type(error).__name__ != "KilledWorker":
                    raise lost from error
                event = unfinished(first_columns(request, frames, run.header), lost)
            yield Step(request, event=event)
    finally:
        client.cancel([future for _, future in running if future])


def _is_cached(run: Run, request: Request) -> bool:
    if not (run.cache and run.cache.events):
        return False
    try:
        frame = run.sources[request.video_id][request.frame_index]
    except (ExplainError, IndexError):
        return False
    key = event_key(
        run.header.manifest["settings_key"], frame_sha1(frame), frame.shape, request.detection
    )
    return key in run.cache.events


class _Job:
    """Opaque to dask, which would otherwise take the tuples inside apart."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


def _compute(job: _Job) -> Event:
    model, options, source, flip, request, header = job.arguments
    # The last bit of a convolution depends on whether torch has one thread or several.
    alone = header.part("hardware")["threads"] == 1
    torch.set_num_threads(1 if alone else max(torch.get_num_threads(), 2))
    with _LOADING:
        if sha256(model) != header.part("model")["sha256"]:
            raise ExplainError(
                ErrorCode.MODEL_LOAD_FAILED, f"A worker sees another file at {model}."
            )
        detector = _detector(model, options, sha256(model))
        frames = _frames(source, flip, source.stat().st_mtime_ns if source.exists() else 0)
    return finish(compute_event(detector, frames, request, header))


@lru_cache(maxsize=1)
def _detector(path: Path, options: DetectorOptions, _version: str) -> Detector:
    return load_detector(path, options)


@lru_cache(maxsize=2)
def _frames(path: Path, flip: Flip, _version: int) -> Frames:
    return open_frames(path).flipped(flip)
