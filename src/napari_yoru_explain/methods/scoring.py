"""The target's score under any edits, on the plain pass."""

from collections.abc import Generator

import numpy as np

from napari_yoru_explain.core.baselines import baseline
from napari_yoru_explain.core.boxes import Floats, Rect
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Outcome, is_counted
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.engines.plain import PlainEngine
from napari_yoru_explain.methods.progress import Progress
from napari_yoru_explain.methods.subject import Subject


def plain_outcomes(
    detector: Detector,
    frame: Frame,
    target: Target,
    edits: Edits,
    stage: str,
) -> Generator[Progress, None, list[Outcome]]:
    """At batch size 1, so that they compare with the subject's original score."""
    outcomes: list[Outcome] = []
    count = len(edits.rects)
    for finished in PlainEngine(detector, frame, target, 1).run(edits, range(count), nms=False):
        outcomes += [outcome for _, outcome in finished]
        yield Progress(stage, len(outcomes) / count)
    return outcomes


def counted_scores(outcomes: list[Outcome], subject: Subject) -> Floats:
    """NaN where the detection was lost."""
    counted = is_counted([one.status for one in outcomes], subject.settings.include_ambiguous)
    return np.where(counted, [one.perturbed_score for one in outcomes], np.nan)


def probe(detector: Detector, frame: Frame, subject: Subject, rect: Rect) -> Outcome:
    """What becomes of the target when one rectangle is hidden."""
    edits = Edits.single(rect, baseline(frame, subject.settings)(rect, 0))
    return next(PlainEngine(detector, frame, subject.target, 1).run(edits, [0]))[0][1]
