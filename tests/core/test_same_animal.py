from dataclasses import replace

from napari_yoru_explain import Detection
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.same_animal import (
    follow_animal,
    on_next_frame,
    same_animal,
    same_detection,
)


def at(x, track=None):
    return Detection(Box(x, 0, x + 20, 20), 0.5, 0, track_id=track)


def test_a_link_by_overlap_stops_where_two_animals_meet():
    def on_frame(index):
        return [at(60 - 5 * index), at(5 * index)]

    assert list(follow_animal(on_frame, 0, at(0), 9)) == [(i, at(5 * i)) for i in (1, 2, 3, 4, 5)]
    assert [frame for frame, _ in follow_animal(on_frame, 3, at(15), 0)] == [2, 1, 0]


def test_an_animal_with_a_box_in_two_classes_is_still_one():
    twin = replace(at(2), class_id=1)
    assert on_next_frame(twin, [at(0), twin], [at(1)]) == at(1)
    neighbour = replace(at(8), class_id=1)
    assert on_next_frame(neighbour, [at(0), neighbour], [at(1)]) is None


def test_a_track_is_followed_across_gaps_and_jumps():
    frames = [[at(0, 1)], [at(0, 2)], [at(0, 2), at(300, 1)]]
    assert list(follow_animal(frames.__getitem__, 0, at(0, 1), 2)) == [(2, at(300, 1))]


def test_another_models_box_is_the_same_animal_but_not_the_same_detection():
    own = replace(at(0), class_name="solo")
    pair, solo = replace(at(1), class_name="pair"), replace(at(5), class_id=1, class_name="solo")
    assert same_animal(own, [pair, solo, at(50)]) == solo
    assert same_animal(own, [pair, at(50)]) == pair
    assert same_animal(own, [at(8)]) is None
    assert same_detection(own, [at(5)]) is None
    assert same_detection(own, [at(5), at(0.5)]) == at(0.5)
