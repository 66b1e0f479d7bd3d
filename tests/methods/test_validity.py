import numpy as np
import pytest

from napari_yoru_explain import Settings, check_map, load_detector, occlusion
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.methods.curves import Curves
from napari_yoru_explain.methods.validity import MapToCheck, Validity, check_steps
from tests.support.toys import BLACK, LEFT, RIGHT, Toy, by_brightness, light, two_squares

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
    work = check_steps(toy, frame, result.subject, MapToCheck(shuffled), CheckOptions())
    assert "no better than random" in finish(work).summary()["verdict"]


def test_a_check_takes_the_stated_number_of_passes():
    toy = Toy()
    result = occlusion(toy, two_squares(), 1, FINE)
    toy.batches.clear()
    checked = MapToCheck(result.delta_map)
    finish(check_steps(toy, two_squares(), result.subject, checked, CheckOptions()))
    assert len(toy.batches) == 2 * 6 * 19 + 2  # and the hidden region, and the hidden box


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
    toy = Toy(lambda f: [[2 * np.abs(np.diff(f[16:48, 16:48, 1] / 255)).mean(), 0]], [LEFT])
    checked = check_map(toy, ramps(), occlusion(toy, ramps(), 0, FINE), steps=2)
    assert checked.summary()["baseline_agreement"] > 0.95
    assert (checked.consensus.consensus[16:48, 16:48] == 1).all()
    assert not checked.consensus.consensus[:, 64:].any()


def test_baselines_that_all_remove_the_animal_can_disagree():
    def scores(frame):
        """Texture is the animal. Red on its left side helps the score, and on its right harms."""
        texture = np.abs(np.diff(frame[16:48, 16:48, 1] / 255)).mean()
        red = light(frame[..., 2], (16, 16, 32, 48)) - light(frame[..., 2], (32, 16, 48, 48))
        return [[1.5 * texture * (1 + 4 * red), 0]]

    toy, settings = Toy(scores, [LEFT]), FINE | {"region": "box"}
    checked = check_map(toy, ramps(), occlusion(toy, ramps(), 0, settings), steps=2)
    assert checked.summary()["baseline_agreement"] < -0.5
    assert "show more than one" in checked.summary()["verdict"]


def likes_pink(frame):
    """An animal is what is white, or pink."""
    pink = (frame[16:48, 16:48] == (180, 105, 255)).all(2).mean()
    white = (frame[16:48, 16:48] == 255).all(2).mean()
    return [[0.8 * white + 0.98 * pink, 0]]


def test_a_fill_that_looks_like_the_animal_is_left_out_and_its_map_is_not_endorsed():
    toy, frame = Toy(likes_pink, [LEFT]), two_squares()
    result = occlusion(toy, frame, 0, FINE | {"color": "#FF69B4", "region": "box"})
    event = result.summary()
    assert event["box_hidden_score"] == pytest.approx(0.98)
    assert (event["baseline_removes"], event["removing_fill"]) == (False, "black")
    checked = check_map(toy, frame, result, steps=4)
    row = checked.summary()
    assert (row["endorsed"], row["curve_baseline"]) == (False, "constant #000000")
    assert row["baselines"] == "constant #000000; blur σ 8; image_mean"
    assert row["baselines_left_out"] == "constant #FF69B4"
    assert checked.curves.deletion[0, -1] == 0
    assert "its fill (pink) does not remove" in row["verdict"]
    assert "finds what" not in row["verdict"]

    black = occlusion(toy, frame, 0, FINE)
    assert (black.summary()["baseline_removes"], black.summary()["removing_fill"]) == (True, None)
    row = check_map(toy, frame, black, steps=4).summary()
    assert row["endorsed"]
    assert "Left out for not removing the detection: pink." in row["verdict"]


@pytest.mark.parametrize(
    ("scores", "settings", "words"),
    [
        (lambda frame: [[0.9, 0]], {}, "under every fill that was tried"),
        (lambda frame: [[0.9 * light(frame, RIGHT), 0]], {}, "under every fill that was tried"),
        (by_brightness, {"skip_nms": True}, "may be a hand-over"),
        (
            lambda frame: [[0.8 * light(frame, LEFT) + 0.9 * (1 - light(frame, RIGHT)), 0]],
            {},
            "with the whole region hidden in black, the detection is still reported",
        ),
        (
            lambda frame: [[0.8 * light(frame, LEFT), 0.1 * light(frame, LEFT)]],
            {"target_class": "pair", "against_class": "solo"},
            "does not lower the score",
        ),
    ],
)
def test_no_verdict_endorses_what_was_not_shown(scores, settings, words):
    toy = Toy(lambda frame: scores(frame)[:1], [LEFT])
    result = occlusion(toy, two_squares(), 0, FINE | settings)
    row = check_map(toy, two_squares(), result, steps=4).summary()
    assert words in row["verdict"]
    assert not row["endorsed"]
    assert "finds what" not in row["verdict"]


def test_a_map_whose_noop_control_failed_is_not_endorsed():
    toy = Toy(lambda frame: [[0.8 * light(frame, LEFT) - len(toy.batches) / 1e6, 0]], [LEFT])
    row = check_map(toy, two_squares(), occlusion(toy, two_squares(), 0, FINE)).summary()
    assert (row["beats_random"], row["endorsed"]) == (2, False)


def test_an_ideal_curve_beats_random_orders_that_spread_widely():
    fractions = np.linspace(0, 1, 21)
    deletion = np.array([fractions < edge for edge in (0.01, 0.1, 0.15, 0.3, 0.45, 0.6)], float)
    curves = Curves(fractions, deletion, 1 - deletion, "fixed_candidate")
    row = Validity(MapToCheck(deletion), Settings(), [Settings()], [], curves, None).summary()
    assert row["random_deletion_auc"] < 2 * row["random_deletion_auc_sd"]
    assert row["beats_random"] == 2
