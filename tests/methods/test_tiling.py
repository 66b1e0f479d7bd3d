import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_yoru_explain import Detection, ExplainError, Settings
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.methods.tiling import Tiling


def found(box, **more):
    return Detection(box, 0.5, 0, **more)


@st.composite
def tilings(draw):
    frame = draw(st.tuples(st.integers(8, 70), st.integers(8, 70)))
    x, y = draw(st.floats(0, frame[1] - 2)), draw(st.floats(0, frame[0] - 2))
    box = Box(x, y, x + draw(st.floats(1, 40)), y + draw(st.floats(1, 40)))
    size = draw(st.tuples(st.integers(2, 30), st.integers(2, 30)))
    stride = [draw(st.integers(2, side)) for side in size]
    region = draw(st.sampled_from(["context", "box", "full"]))
    return Tiling.of(found(box), frame, Settings(patch_size=size, stride=stride, region=region))


@given(tilings())
def test_patches_cover_the_region_row_by_row_inside_the_frame(tiling):
    covered = np.zeros(tiling.frame, bool)
    for x0, y0, x1, y1 in tiling.rects:
        assert 0 <= x0 < x1 <= tiling.frame[1]
        assert 0 <= y0 < y1 <= tiling.frame[0]
        covered[y0:y1, x0:x1] = True
    assert covered[tiling.region.slices].all()
    corners = [(y, x) for x, y in tiling.rects[:, :2].tolist()]
    assert corners == sorted(set(corners))


@given(tilings(), st.integers(0, 99))
def test_a_map_is_the_mean_of_the_scored_patches_over_each_pixel(tiling, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(len(tiling)) < 0.4, np.nan, rng.normal(size=len(tiling)))
    total, count = np.zeros((2, *tiling.frame))
    for (x0, y0, x1, y1), value in zip(tiling.rects, values, strict=True):
        total[y0:y1, x0:x1] += np.nan_to_num(value)
        count[y0:y1, x0:x1] += np.isfinite(value)
    wanted = total / np.where(count, count, np.nan)
    np.testing.assert_allclose(
        tiling.on_frame(tiling.mean(values), np.nan, float), wanted, atol=1e-12
    )


def test_the_last_patch_ends_on_the_edge():
    tiling = Tiling.of(found(Box(10.5, 0, 60.2, 20)), (100, 100), Settings(region="box"))
    assert tiling.rects.tolist() == [[10, 0, 42, 32], [26, 0, 58, 32], [29, 0, 61, 32]]


def test_too_many_patches_are_refused():
    with pytest.raises(ExplainError, match="limit is 1,000,000"):
        Tiling.of(found(Box(0, 0, 9, 9)), (4000, 4000), Settings(region="full", stride=1))


def test_patches_can_be_sized_to_the_animal():
    def tiling(animal, **fractions):
        return Tiling.of(animal, (1000, 1000), Settings(**fractions))

    oblong = tiling(found(Box(400, 400, 500, 464)), patch_fraction=0.25)
    assert (oblong.patch_size, oblong.stride) == ((20, 20), (10, 10))
    assert len(tiling(found(Box(400, 400, 480, 480)), patch_fraction=0.25)) == 23 * 23
    turned = found(Box(400, 400, 520, 520), obb=(460, 460, 100, 64, 0.7))
    rotated = tiling(turned, patch_fraction=0.5, stride_fraction=0.1)
    assert (rotated.patch_size, rotated.stride) == ((40, 40), (8, 8))
    with pytest.raises(ExplainError, match="less than a pixel") as error:
        tiling(found(Box(0, 0, 3, 3)), patch_fraction=0.1)
    assert error.value.code == "invalid_config"
