"""The bounds and the partial NMS that let a fast engine decide outcomes, on random boxes."""

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from napari_yoru_explain.core.boxes import RotatedBox, iou
from napari_yoru_explain.detectors.families.ultralytics_yolo import _gaussian_overlap
from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.detectors.heads import RotatedHead
from napari_yoru_explain.engines.contenders import Contenders
from napari_yoru_explain.engines.suppression import suppress


@pytest.mark.parametrize("threshold", [0.2, 0.45, 0.7])
@pytest.mark.parametrize("measure", ["Gaussians", "polygons"])
def test_no_rotated_rival_reaches_beyond_the_bound(measure, threshold):
    rng, own = np.random.default_rng(0), RotatedBox(0, 0, 60, 20, 0.5)
    count = 100_000 if measure == "Gaussians" else 5000
    spread = rng.random((count, 1)) * (30, 20, 0.9, 0.6, 0.5)
    steps = rng.normal(size=(count, 5)) * spread
    rivals = own + steps
    rivals[:, 2:4] = own[2:4] * np.exp(steps[:, 2:4])
    if measure == "Gaussians":
        overlaps, given = _gaussian_overlap(np.tile(own, (count, 1)), rivals), own
    else:
        overlaps, given = np.array([iou(own, RotatedBox(*one)) for one in rivals]), own.enclosing()
    close = rivals[overlaps >= threshold]
    farthest = abs(np.array([RotatedBox(*one).enclosing() for one in close[:8000]])).max(0)[2:]
    bound = RotatedHead([1], 16, torch.clone).reach(0, np.array([given]), threshold)[0, 2:] + 0.5
    assert (farthest <= bound).all()
    assert (farthest > bound / 8).all()  # the bound is finite, and the rivals put it to a test


@pytest.mark.parametrize("kind", ["greedy", "matrix"])
@pytest.mark.parametrize("steps", [50, 10**9])
def test_what_is_proved_of_nms_holds_however_ties_fall(kind, steps):
    rng, count = np.random.default_rng(steps), 900
    patch, classes = rng.integers(12, size=count), rng.integers(2, size=count)
    scores, corners = 0.3 + rng.integers(steps, size=count) / steps / 2, rng.random((count, 2)) * 60
    boxes, yes = np.hstack([corners, corners + 30]), np.ones(count, bool)
    table = Contenders(
        patch, np.arange(count), classes, scores, scores, yes, boxes, boxes, yes, yes
    )
    rule = Suppression(0.25, 0.45, 300, kind)
    kept, dropped = suppress(table, rule)
    assert (kept | dropped).mean() > (0.6 if steps == 50 else 0.97)
    group = patch * 2 + classes
    for _ in range(5):
        jittered = scores + rng.uniform(-1e-6, 1e-6, count)
        if kind == "greedy":
            survivors = batched_nms(*map(torch.from_numpy, (boxes, jittered, group)), rule.iou)
            is_kept = np.isin(np.arange(count), survivors)
        else:
            beats = (group[:, None] == group) & (jittered[:, None] > jittered)
            is_kept = ~(beats & (rule.overlap(boxes[:, None], boxes[None]) >= rule.iou)).any(0)
        assert is_kept[kept].all()
        assert not is_kept[dropped].any()
