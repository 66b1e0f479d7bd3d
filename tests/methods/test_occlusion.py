import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_yoru_explain import Detection, ExplainError, Settings, Status, load_detector, occlusion
from napari_yoru_explain.core.baselines import baseline
from napari_yoru_explain.core.boxes import Box, Rect
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.engines.following import Target, match
from tests.support.toys import BLACK, LEFT, RIGHT, Toy, light, two_squares

WHOLE = BLACK | {"region": "full"}


@pytest.mark.parametrize("mode", ["fixed_candidate", "redetect"])
def test_hiding_one_of_two_animals_of_a_class_moves_its_own_score(mode):
    weaker = Toy().detect(two_squares())[1]
    result = occlusion(Toy(), two_squares(), weaker, WHOLE | {"identity_mode": mode})
    wanted = np.zeros((64, 128))
    wanted[16:48, 16:48] = 0.2
    np.testing.assert_allclose(result.delta_map, wanted, atol=1e-7)
    assert result.noop_delta == 0
    assert result.summary()["full_region_score"] == (0 if mode == "fixed_candidate" else None)


def test_hiding_what_lowers_the_score_gives_a_negative_delta():
    toy = Toy(lambda frame: [[0.9 - 0.4 * light(frame, RIGHT), 0]], [LEFT])
    result = occlusion(toy, two_squares(), 0, WHOLE)
    assert result.delta_map[20, 90] == pytest.approx(-0.1)
    assert result.summary()["delta_min"] == pytest.approx(-0.1)


def test_pixels_outside_the_region_are_not_scored():
    result = occlusion(Toy(), two_squares(), 1, BLACK | {"region": "box"})
    assert np.isfinite(result.delta_map).sum() == np.isfinite(result.lost_fraction).sum() == 32 * 32


def scripted(frame):
    """Each of the eight 16-pixel columns does something else when it is hidden."""
    target, moved = (*LEFT, 0.8, 0), (18, 16, 50, 48, 0.5, 0)
    hidden = [column for column in range(8) if not frame[0, 16 * column].any()]
    if hidden == [7]:
        raise RuntimeError("a fault in the detector")
    answers = {
        0: [(*LEFT, 0.6, 0)],
        1: [moved, (*LEFT, 0.4, 0)],
        2: [(*LEFT, 0.9, 1)],
        3: [(40, 16, 72, 48, 0.9, 0)],
        4: [(*RIGHT, 0.99, 0)],
        5: [(*LEFT, float("nan"), 0)],
    }
    return answers.get(hidden[0], [target]) if hidden else [target]


@pytest.mark.parametrize("ambiguous", [False, True])
def test_every_status_and_a_lost_score_is_never_zero(ambiguous):
    settings = WHOLE | {"patch_size": (64, 16), "stride": (64, 16), "include_ambiguous": ambiguous}
    result = occlusion(load_detector(scripted), np.full((64, 128, 3), 9, np.uint8), 0, settings)
    words = "matched ambiguous class_changed unmatched disappeared non_finite matched error"
    assert [Status(code).word for code in result.outcomes["status"]] == words.split()
    wanted = np.array([0.2, 0.4 if ambiguous else np.nan, *[np.nan] * 4, 0, np.nan])
    np.testing.assert_allclose(result.delta_map[0, ::16], wanted, atol=1e-7)
    np.testing.assert_array_equal(result.lost_fraction[0, ::16], np.isnan(wanted))
    assert "a fault in the detector" in result.summary()["message"]


def test_a_fixed_candidate_keeps_its_score_when_nms_drops_it():
    def scores(frame):
        return [[0.9 * light(frame, LEFT), 0.1], [0.8, 0]]

    toy = Toy(scores, [LEFT, Box(18, 16, 50, 48)])
    result = occlusion(toy, two_squares(), 0, BLACK | {"region": "box"})
    assert result.patch_delta == pytest.approx([0.225] * 4)
    assert result.summary()["n_candidate_dropped"] == 4
    assert result.controls.full_region.candidate_class == 1
    skipped = occlusion(toy, two_squares(), 0, BLACK | {"skip_nms": True})
    assert skipped.summary()["n_candidate_dropped"] is None


