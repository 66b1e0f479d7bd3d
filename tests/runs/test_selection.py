from dataclasses import replace

import pytest

from napari_yoru_explain import Detection, ExplainError
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.runs.selection import follow_animal, link, parse_frames


def at(x, track=None):
    return Detection(Box(x, 0, x + 20, 20), 0.5, 0, track_id=track)


def test_frame_lists():
    assert parse_frames("5, 0,3-6", 10) == [5, 0, 3, 4, 6]
    assert parse_frames(None, 10, every=4) == [0, 4, 8]
    for bad in ("10", "3-1", "a", "1,,2", "0-99999999999999"):
        with pytest.raises(ExplainError):
            parse_frames(bad, 10)


def test_a_link_by_overlap_stops_where_two_animals_meet():
    def on_frame(index):
        return [at(60 - 5 * index), at(5 * index)]

    assert list(follow_animal(on_frame, 0, at(0), 9)) == [(i, at(5 * i)) for i in (1, 2, 3, 4, 5)]
    assert [frame for frame, _ in follow_animal(on_frame, 3, at(15), 0)] == [2, 1, 0]


def test_an_animal_with_a_box_in_two_classes_is_still_one():
    twin = replace(at(2), class_id=1)
    assert link(twin, [at(0), twin], [at(1)]) == at(1)
    neighbour = replace(at(8), class_id=1)
    assert link(neighbour, [at(0), neighbour], [at(1)]) is None


def test_a_track_is_followed_across_gaps_and_jumps():
    frames = [[at(0, 1)], [at(0, 2)], [at(0, 2), at(300, 1)]]
    assert list(follow_animal(frames.__getitem__, 0, at(0, 1), 2)) == [(2, at(300, 1))]
