"""Turn a request into an event: read its frame, measure, and pack the result into files."""

import time
import traceback
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, as_explain_error
from napari_yoru_explain.core.frames import Frame, frame_sha1
from napari_yoru_explain.core.outcomes import STATUSES
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.vocabulary import DEFINITIONS, IDENTITY_MODES, METHODS, SCORES
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.export.previews import preview
from napari_yoru_explain.methods.explain import Explanation, explain_steps
from napari_yoru_explain.methods.occlusion_map import OcclusionMap
from napari_yoru_explain.store.arrays import json_text, npz_bytes, png_bytes
from napari_yoru_explain.store.cache import Cache, event_key
from napari_yoru_explain.store.config import settings_content
from napari_yoru_explain.store.event import Event, arena_file_name
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.store.locating import RunSource
from napari_yoru_explain.store.perturbations import perturbation_lines, perturbation_table
from napari_yoru_explain.store.rows import (
    SCHEMA_VERSION,
    Request,
    ResultRow,
    detection_cells,
    without_missing,
)

if TYPE_CHECKING:
    from napari_yoru_explain.methods.arena import Arena


@dataclass(frozen=True)
class Computed:
    """An event that is ready to be saved, with what spares unpacking its map file again."""

    event: Event
    lines: list[bytes] | None = None
    """Its lines of perturbations.csv."""
    maps: Mapping[str, NDArray[np.float32]] | None = None
    traceback: str = ""
    """Where it failed, for the run's log."""


@dataclass(frozen=True)
class Input:
    """A request with its frame, or with the failure to read that."""

    request: Request
    row: ResultRow
    frame: Frame | None = None
    failure: Computed | None = None


@dataclass(frozen=True)
class Measured:
    """What the detector gave for an input, or the cache held, or why there is neither."""

    input: Input
    result: Explanation | Event | Computed
    elapsed_s: float = 0.0


@dataclass(frozen=True)
class Computer:
    """The three steps from a request to its event. None of them raises: a failure is an event.

    They change nothing but the sources' reading position, so each may run on a thread of its own.
    """

    detector: Detector
    header: Header
    sources: Mapping[str, RunSource]
    cache: Cache | None = None
    arenas: Mapping[str, "Arena"] = field(default_factory=dict)
    """Each source's empty arena, if the baseline needs it."""

    def first_row(self, request: Request) -> ResultRow:
        """What is known of an event before its frame is read."""
        settings, record = self.header.settings, self.header.sources[request.video_id]
        cells = {
            **request.cells(),
            "source_path": record.path,
            "target_class": request.detection.class_id,
            "stored_score": request.detection.confidence,
            "method": settings.method,
            "method_kind": METHODS[settings.method].kind,
            "score_type": settings.score_type,
        }
        if settings.hides_patches:
            cells |= {"identity_mode": settings.identity_mode, "baseline": settings.baseline}
        return ResultRow(**without_missing(cells), status="ok")

    def read(self, request: Request) -> Input:
        row = self.first_row(request)
        try:
            source = self.sources[request.video_id]
            index, frame = source.requested_frame(request)
            file, pixels = source.frames.file_of(index), frame_sha1(frame)
            arena = self.arenas[request.video_id].identity if self.arenas else None
            key = self.header.manifest.settings_key
            row = replace(
                row,
                source_path=None if file is None else str(file),
                timestamp_ms=source.frames.timestamp_ms(index),
                frame_sha1=pixels,
                cache_key=event_key(key, pixels, request.detection, arena),
            )
        except Exception as error:
            return Input(request, row, failure=failed(row, error))
        return Input(request, row, frame)

    def is_cached(self, given: Input) -> bool:
        return self.cache is not None and given.row.cache_key in self.cache.events

    def measure(self, given: Input) -> Generator[Progress, None, Measured]:
        if given.frame is None:
            assert given.failure is not None
            return Measured(given, given.failure)
        if self.cache is not None and (cached := self.cache.get(given.row.cache_key)):
            return Measured(given, cached)
        start, detection = time.perf_counter(), given.request.detection
        try:
            arena = self.arenas.get(given.request.video_id)
            work = explain_steps(self.detector, given.frame, detection, self.header.settings, arena)
            return Measured(given, (yield from work), time.perf_counter() - start)
        except ExplainError as error:
            return Measured(given, failed(given.row, error))

    def pack(self, measured: Measured) -> Computed:
        given, result = measured.input, measured.result
        if isinstance(result, Computed):
            return result
        try:
            if isinstance(result, Event):
                own = {name: given.row[name] for name in _OF_THE_REQUEST}
                unpacked = replace(result, row=replace(result.row, **own))
                computed = Computed(unpacked)
            else:
                unpacked, computed = _packed(given.row, result, measured.elapsed_s)
            if self.header.settings.previews and given.frame is not None:
                picture = preview(unpacked, given.frame, self.header)
                computed = replace(computed, event=replace(computed.event, preview=picture))
        except Exception as error:
            return failed(given.row, error)
        return computed


