import numpy as np
import pytest

from napari_yoru_explain import check_map, load_detector, occlusion
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.methods.curves import Curves
from napari_yoru_explain.methods.progress import finish
from napari_yoru_explain.methods.validity import Validity, check_steps
from tests.support.toys import BLACK, LEFT, RIGHT, Toy, light, two_squares

FINE = BLACK | {"region": "full", "patch_size": 8, "stride": 8}


def test_the_true_map_beats_random_order_and_a_shuffled_one_does_not():
    toy, frame = Toy(), two_squares()
    result = occlusion(toy, frame, 1, FINE)
    row = check_map(toy, frame, result, steps=16).summary()
    # The animal is an eighth of the region, and its score falls in a straight line.
    assert (row["deletion_auc"], row["insertion_auc"]) == pytest.approx((0.05, 0.75))
    assert row["random_deletion_auc"] == pytest.approx(0.4, abs=0.08)
    assert "beats random order on both" in row["verdict"]

    cells = np.random.default_rng(1).permutation(result.patch_delta).reshape(8, 16)
    shuffled = np.kron(cells, np.ones((8, 8)))
    work = check_steps(toy, frame, result.subject, shuffled, None, CheckOptions())
    assert "no better than random" in finish(work).summary()["verdict"]


def test_a_check_takes_the_stated_number_of_passes():
    toy = Toy()
    result = occlusion(toy, two_squares(), 1, FINE)
    toy.batches.clear()
    finish(check_steps(toy, two_squares(), result.subject, result.delta_map, None, CheckOptions()))
    assert len(toy.batches) == 2 * 6 * 19 + 1


def test_a_curve_with_a_lost_step_has_no_area():
    detector = load_detector(lambda f: [(*LEFT, light(f, LEFT), 0)] * (light(f, LEFT) > 0.3))
    checked = check_map(detector, two_squares(), occlusion(detector, two_squares(), 0, FINE))
    row = checked.summary()
    assert np.nanmin(checked.curves.deletion) > 0.3
    assert np.isnan([row["deletion_auc"], row["random_insertion_auc"]]).all()
    assert row["deletion_found"] < 0.15 < 0.5 < row["random_deletion_found"]
    assert "on both curves. Curves with lost steps" in row["verdict"]


def ramps():
    frame = np.full((64, 128, 3), 30, np.uint8)
    frame[16:48, 16:48] = np.random.default_rng(0).integers(0, 256, (32, 32, 1))
    return frame


def test_baselines_agree_on_a_detector_of_texture():
    toy = Toy(lambda f: [[0.3 + np.abs(np.diff(f[16:48, 16:48, 1] / 255)).mean(), 0]], [LEFT])
    checked = check_map(toy, ramps(), occlusion(toy, ramps(), 0, FINE), steps=2)
    assert checked.summary()["baseline_agreement"] > 0.95
    assert (checked.consensus.consensus[16:48, 16:48] == 1).all()
    assert not checked.consensus.consensus[:, 64:].any()


def test_baselines_disagree_on_a_detector_of_redness():
    toy = Toy(lambda f: [[0.3 + 0.5 * light(f[..., 2], RIGHT), 0]], [RIGHT])
    checked = check_map(toy, ramps(), occlusion(toy, ramps(), 0, FINE | {"sigma": 30}), steps=2)
    assert checked.summary()["baseline_agreement"] < -0.9
    assert "show more than one" in checked.summary()["verdict"]
    assert not checked.consensus.consensus.any()


def test_an_ideal_curve_beats_random_orders_that_spread_widely():
    fractions = np.linspace(0, 1, 21)
    deletion = np.array([fractions < edge for edge in (0.01, 0.1, 0.15, 0.3, 0.45, 0.6)], float)
    row = Validity(Curves(fractions, deletion, 1 - deletion, "fixed_candidate"), None).summary()
    assert row["random_deletion_auc"] < 2 * row["random_deletion_auc_sd"]
    assert row["beats_random"] == 2
