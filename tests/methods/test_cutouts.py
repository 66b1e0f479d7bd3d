"""The empty arena, silhouettes and transplants, against drawings whose truth is known."""

import numpy as np
import pytest
from scipy import ndimage

from napari_yoru_explain import Detection, ExplainError
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.methods.arena import Arena, Seen, median_arena
from napari_yoru_explain.methods.cutouts import CutFrame
from napari_yoru_explain.methods.transplants import Placed, Transplant, arranged
from tests.support.scenes import SHAPE, ants, drawn, mouse, oval, rough_floor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def error(picture, truth):
    return np.abs(picture.astype(float) - truth).max()


def overlaps(scene, truth):
    found = scene.silhouettes
    pairs = [(found == n, truth.labels == n) for n in range(1, truth.labels.max() + 1)]
    return [(a & b).sum() / (a | b).sum() for a, b in pairs]


def arena_of(scenes, detections=None):
    boxes = detections or [one.boxes for one in scenes]
    return finish(median_arena([Seen(one.frame, b) for one, b in zip(scenes, boxes, strict=True)]))


def walk(floors):
    return [
        drawn(floor, [oval(15 + 11 * step, 30 + 4 * step)]) for step, floor in enumerate(floors)
    ]


def test_an_animal_that_mostly_sits_still_leaves_no_ghost(rng):
    floor = rough_floor(rng)
    arena = arena_of([drawn(floor, [oval(30 if step < 8 else 90, 40)]) for step in range(10)])
    assert (arena.kind, arena.remark, error(arena.picture, floor)) == ("median", "", 0)


def test_what_is_never_uncovered_is_inpainted_although_the_detector_missed_it_once(rng):
    floor = rough_floor(rng)
    scenes = [drawn(floor, [oval(30, 40)])] * 9
    arena = arena_of(scenes, [[]] + [scenes[0].boxes] * 8)
    assert "never uncovered" in arena.remark
    assert error(arena.picture, floor) < 30  # the animal differs by 130


@pytest.mark.parametrize(("step", "kind"), [(0, "median"), (1, "inpainted")])
def test_a_moving_camera_is_told_from_noise(rng, step, kind):
    floor = rough_floor(rng, roughness=15, grain=2)
    floors = [np.roll(floor, step * n, 1) + rng.normal(0, 5, floor.shape) for n in range(9)]
    arena = arena_of(walk([one.astype(np.uint8) for one in floors]))
    assert (arena.kind, "camera moves" in arena.remark) == (kind, bool(step))


def test_a_change_of_light_is_noticed_and_matched(rng):
    floor = rough_floor(rng, roughness=12, grain=2)
    scenes = walk([(floor * gain).astype(np.uint8) for gain in np.linspace(0.7, 1.1, 9)])
    arena = arena_of(scenes)
    assert "light changes" in arena.remark
    own = arena.for_frame(scenes[0].frame, scenes[0].boxes)
    assert own.kind == "median_relit"
    assert np.abs(own.picture.astype(float) - scenes[0].floor).mean() < 3  # unmatched it is 34


def test_a_frame_after_a_bump_is_inpainted(rng):
    floor = rough_floor(rng, roughness=15, grain=2)
    scenes = walk([floor] * 8 + [np.roll(floor, 5, 0)])
    arena = arena_of(scenes)
    assert [arena.for_frame(one.frame, one.boxes).kind for one in scenes[-2:]] == [
        "median",
        "inpainted",
    ]


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("draw", [ants, lambda rng: mouse(rng, False)], ids=["ants", "mouse"])
def test_silhouettes_of_other_animals(rng, draw, given):
    truth = draw(rng)
    arena = Arena("given", truth.floor) if given else Arena("inpainted")
    scene = CutFrame.of(truth.frame, truth.boxes, arena)
    assert min(overlaps(scene, truth)) > 0.85
    on = truth.labels > 0
    assert abs(scene.floor[on].mean() - truth.floor.mean()) < 8


