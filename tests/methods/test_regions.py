import numpy as np
import pytest

from napari_yoru_explain import ExplainError, load_detector, region_effects
from tests.support.families import flies
from tests.support.toys import BLACK, LEFT, Toy, light, two_squares


def mask(*slices, shape=(64, 128)):
    values = np.zeros(shape, bool)
    values[slices] = True
    return values


def test_each_region_gets_its_delta_and_its_place_among_random_ones():
    triangle = mask(slice(16, 48), slice(16, 48)) & np.tri(64, 128, dtype=bool)
    masks = {"wing": triangle, "floor": mask(slice(50, 60), slice(0, 10)), "all": mask()}
    wing, floor, whole = (
        e.summary() for e in region_effects(Toy(), two_squares(), 1, masks, BLACK)
    )
    assert (wing["area"], wing["delta"]) == (528, pytest.approx(0.8 * 528 / 1024))
    assert wing["delta_per_pixel"] == pytest.approx(0.8 / 1024)
    assert wing["percentile"] > 95 > 50 > floor["percentile"]
    assert floor["delta"] == 0
    assert (whole["n_random"], np.isnan(whole["percentile"])) == (0, True)


def test_patch_mean_takes_the_mean_of_the_region_alone():
    ring = mask(slice(8, 56), slice(8, 56)) & ~mask(slice(16, 48), slice(16, 48))
    toy = Toy(lambda frame: [[0.3 + light(frame, (8, 8, 56, 56)), 0]], [LEFT])
    (effect,) = region_effects(toy, two_squares(), 0, {"ring": ring}, {"baseline": "patch_mean"})
    assert effect.delta == 0


def test_a_region_outside_the_receptive_field_changes_nothing(model_file):
    detector = load_detector(model_file("yolov5"))
    frame = np.hstack([flies((160, 213))] * 3)
    target = min(detector.detect(frame), key=lambda one: one.box.x1)
    x, y = map(int, target.box.centre)
    masks = {
        "far": mask(slice(None), slice(630, None), shape=frame.shape[:2]),
        "near": mask(slice(y - 4, y + 4), slice(x - 4, x + 4), shape=frame.shape[:2]),
    }
    far, near = region_effects(detector, frame, target, masks, places=1)
    assert far.delta == 0 != near.delta


def test_a_lost_detection_has_no_delta():
    detector = load_detector(lambda frame: [(*LEFT, 0.9, 0)] * (light(frame, LEFT) > 0.5))
    masks = {"body": mask(slice(16, 48), slice(16, 48))}
    row = region_effects(detector, two_squares(), 0, masks, BLACK)[0].summary()
    assert (row["status"], np.isnan([row["delta"], row["percentile"]]).all()) == (
        "disappeared",
        True,
    )
    assert 0 < row["n_random_lost"] < row["n_random"]


@pytest.mark.parametrize(("bad", "words"), [(mask(slice(0)), "no pixel"), (mask().T, "shape")])
def test_a_mask_that_does_not_fit_is_refused(bad, words):
    with pytest.raises(ExplainError, match=f"region head has .*{words}"):
        region_effects(Toy(), two_squares(), 0, {"head": bad})
