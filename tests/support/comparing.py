"""Compare a fast engine with the plain one, with no audit between them."""

import numpy as np

from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.evaluate import fast_engine
from napari_yoru_explain.engines.plain import PlainEngine


def edits_near(subject, count):
    """Pink squares at random places on and around the subject's box."""
    area = subject.detection.box.scaled(1.5).pixels(subject.frame_shape)
    corners = np.random.default_rng(0).integers(area[:2], np.subtract(area[2:], 4), (count, 2))
    rects = np.hstack([corners, np.minimum(corners + 24, area[2:])]).astype(np.int32)
    return Edits(rects, lambda index: (180, 105, 255))


def assert_same(fast, plain, score_type="confidence"):
    kinds = "status candidate_index candidate_kept candidate_class handed_over redetected"
    for name in (*kinds.split(), "n_overlapping"):
        np.testing.assert_array_equal(fast[name], plain[name], name)
    tolerance = 1e-4 if "logit" in score_type else 1e-5
    for name in ("perturbed_score", "reported_score"):
        np.testing.assert_allclose(fast[name], plain[name], 0, tolerance, err_msg=name)
    np.testing.assert_allclose(fast["matched_x1"], plain["matched_x1"], 0, 0.01)


def proved_like_the_plain_pass(detector, frame, target, edits):
    """Compare the outcomes that the detector's fast engine proves, and count them."""

    def outcomes(engine, order):
        return dict(pair for batch in engine.run(edits, order, nms=True) for pair in batch)

    engine = fast_engine(detector, frame, target, edits)
    fast = outcomes(engine, range(len(edits.rects)))
    plain = outcomes(PlainEngine(detector, frame, target, 1), list(fast))
    tables = [np.array([found[index] for index in fast], OUTCOME_DTYPE) for found in (fast, plain)]
    assert_same(*tables, target.score_type)
    if engine.tolerance == 0:
        for name in OUTCOME_DTYPE.names:
            np.testing.assert_array_equal(*(table[name] for table in tables), name)
    return len(fast)
