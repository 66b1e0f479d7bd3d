"""Turn a request into a finished event, wherever it will be written."""

import logging
import time
from collections.abc import Generator
from typing import Any

import numpy as np

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, as_explain_error, bad_data
from napari_yoru_explain.core.frames import frame_sha1
from napari_yoru_explain.core.outcomes import STATUSES
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.vocabulary import DEFINITIONS, IDENTITY_MODES, SCORES
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.explain import Explanation, explain_steps
from napari_yoru_explain.methods.occlusion_map import OcclusionMap
from napari_yoru_explain.runs.cache import Cache, event_key
from napari_yoru_explain.runs.event import Event, Request, detection_columns, json_text, npz_bytes
from napari_yoru_explain.runs.figures import preview
from napari_yoru_explain.runs.header import Header, request_of
from napari_yoru_explain.runs.perturbations import perturbation_table
from napari_yoru_explain.runs.schema import SCHEMA_VERSION
from napari_yoru_explain.sources.frames import Frames

log = logging.getLogger(__name__)


def first_columns(request: Request, frames: Frames, header: Header) -> dict[str, Any]:
    """What is known of an event before it is run."""
    settings, index = header.settings, request.frame_index
    is_there, is_occlusion = 0 <= index < len(frames), settings.method == "occlusion"
    file = frames.file_of(index) if is_there else frames.path
    return {
        **request.columns(),
        "source_path": file and str(file),
        "timestamp_ms": frames.timestamp_ms(index) if is_there else None,
        "target_class": request.detection.class_id,
        "stored_score": request.detection.confidence,
        "method": settings.method,
        "score_type": settings.score_type,
        "identity_mode": settings.identity_mode if is_occlusion else None,
        "baseline": settings.baseline if is_occlusion else None,
    }


def unfinished(row: dict[str, Any], error: ExplainError) -> Event:
    status = "cancelled" if error.code is ErrorCode.CANCELLED else "failed"
    return Event(row | {"status": status, "error_code": error.code.value, "message": str(error)})


def result_columns(result: Explanation) -> dict[str, Any]:
    detection = result.subject.detection
    locator = json_text(detection.locator) if detection.locator else None
    row = {**detection_columns(detection), "candidate_locator": locator, **result.summary()}
    return {name: None if value != value or value == "" else value for name, value in row.items()}


def compute_event(
    detector: Detector,
    frames: Frames,
    request: Request,
    header: Header,
    cache: Cache | None = None,
) -> Generator[Progress, None, Event]:
    """A failure gives an event too, with its cause and without a map."""
    row = first_columns(request, frames, header)
    try:
        if not 0 <= request.frame_index < len(frames):
            raise bad_data(
                f"{frames.name} has no frame {request.frame_index}: it has {len(frames)}."
            )
        frame = frames[request.frame_index]
        row["frame_sha1"] = pixels = frame_sha1(frame)
        key = event_key(header.manifest.get("settings_key"), pixels, frame.shape, request.detection)
        if event := cache and cache.get(key):
            own = ("event_id", "video_id", "source_path", "frame_index", "timestamp_ms", "track_id")
            event.row |= {name: row[name] for name in own}
        else:
            start = time.perf_counter()
            result = yield from explain_steps(detector, frame, request.detection, header.settings)
            arrays, columns = _map_file(result), result_columns(result)
            done = {"status": "ok", "cache_key": key, "elapsed_s": time.perf_counter() - start}
            event = Event(row | columns | done, npz_bytes(arrays))
        if header.settings.previews:
            event.preview = preview(event, frame, header)
    except Exception as error:
        known = as_explain_error(error)
        if known.code is ErrorCode.INTERNAL_ERROR:
            log.warning("%s failed.", request.event_id, exc_info=error)
        return unfinished(row, known)
    return event


def _map_file(result: Explanation) -> dict[str, Any]:
    subject, settings, summary = result.subject, result.subject.settings, result.summary()
    detection, arrays = subject.detection, result.arrays()
    definitions = {name: text for name, text in DEFINITIONS.items() if name in arrays}
    definitions["score"] = SCORES[settings.score_type]
    if isinstance(result, OcclusionMap):
        arrays["perturbations"] = perturbation_table(result)
        definitions["identity_mode"] = IDENTITY_MODES[settings.identity_mode or "redetect"]
    meta = {
        "schema_version": SCHEMA_VERSION,
        "definitions": definitions,
        "status_codes": {status.word: status.value for status in STATUSES},
        "reference_score": summary["reference_score"],
        "noop_delta": summary.get("noop_delta"),
        "message": summary["message"],
        "settings": request_of(settings),
        "target": {**detection_columns(detection), "candidate_locator": detection.locator},
    }
    return {
        **arrays,
        "target_box": np.array(detection.box),
        "target_obb": np.array(detection.obb or [np.nan] * 5),
        "frame_shape": np.array(subject.frame_shape, np.int32),
        "meta_json": np.array(json_text(meta)),
    }
