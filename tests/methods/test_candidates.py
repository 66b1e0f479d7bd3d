"""Why was it missed, and why this class?"""

import math

import pytest

from napari_yoru_explain import Detection, ExplainError, load_detector, occlusion
from napari_yoru_explain.core.boxes import Box
from tests.support.toys import BLACK, LEFT, RIGHT, Toy, light, two_squares

DRAWN = Detection(Box(14, 15, 47, 50), math.nan, 0, "solo")
BESIDE = Box(27, 16, 59, 48)  # overlaps LEFT enough to suppress it, and DRAWN too little to be it


@pytest.mark.parametrize(
    ("own", "rival", "fate", "words"),
    [
        ((0.6, 0), 0, "reported", "reports solo 0.60"),
        ((0.2, 0), 0, "below_threshold", "below the threshold of 0.25"),
        ((0.6, 0.7), 0, "other_class", "its class pair scores 0.7"),
        ((0.6, 0), 0.9, "suppressed", "suppressed under solo 0.90"),
    ],
)
def test_the_best_candidate_is_explained_and_its_fate_is_named(own, rival, fate, words):
    def scores(frame):
        return [[0.01, 0], [own[0] * light(frame, LEFT), own[1]], [rival, 0], [0.99, 0]]

    toy = Toy(scores, [DRAWN.box, LEFT, BESIDE, RIGHT])
    result = occlusion(toy, two_squares(), DRAWN, BLACK | {"region": "box"})
    row = result.summary()
    assert (result.subject.detection.candidate, row["candidate_fate"]) == (1, fate)
    assert words in row["candidate_reason"]
    assert result.patch_delta == pytest.approx([own[0] / 4] * 4)


def test_an_unreported_candidate_is_followed_as_a_fixed_one():
    toy = Toy(lambda frame: [[0.1, 0]], [LEFT])
    row = occlusion(toy, two_squares(), DRAWN, BLACK | {"identity_mode": "redetect"}).summary()
    assert (row["identity_mode"], row["detection_id"]) == ("fixed_candidate", None)


@pytest.mark.parametrize(
    ("detector", "words"),
    [
        (Toy(lambda frame: [[0.9, 0]], [RIGHT]), "overlaps"),
        (load_detector(lambda _: []), "no fixed"),
    ],
)
def test_no_candidate_is_an_error(detector, words):
    with pytest.raises(ExplainError, match=words):
        occlusion(detector, two_squares(), DRAWN, BLACK)


@pytest.mark.parametrize("mode", ["fixed_candidate", "redetect"])
def test_another_class_and_the_margin(mode):
    toy = Toy(lambda frame: [[0.9 * light(frame, LEFT), 0.4 * light(frame, RIGHT)]], [LEFT])
    settings = BLACK | {"region": "full", "identity_mode": mode}
    other = occlusion(toy, two_squares(), 0, settings | {"target_class": "pair"})
    margin = occlusion(toy, two_squares(), 0, settings | {"against_class": 1})
    assert (other.reference_score, margin.reference_score) == pytest.approx((0.4, 0.5))
    assert other.delta_map[20, [20, 90]] == pytest.approx([0, 0.1])
    assert margin.delta_map[20, [20, 90]] == pytest.approx([0.225, -0.1])


def test_a_black_box_has_no_score_for_another_class():
    with pytest.raises(ExplainError, match="gives no confidence for the class 1"):
        occlusion(load_detector(lambda _: [(*LEFT, 1, 0)]), two_squares(), 0, {"target_class": 1})