def test_touching_animals_are_parted(rng):
    truth = drawn(rough_floor(rng), [oval(45, 45, 18, 7, 0.6), oval(61, 42, 18, 7, 0.9)])
    assert truth.boxes[0].iou(truth.boxes[1]) > 0.2
    assert ndimage.label(truth.labels)[1] == 1
    assert min(overlaps(CutFrame.of(truth.frame, truth.boxes), truth)) > 0.85


def test_a_marking_in_the_floors_colour_travels_with_the_body(rng):
    truth = drawn(rough_floor(rng), [oval(60, 50, 20, 12)])
    truth.frame[oval(60, 50, 9, 6)] = 175
    (cutout,) = CutFrame.of(truth.frame, truth.boxes).cutouts
    picture = Transplant(np.full_like(truth.floor, 100), Placed(cutout)).picture()
    assert error(picture[truth.labels > 0], truth.frame[truth.labels > 0]) == 0


def test_the_fill_has_the_floors_grain(rng):
    truth = drawn(
        rough_floor(rng, (200, 200), roughness=10), [oval(100, 100, 40, 25, 0, (200, 200))]
    )
    filled = CutFrame.of(truth.frame, truth.boxes).floor[truth.labels > 0]
    assert 7 < filled.std() < 13


def test_a_body_keeps_its_pixels_and_a_wing_shows_the_new_floor(rng):
    floor, wing = np.full((*SHAPE, 3), 200, np.uint8), oval(60, 40, 10, 6)
    truth = drawn(floor, [wing | oval(60, 50, 20, 8)])
    wing &= ~oval(60, 50, 20, 8)
    truth.frame[wing] = 168  # a fifth of the body's colour
    (cutout,) = CutFrame.of(truth.frame, truth.boxes).cutouts
    picture = Transplant(np.full_like(floor, 100), Placed(cutout)).picture()
    assert (picture[50, 60] == 40).all()
    assert abs(picture[wing].mean() - 88) < 6
    assert error(picture[truth.labels == 0], 100) <= 1


def test_painted_silhouettes_replace_the_found_ones_and_add_animals(rng):
    truth = drawn(rough_floor(rng), [oval(30, 30), oval(90, 60)])
    scene = CutFrame.of(truth.frame, truth.boxes[1:], silhouettes=7 * truth.labels)
    assert [one.class_id for one in scene.animals] == [0, -1]
    assert (scene.cutouts[0].mask.sum(), scene.floor.min() > 120) == (
        (truth.labels == 2).sum(),
        True,
    )
    with pytest.raises(ExplainError, match="frame's shape"):
        CutFrame.of(truth.frame, truth.boxes, silhouettes=truth.labels[1:])


@pytest.mark.parametrize(
    "box", [(0, 0, 128, 96), (5, 5, 5.4, 5.4), (-40, -40, -9, -9), (70, 5, 99, 25)]
)
def test_odd_boxes_give_a_scene(rng, box):
    truth = drawn(np.full((*SHAPE, 3), 170, np.uint8), [oval(40, 60)])
    scene = CutFrame.of(truth.frame, [Detection(Box(*box), 0.9, 0)])
    assert (scene.cutouts[0] is not None) == (box[2] == 128)


def test_no_animal_is_pasted_onto_another_or_out_of_the_frame(rng):
    truth = ants(rng, 24)
    scene, made = CutFrame.of(truth.frame, truth.boxes), 0
    for centre in rng.uniform(-10, 210, (12, 2)):
        if moved := arranged(scene.floor, scene.cutouts[0], centre, scene, scene.cutouts[0]):
            made += 1
            taken = np.zeros(truth.labels.shape, int)
            for one in moved.shown:
                taken[one.rect.slices] += one.cutout.mask
            assert (taken.max(), taken.sum()) == (1, (scene.silhouettes > 0).sum())
    assert made > 8


def test_an_animal_that_was_not_detected_is_not_covered(rng):
    truth = drawn(rough_floor(rng), [oval(30, 30), oval(90, 60)])
    scene = CutFrame.of(truth.frame, truth.boxes[:1])
    (own,) = scene.cutouts
    assert arranged(scene.floor, own, np.array([88, 61]), scene, own) is None
    assert arranged(scene.floor, own, np.array([88, 25]), scene, own) is not None
