"""Two candidates on one animal: hiding what one of them reads does not hide the animal."""

import numpy as np
import pytest

from napari_yoru_explain import Detection, check_map, occlusion, region_effects
from napari_yoru_explain.core.boxes import Box, Rect
from napari_yoru_explain.methods.scoring import probe
from tests.support.toys import BLACK, FLOOR, LEFT, light, twins, two_squares, with_floor_mark

WHOLE = BLACK | {"region": "full"}


def test_a_hand_over_is_no_drop_in_the_reported_map():
    result = occlusion(twins(), with_floor_mark(), 0, WHOLE)
    on_floor, on_animal = (4, 52), (20, 20)
    assert result.delta_map[on_floor] == pytest.approx(0.8)
    assert result.reported_delta_map[on_floor] == pytest.approx(0.05)
    assert result.reported_delta_map[on_animal] == result.delta_map[on_animal] == pytest.approx(0.2)
    assert result.tiling.rects[result.patch_handed_over].tolist() == [list(FLOOR)]
    row = result.summary()
    assert (row["delta_score"], row["reported_delta_score"]) == pytest.approx((0.8, 0.2))
    assert (row["n_handed_over"], row["box_hidden_score"], row["baseline_removes"]) == (1, 0, True)


def test_below_the_threshold_the_reported_score_is_the_candidates():
    result = occlusion(twins(conf=0.7), with_floor_mark(), 0, WHOLE)
    assert result.reported_delta_map[20, 20] == pytest.approx(0.2)
    assert result.summary()["n_handed_over"] == 1


def test_a_miss_has_nothing_to_hand_over():
    toy, frame = twins(), with_floor_mark()
    suppressed = Detection(Box(*toy.boxes[1]), np.nan, 0, candidate=1)
    result = occlusion(toy, frame, suppressed, WHOLE)
    assert result.summary()["candidate_fate"] == "suppressed"
    np.testing.assert_array_equal(result.reported_delta_map, result.delta_map)
    assert not result.patch_handed_over.any()


@pytest.mark.parametrize("settings", [{"skip_nms": True}, {"identity_mode": "redetect"}])
def test_what_was_not_measured_is_absent(settings):
    result = occlusion(twins(), with_floor_mark(), 0, WHOLE | settings)
    assert result.reported_delta_map is None
    assert "reported_delta_map" not in result.arrays()
    assert result.summary().get("n_handed_over") is None
    assert result.summary()["baseline_removes"] is True


def test_regions_the_probe_and_the_curves_read_the_reported_score():
    toy, frame = twins(), with_floor_mark()
    mask = np.zeros(frame.shape[:2], bool)
    mask[Rect(*FLOOR).slices] = True
    (effect,) = region_effects(toy, frame, 0, {"floor": mask}, BLACK, places=2)
    row = effect.summary()
    assert (row["delta"], row["candidate_delta"]) == pytest.approx((0.05, 0.8))
    assert row["handed_over"]
    assert probe(toy, frame, effect.subject, Rect(*FLOOR)).reported_score == pytest.approx(0.75)

    alone = occlusion(toy, frame, 0, WHOLE | {"skip_nms": True})
    deletion = check_map(toy, frame, alone, steps=32).curves.deletion[0]
    assert deletion[:2] == pytest.approx([0.8, 0.75])


def test_a_rotated_box_is_hidden_to_its_own_outline():
    from napari_yoru_explain import load_detector

    seen = []

    def detect(frame):
        seen.append(frame.copy())
        found = Detection(LEFT, 0.9, 0, obb=(32, 32, 22, 22, np.pi / 4))
        return [found] if light(frame, (28, 28, 36, 36)) > 0.5 else []

    row = occlusion(load_detector(detect), two_squares(), 0, BLACK).summary()
    assert (row["box_hidden_score"], row["baseline_removes"]) == (None, True)
    assert (seen[-1][32, 32, 0], seen[-1][17, 17, 0]) == (0, 255)
