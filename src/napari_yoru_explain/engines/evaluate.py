"""The one way into the engines: choose a fast one, audit it, and fall back on the plain pass."""

import logging
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.errors import cause
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE, Outcome, Status
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.detectors.network import NetworkDetector
from napari_yoru_explain.engines.audit import Audit
from napari_yoru_explain.engines.edits import Edits, FastEngine, Finished
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.engines.plain import PlainEngine

log = logging.getLogger(__name__)

_FEWEST_FOR_A_FAST_ENGINE = 10
_SWEEP_SHARE = 0.97  # of the progress bar; the rest is the audit's


@dataclass(eq=False)
class Evaluation:
    """What each edit did to the target, and how that was computed. It fills in as it is run."""

    outcomes: NDArray[Any]
    """A record for each edit, with the fields of `Outcome`."""
    engine: str = "exact"
    audit_max_abs_diff: float | None = None
    n_fallback: int | None = None
    """How many edits a fast engine left to the plain pass."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def pending(cls, count: int) -> "Evaluation":
        return cls(np.full(count, np.array(Outcome(Status.PENDING), OUTCOME_DTYPE)))

    @property
    def is_pending(self) -> NDArray[np.bool_]:
        return np.asarray(self.outcomes["status"] == Status.PENDING)

    def outcome(self, index: int) -> Outcome:
        status, *rest = self.outcomes[index].tolist()
        return Outcome(Status(status), *rest)


@dataclass(frozen=True)
class Evaluating(Progress):
    so_far: Evaluation
    """It changes when the generator is asked for more."""


def evaluate(
    detector: Detector,
    frame: Frame,
    target: Target,
    edits: Edits,
    settings: Settings,
    *,
    order: Sequence[int] | None = None,
    nms: bool = True,
) -> Generator[Evaluating, None, Evaluation]:
    """Evaluate the edits roughly in this order, on the fastest engine that passes its audit.

    Without `nms`, a fixed candidate's `candidate_kept` and reported score are left unknown.
    Whatever goes wrong in a fast engine, the plain engine gives the answer and a note says so.
    """
    count = len(edits.rects)
    order = range(count) if order is None else order
    nms = nms or not target.fixed
    result = Evaluation.pending(count)
    plain = PlainEngine(detector, frame, target, settings.batch_size)
    try:
        fast = _worthwhile_engine(detector, frame, target, edits, settings, nms)
        if fast is not None:
            yield from _record(fast.run(edits, order, nms=nms), result)
            audit = Audit(fast, plain, edits, result.outcomes, settings.seed, nms=nms)
            result.engine, result.n_fallback = fast.name, int(result.is_pending.sum())
            done = _SWEEP_SHARE * (1 - result.n_fallback / count)
            for _ in audit.run():
                yield Evaluating("audit", done, result)
            result.audit_max_abs_diff = audit.largest_difference
            if not audit.passed:
                _start_again(result, _audit_finding(audit))
    except Exception as error:
        log.warning("The fast engine failed.", exc_info=error)
        _start_again(result, f"The fast engine failed ({cause(error)})")

    is_pending = result.is_pending
    left = [index for index in order if is_pending[index]]
    yield from _record(plain.run(edits, left, nms=nms), result)
    if plain.last_error is not None:
        if (result.outcomes["status"] == Status.ERROR).all() and count > 1:
            raise plain.last_error
        result.notes.append(str(plain.last_error))
    return result


def _record(batches: Iterator[Finished], result: Evaluation) -> Iterator[Evaluating]:
    done = int((~result.is_pending).sum())
    for finished in batches:
        for index, outcome in finished:
            result.outcomes[index] = outcome
        done += len(finished)
        yield Evaluating("map", _SWEEP_SHARE * done / len(result.outcomes), result)


def _audit_finding(audit: Audit) -> str:
    if math.isinf(audit.largest_difference):
        return "The audit found another outcome"
    return f"The audit found a difference of {audit.largest_difference:.2g}"


def _start_again(result: Evaluation, reason: str) -> None:
    result.outcomes[:] = Evaluation.pending(1).outcomes
    result.engine, result.n_fallback = "exact", len(result.outcomes)
    result.notes.append(f"{reason}, so the map was recomputed on the plain engine.")
    log.warning(result.notes[-1])


def _worthwhile_engine(
    detector: Detector, frame: Frame, target: Target, edits: Edits, settings: Settings, nms: bool
) -> FastEngine | None:
    """A fast engine, if the settings allow one and it would save time."""
    if settings.engine == "exact" or settings.batch_size > 1:
        return None
    if len(edits.rects) < _FEWEST_FOR_A_FAST_ENGINE:
        return None
    engine = fast_engine(detector, frame, target, edits)
    return engine if engine is not None and engine.pays_off(edits, nms=nms) else None


def fast_engine(
    detector: Detector, frame: Frame, target: Target, edits: Edits
) -> FastEngine | None:
    """The fast engine for this model on its device, if it has one. It has computed nothing yet."""
    if not isinstance(detector, NetworkDetector):
        return None
    # The engines are imported only here: they use private parts of torch, which may be missing.
    if _replays(detector):
        from napari_yoru_explain.engines.replay.engine import ReplayEngine

        return ReplayEngine(detector, frame, target)
    from napari_yoru_explain.engines.incremental.choosing import incremental_engine

    return incremental_engine(detector, frame, target, edits)


def _replays(detector: NetworkDetector) -> bool:
    return detector.runs_in_torch and detector.info.device.startswith("cuda")


def prepare(detector: Detector, frame_shape: Shape) -> bool:
    """Do now what the first map on frames of this shape would wait for.

    Returns whether there is a fast engine for them.
    """
    if not isinstance(detector, NetworkDetector):
        return False
    try:
        if _replays(detector):
            from napari_yoru_explain.engines.replay.lanes import MAX_LANES, lanes_of

            lanes_of(detector, detector.letterbox(frame_shape).canvas, MAX_LANES)
            return True
        from napari_yoru_explain.engines.incremental.choosing import graph_of

        return graph_of(detector, frame_shape) is not None
    except Exception as error:
        log.warning("The fast engine cannot be prepared.", exc_info=error)
        return False