_OF_THE_REQUEST = (
    *("event_id", "video_id", "source_path", "image_name"),
    *("frame_index", "timestamp_ms", "track_id"),
)
"""The cells in which an event may differ from the identical one that the cache holds."""


def failed(row: ResultRow, error: Exception) -> Computed:
    known = as_explain_error(error)
    status = "cancelled" if known.code is ErrorCode.CANCELLED else "failed"
    row = replace(row, status=status, error_code=known.code.value, message=str(known))
    error.__suppress_context__ = False
    has_cause = known is not error or (error.__cause__ or error.__context__) is not None
    where = "".join(traceback.format_exception(error)) if has_cause else ""
    return Computed(Event(replace(row, cache_key=None)), traceback=where)


def _packed(row: ResultRow, result: Explanation, elapsed_s: float) -> tuple[Event, Computed]:
    """The event with its arrays, for drawing, and with its map file, for saving."""
    start, detection = time.perf_counter(), result.subject.detection
    locator = json_text(detection.locator) if detection.locator else None
    cells = {**detection_cells(detection), "candidate_locator": locator, **result.summary()}
    row = replace(row, **without_missing(cells))
    arena = None
    if (used := result.subject.arena) is not None and used.picture is not None:
        row, arena = replace(row, arena_file=arena_file_name(used.picture)), png_bytes(used.picture)
    arrays, lines = _map_file(result, row), []
    if "perturbations" in arrays:
        lines = perturbation_lines(arrays["perturbations"])
    row = replace(row, elapsed_s=elapsed_s + time.perf_counter() - start)
    unpacked = Event(row, arrays)
    maps = {name: arrays[name] for name in unpacked.map_names}
    return unpacked, Computed(Event(row, npz_bytes(arrays), arena=arena), lines, maps)


def _map_file(result: Explanation, row: ResultRow) -> dict[str, Any]:
    subject, settings = result.subject, result.subject.settings
    detection, arrays = subject.detection, result.arrays()
    definitions = {name: text for name, text in DEFINITIONS.items() if name in arrays}
    definitions["score"] = SCORES[settings.score_type]
    if isinstance(result, OcclusionMap):
        arrays["perturbations"] = perturbation_table(result)
        definitions["identity_mode"] = IDENTITY_MODES[settings.identity_mode or "redetect"]
    saved = settings_content(settings)
    meta = {
        "schema_version": SCHEMA_VERSION,
        "definitions": definitions,
        "status_codes": {status.word: status.value for status in STATUSES},
        "reference_score": row.reference_score,
        "noop_delta": row.noop_delta,
        "message": row.message or "",
        "settings": saved["request"]["method_config"] | saved["more_settings"],
        "target": {**detection_cells(detection), "candidate_locator": detection.locator},
        "cache_key": row.cache_key,
    }
    return {
        **arrays,
        "target_box": np.array(detection.box),
        "target_obb": np.array(detection.obb or [np.nan] * 5),
        "frame_shape": np.array(subject.frame_shape, np.int32),
        "meta_json": np.array(json_text(meta)),
    }
