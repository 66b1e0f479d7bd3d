"""Check the incremental engine against the plain pass, on every event."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.incremental.engine import IncrementalEngine
from napari_yoru_explain.engines.incremental.suppression import LOGIT_TOLERANCE, SCORE_TOLERANCE
from napari_yoru_explain.methods.occlusion_map import OcclusionMap

SEEDED_PATCHES = 3
_IDENTICAL = ("status", "candidate_index", "candidate_kept", "candidate_class", "n_overlapping")


def tolerance(result: OcclusionMap) -> float:
    return LOGIT_TOLERANCE if "logit" in result.subject.target.score_type else SCORE_TOLERANCE


def audit(
    result: OcclusionMap, engine: IncrementalEngine, edits: Edits, *, nms: bool
) -> Iterator[float]:
    """Yield the difference in score for each check; infinity if the outcomes differ in kind."""
    fast = np.setdiff1d(np.arange(len(result.tiling)), list(engine.fell_back))
    if not len(fast):
        return
    strength = np.nan_to_num(np.abs(result.patch_delta[fast]), nan=-1)
    strongest = int(fast[strength.argmax()])
    rng = np.random.default_rng(result.subject.settings.seed)
    seeded = rng.choice(fast, min(SEEDED_PATCHES, len(fast)), replace=False).tolist()
    chosen = {strongest, *seeded, *fast[fast == result.strongest].tolist()}
    for finished in engine.plain.run(edits, sorted(chosen), nms=nms):
        for index, outcome in finished:
            yield _difference(result.outcomes[index], np.array(outcome, OUTCOME_DTYPE))

    rect = edits.rect(strongest)
    unchanged = Edits.single(rect, engine.scratch[rect.slices].copy())
    for finished in engine.run(unchanged, [0], nms=False):
        for _, outcome in finished:
            difference = abs(outcome.perturbed_score - result.reference_score)
            yield math.inf if math.isnan(difference) else difference


def _difference(fast: Any, plain: Any) -> float:
    if not all(np.array_equal(fast[name], plain[name], equal_nan=True) for name in _IDENTICAL):
        return math.inf
    return float(np.nan_to_num(abs(fast["perturbed_score"] - plain["perturbed_score"])))
