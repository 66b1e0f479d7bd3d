"""Occlusion: hide one patch at a time and record what becomes of the detection's score."""

import logging
import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from napari_yoru_explain.core.baselines import baseline, pixel_change
from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.errors import ErrorCode, ExplainError
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE, Outcome, Status
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits, Engine
from napari_yoru_explain.engines.following import follow
from napari_yoru_explain.engines.incremental.engine import IncrementalEngine, graph_of
from napari_yoru_explain.engines.plain import PlainEngine
from napari_yoru_explain.methods.audit import audit, tolerance
from napari_yoru_explain.methods.occlusion_map import OcclusionMap
from napari_yoru_explain.methods.progress import Progress
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling

log = logging.getLogger(__name__)

_MAP_SHARE = 0.3  # of the time, when the NMS outcomes follow in a pass of their own


def occlude(
    detector: Detector, frame: Frame, subject: Subject, *, map_first: bool = False
) -> Generator[Progress, None, OcclusionMap]:
    """Yield progress, nearest patches first, and return the map. Stop iterating to cancel.

    With `map_first` the map is finished sooner, and the NMS outcomes later.
    """
    settings, target = subject.settings, subject.target
    tiling = Tiling.of(subject.detection.box, subject.frame_shape, settings)
    count, fill = len(tiling), baseline(frame, settings)
    patches = Edits(tiling.rects, lambda index: fill(Rect(*tiling.rects[index].tolist()), index))
    plain = PlainEngine(detector, frame, target, settings.batch_size)
    nms = not (settings.skip_nms and target.fixed)
    order = tiling.nearest_first(subject.detection.box)
    outcomes = np.full(count, np.array(Outcome(Status.PENDING), OUTCOME_DTYPE))
    reference = _reference(plain, subject)
    result = OcclusionMap(subject, tiling, reference, outcomes, np.full(count + 1, np.nan))

    def snapshot() -> OcclusionMap:
        return replace(result, outcomes=outcomes.copy())

    def sweep(
        engine: Engine, stage: str, start: float, end: float, nms: bool
    ) -> Iterator[Progress]:
        done = 0
        for finished in engine.run(patches, order, nms=nms):
            for index, outcome in finished:
                outcomes[index] = outcome
            done += len(finished)
            yield Progress(stage, start + (end - start) * done / count, snapshot)

    fast = fast_engine(plain, subject, patches, tiling.area, nms=nms)
    if fast is not None:
        split = _MAP_SHARE if map_first and nms and target.fixed else 0
        if split:
            yield from sweep(fast, "map", 0, split, False)
        yield from sweep(fast, "NMS outcomes" if split else "map", split, 0.97, nms)
        fell_back, worst = len(fast.fell_back), 0.0
        for difference in audit(snapshot(), fast, patches, nms=nms):
            worst = max(worst, difference)
            yield Progress("audit", 0.98, snapshot)
        result = replace(
            result, engine="incremental", audit_max_abs_diff=worst, n_fallback=fell_back
        )
        if worst > tolerance(result):
            found = "another outcome" if math.isinf(worst) else f"a difference of {worst:.2g}"
            note = f"The audit found {found}, so the map was recomputed on the plain engine."
            log.warning(note)
            result = replace(result, engine="exact", n_fallback=count, note=note)
            outcomes["status"] = Status.PENDING
    if result.engine == "exact":
        yield from sweep(plain, "map", 0, 0.99, nms)
    if plain.last_error and (outcomes["status"] == Status.ERROR).all():
        raise plain.last_error

    region = tiling.region
    fills = frame[region.slices], fill(region, count)
    controls = Edits(np.array([region, region], np.int32), fills.__getitem__)
    noop, full = (one for batch in plain.run(controls, [0, 1], nms=nms) for _, one in batch)
    for index in range(count):
        result.pixel_change[index] = pixel_change(
            frame[patches.rect(index).slices], fill(patches.rect(index), index)
        )
    result.pixel_change[count] = pixel_change(*fills)
    if plain.last_error:
        result = replace(result, note=f"{result.note} {plain.last_error}".strip())
    return replace(result, noop=noop, full_region=full)


def fast_engine(
    plain: PlainEngine, subject: Subject, edits: Edits, area: Rect, *, nms: bool
) -> IncrementalEngine | None:
    """The incremental engine, if the settings allow it and it would be faster."""
    settings = subject.settings
    if settings.engine == "exact" or settings.batch_size > 1 or len(edits.rects) < 10:
        return None
    graph = graph_of(plain.detector, subject.frame_shape)
    engine = graph and IncrementalEngine(plain, graph, area, subject.n_detections)
    return engine if engine and engine.pays_off(edits, nms=nms) else None


def _reference(plain: PlainEngine, subject: Subject) -> float:
    if len(plain.scratch) == 1:
        return subject.original_score
    outcome = follow(plain.detector.predict(plain.scratch)[0], subject.target, nms=False)
    if math.isnan(outcome.perturbed_score):
        raise ExplainError(
            ErrorCode.TARGET_NOT_REPRODUCED,
            f"At batch size {len(plain.scratch)} the unchanged frame gives the status "
            f"{outcome.status.word}: use batch size 1.",
        )
    return outcome.perturbed_score
