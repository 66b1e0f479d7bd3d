"""Occlusion: hide one patch at a time and record what becomes of the detection's score."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from napari_yoru_explain.core.baselines import pixel_change
from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.errors import ErrorCode, ExplainError
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.progress import Progress, finish, mapped
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.evaluate import Evaluating, evaluate
from napari_yoru_explain.engines.following import follow
from napari_yoru_explain.methods.controls import hide_box, removing_fill
from napari_yoru_explain.methods.occlusion_map import Controls, OcclusionMap
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling


@dataclass(frozen=True)
class MapProgress(Progress):
    snapshot: Callable[[], OcclusionMap]
    """Gives the map so far. Call it before asking the generator for more."""


def sweep(
    detector: Detector, frame: Frame, subject: Subject
) -> Generator[Progress, None, OcclusionMap]:
    """Hide each patch, nearest to the detection first. The map that it returns has no controls."""
    settings = subject.settings
    tiling = Tiling.of(subject.detection, subject.frame_shape, settings)
    reference = _reference(detector, frame, subject)

    def with_map(progress: Evaluating) -> MapProgress:
        def snapshot() -> OcclusionMap:
            so_far = replace(progress.so_far, outcomes=progress.so_far.outcomes.copy())
            return OcclusionMap(subject, tiling, reference, so_far)

        return MapProgress(progress.stage, progress.fraction, snapshot)

    patches, order = _patches(frame, subject, tiling), tiling.nearest_first(subject.detection.box)
    work = evaluate(
        detector, frame, subject.target, patches, settings, order=order, nms=not settings.skip_nms
    )
    return OcclusionMap(subject, tiling, reference, (yield from mapped(work, with_map)))


def occlude(
    detector: Detector, frame: Frame, subject: Subject
) -> Generator[Progress, None, OcclusionMap]:
    """Yield progress and return the map with its controls. Stop iterating to cancel."""
    result = yield from sweep(detector, frame, subject)
    settings, region = subject.settings, result.tiling.region
    patches = _patches(frame, subject, result.tiling)
    count = len(patches.rects)

    shown, hidden = frame[region.slices], subject.fill(frame)(region, count)
    whole_region = Edits(np.array([region, region], np.int32), [shown, hidden].__getitem__)
    work = evaluate(
        detector, frame, subject.target, whole_region, settings, nms=not settings.skip_nms
    )
    ends = finish(work)
    box_hidden = hide_box(detector, frame, subject, settings)
    other = removing_fill(detector, frame, subject) if box_hidden.removes is False else None

    changes = [
        pixel_change(frame[patches.rect(index).slices], np.asarray(patches.pixels(index)))
        for index in range(count)
    ]
    return replace(
        result,
        controls=Controls(ends.outcome(0), ends.outcome(1), box_hidden, other),
        pixel_change=np.array([*changes, pixel_change(shown, hidden)]),
    )


def _patches(frame: Frame, subject: Subject, tiling: Tiling) -> Edits:
    fill = subject.fill(frame)
    return Edits(tiling.rects, lambda index: fill(Rect(*tiling.rects[index].tolist()), index))


def _reference(detector: Detector, frame: Frame, subject: Subject) -> float:
    """The unchanged frame's score at the batch size of the settings, on which scores depend."""
    size = subject.settings.batch_size
    if size == 1:
        return subject.original_score
    outcome = follow(detector.predict([frame] * size)[0], subject.target, nms=False)
    if math.isnan(outcome.perturbed_score):
        raise ExplainError(
            ErrorCode.TARGET_NOT_REPRODUCED,
            f"At batch size {size} the unchanged frame gives the status "
            f"{outcome.status.word}: use batch size 1.",
        )
    return outcome.perturbed_score