def test_batches_are_padded_and_the_reference_is_taken_at_their_size():
    toy = Toy(lambda frame: [[0.5 * light(frame, LEFT) + toy.batches[-1] / 100, 0]], [LEFT])
    result = occlusion(toy, two_squares(), 0, WHOLE | {"batch_size": 5})
    assert set(toy.batches[1:]) == {5}
    assert (result.subject.original_score, result.reference_score) == pytest.approx((0.51, 0.55))
    assert result.noop_delta == result.delta_map[0, 0] == 0


def test_a_detector_that_drifts_fails_the_noop_control():
    toy = Toy(lambda frame: [[0.9 - len(toy.batches) / 1000, 0]], [LEFT])
    assert "noop control failed" in occlusion(toy, two_squares(), 0, BLACK).summary()["message"]


def test_out_of_memory_fails_the_event():
    def scores(frame):
        if toy.batches[-1] > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [[0.9, 0]]

    toy = Toy(scores, [LEFT])
    with pytest.raises(ExplainError) as error:
        occlusion(toy, two_squares(), 0, BLACK | {"batch_size": 4})
    assert error.value.code == "cuda_oom"


def test_a_detection_from_a_file_must_be_found_again():
    near = Detection(Box(16, 16, 48, 49), 0.5, 0)
    assert occlusion(Toy(), two_squares(), near, BLACK).summary()["reproduction"] == "iou"
    with pytest.raises(ExplainError, match=r"nearest is solo 0\.80 .* another model"):
        occlusion(Toy(), two_squares(), Detection(Box(22, 16, 54, 48), 0.5, 0), BLACK)


def test_changed_frames_are_not_kept():
    frame, peaks = np.full((256, 256, 3), 200, np.uint8), []
    for stride in (32, 32, 8):
        tracemalloc.start()
        occlusion(Toy(), frame, 0, {"region": "full", "baseline": "noise", "stride": stride})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 3 * frame.nbytes  # 777 more patches


def test_baselines():
    frame, rect = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8), Rect(2, 3, 4, 4)
    frame[3, 2:4] = (0, 1, 2), (1, 2, 3)

    def fill(**settings):
        return baseline(frame, Settings(**settings))(rect, 5).tolist()

    assert fill() == [180, 105, 255]
    assert fill(baseline="patch_mean") == [0, 2, 2]  # ties go to the even number
    assert fill(baseline="image_mean") == np.rint(frame.mean((0, 1))).tolist()
    blurred = cv2.GaussianBlur(frame, (0, 0), 3, borderType=cv2.BORDER_REFLECT)
    assert fill(baseline="blur", sigma=3) == blurred[3:4, 2:4].tolist()
    noise = np.random.default_rng((7, 5)).integers(0, 256, (1, 2, 3), np.uint8)
    assert fill(baseline="noise", seed=7) == noise.tolist()


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1), st.integers(1, 9)), max_size=5))
def test_matching_follows_its_rules_in_order(rows):
    found = [Detection(Box(x, 0, x + 30, 1), score / 10, kind) for x, kind, score in rows]
    target = Target(Detection(Box(0, 0, 30, 1), 0.5, 0), "confidence", False, 0.5, 0)
    same = [(-x, score) for x, kind, score in rows if x <= 10 and kind == 0]
    nearest = min((x for x, *_ in rows), default=99)
    lost = "class_changed" if nearest <= 10 else "unmatched" if nearest < 30 else "disappeared"
    status, best, _, overlapping = match(found, target)
    assert status.word == {0: lost, 1: "matched"}.get(len(same), "ambiguous")
    assert overlapping == len(same)
    assert not same or (-best.box.x1, round(best.confidence * 10)) == max(same)


@given(
    st.floats(0.3, 20), st.lists(st.tuples(st.integers(0, 399), st.integers(0, 299)), max_size=4)
)
def test_the_blur_of_a_patch_is_that_of_the_whole_frame(sigma, corners):
    frame = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    whole = cv2.GaussianBlur(frame, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
    fill = baseline(frame, Settings(baseline="blur", sigma=sigma))
    for x, y in corners:
        rect = Rect(x, y, min(x + 32, 400), min(y + 32, 300))
        np.testing.assert_array_equal(fill(rect, 0), whole[rect.slices])
