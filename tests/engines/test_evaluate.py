"""The one way into the engines: its audit, and its way back to the plain pass."""

import math
import sys

import numpy as np
import pytest

from napari_yoru_explain import gradcam, occlusion, region_effects
from napari_yoru_explain.engines import evaluate
from napari_yoru_explain.engines.incremental import operations
from napari_yoru_explain.engines.incremental.engine import IncrementalEngine
from napari_yoru_explain.engines.plain import PlainEngine
from tests.support.toys import BLACK, twins, with_floor_mark

SMALL = {"context_scale": 1.2}
WHOLE = BLACK | {"region": "full", "patch_size": 16, "stride": 8}


@pytest.fixture(scope="module")
def exact(sample_detector, sample_frame):
    return occlusion(sample_detector, sample_frame, 0, SMALL | {"engine": "exact"})


def test_the_audit_catches_a_broken_operation(sample_detector, sample_frame, exact, monkeypatch):
    pool = operations._running_maximum
    monkeypatch.setattr(operations, "_running_maximum", lambda *args: pool(*args) * 1.01)
    result = occlusion(sample_detector, sample_frame, 0, SMALL)
    assert result.audit_max_abs_diff > 1e-5
    assert (result.engine, "recomputed" in result.summary()["message"]) == ("exact", True)
    np.testing.assert_array_equal(result.patch_score, exact.patch_score)


def test_a_fast_engine_that_fails_half_way(sample_detector, sample_frame, exact, monkeypatch):
    run = IncrementalEngine.run

    def fail_later(*arguments, **options):
        yield next(run(*arguments, **options))
        raise RuntimeError("an operation has changed")

    monkeypatch.setattr(IncrementalEngine, "run", fail_later)
    result = occlusion(sample_detector, sample_frame, 0, SMALL)
    assert (result.engine, "an operation has" in result.summary()["message"]) == ("exact", True)
    np.testing.assert_array_equal(result.patch_reported_score, exact.patch_reported_score)


def test_a_fast_engine_that_cannot_be_imported(sample_detector, sample_frame, exact, monkeypatch):
    monkeypatch.setitem(sys.modules, "napari_yoru_explain.engines.incremental.choosing", None)
    assert not evaluate.prepare(sample_detector, sample_frame.shape[:2])
    result = occlusion(sample_detector, sample_frame, 0, SMALL)
    np.testing.assert_array_equal(result.patch_score, exact.patch_score)
    assert gradcam(sample_detector, sample_frame, 0).cam.any()


def test_regions_get_the_fast_engine(sample_detector, sample_frame, monkeypatch):
    mask = np.zeros(sample_frame.shape[:2], bool)
    x, y = map(int, sample_detector.detect(sample_frame)[0].box.centre)
    mask[y : y + 20, x : x + 20] = True

    def measure(engine):
        passes, predict = [], sample_detector.predict
        with monkeypatch.context() as patch:
            patch.setattr(sample_detector, "predict", lambda f: passes.append(1) or predict(f))
            settings = {"engine": engine}
            (effect,) = region_effects(sample_detector, sample_frame, 0, {"a": mask}, settings)
        return effect.random_deltas, len(passes)

    (fast, few), (plain, many) = measure("auto"), measure("exact")
    assert few < many / 2
    np.testing.assert_allclose(fast, plain, atol=1e-5, rtol=0)


def with_fault(monkeypatch, fault):
    """Explain the twins on a fast engine that is the plain one, but for a fault in its outcomes."""

    class Faulty(PlainEngine):
        name, tolerance = "faulty", 1e-5

        def run(self, edits, order, *, nms):
            for finished in super().run(edits, order, nms=nms):
                yield [(index, fault(index, outcome)) for index, outcome in finished]

    def choose(detector, frame, target, edits, settings, nms):
        return Faulty(detector, frame, target, 1) if len(edits.rects) > 2 else None

    monkeypatch.setattr(evaluate, "_worthwhile_engine", choose)
    return occlusion(twins(), with_floor_mark(), 0, WHOLE)


@pytest.mark.parametrize(
    "fault",
    [
        lambda one: one._replace(reported_score=one.perturbed_score),
        lambda one: one._replace(reported_score=math.nan) if one.handed_over else one,
        lambda one: one._replace(handed_over=0),
        lambda one: one._replace(candidate_kept=1),
    ],
)
def test_the_audit_catches_a_fault_that_only_hand_overs_have(monkeypatch, fault):
    result = with_fault(monkeypatch, lambda index, one: fault(one))
    assert result.engine == "exact"
    assert result.reported_delta_map[4, 56] == pytest.approx(0.05)


@pytest.mark.parametrize(("largest", "engine"), [(1e-6, "faulty"), (2.2e-5, "exact")])
def test_rounding_that_a_small_sample_understates(monkeypatch, largest, engine):
    """One patch in seven errs by `largest`, and all others by a ninth of that."""

    def fault(index, one):
        error = largest if index % 7 == 3 else largest / 9
        return one._replace(perturbed_score=one.perturbed_score + error)

    assert with_fault(monkeypatch, fault).engine == engine
