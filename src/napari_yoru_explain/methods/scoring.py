"""The score that the detector reports for the target under any edits."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats, Rect
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Outcome, is_counted
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.evaluate import Evaluation, evaluate
from napari_yoru_explain.methods.subject import Subject


class Scored(NamedTuple):
    scores: Floats
    """The reported score of a fixed candidate, or else re-detection's. NaN where it was lost."""
    evaluation: Evaluation

    @property
    def outcomes(self) -> NDArray[Any]:
        return self.evaluation.outcomes


def score_edits(
    detector: Detector, frame: Frame, subject: Subject, edits: Edits
) -> Generator[Progress, None, Scored]:
    """At batch size 1, so that the scores compare with the subject's original score."""
    settings = subject.settings.but(batch_size=1)
    evaluation = yield from evaluate(detector, frame, subject.target, edits, settings)
    outcomes = evaluation.outcomes
    scores = outcomes["reported_score" if subject.target.fixed else "perturbed_score"]
    counted = is_counted(outcomes["status"], settings.include_ambiguous)
    return Scored(np.where(counted, scores, np.nan), evaluation)


def probe(detector: Detector, frame: Frame, subject: Subject, rect: Rect) -> Outcome:
    """What becomes of the target when one rectangle is hidden."""
    edits = Edits.single(rect, subject.fill(frame)(rect, 0))
    return finish(score_edits(detector, frame, subject, edits)).evaluation.outcome(0)
