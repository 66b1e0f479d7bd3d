import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_yoru_explain.core.boxes import Box, RotatedBox, contains, iou
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Flip

rotated = st.builds(
    RotatedBox, *[st.floats(20, 40)] * 2, *[st.floats(10, 28)] * 2, st.floats(-math.pi, math.pi)
)


def test_a_square_and_its_eighth_turn_share_an_octagon():
    assert iou(Box(-1, -1, 1, 1), RotatedBox(0, 0, 2, 2, math.pi / 4)) == pytest.approx(0.5**0.5)


@given(rotated, rotated)
def test_polygon_iou_equals_a_count_of_points(first, second):
    y, x = np.mgrid[0:60:0.125, 0:60:0.125] + 0.031
    a, b = contains(first, x, y), contains(second, x, y)
    assert iou(first, second) == pytest.approx((a & b).sum() / (a | b).sum(), abs=0.02)


@given(rotated, st.builds(Flip, st.booleans(), st.booleans()))
def test_a_flipped_detection_has_the_flipped_corners(obb, flip):
    turned = Detection(obb.enclosing(), 0.5, 0, obb=obb).flipped(flip, (60, 80))
    apart = turned.obb.corners()[:, None] - flip.points(obb.corners(), (60, 80))
    assert np.abs(apart).max(2).min(1).max() < 1e-9
    assert turned.box == pytest.approx(turned.obb.enclosing())
