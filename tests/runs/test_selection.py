import pytest

from napari_yoru_explain import ExplainError
from napari_yoru_explain.runs.selection import parse_frames


def test_frame_lists():
    assert parse_frames("5, 0,3-6", 10) == [5, 0, 3, 4, 6]
    assert parse_frames(None, 10, every=4) == [0, 4, 8]
    for bad in ("10", "3-1", "a", "1,,2", "0-99999999999999"):
        with pytest.raises(ExplainError):
            parse_frames(bad, 10)
