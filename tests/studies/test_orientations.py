"""Mean maps tell head from tail when they are told which is which."""

import math

import numpy as np
import pytest

from napari_yoru_explain import Detection, ExplainError, average_maps
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.methods.alignment import SIDE
from napari_yoru_explain.sources.made_frames import MadeFrames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.header import SourceRecord
from napari_yoru_explain.store.rows import Request
from napari_yoru_explain.studies.orientations import Head, head_steps
from napari_yoru_explain.studies.sampling import Pool
from tests.support import scenes
from tests.support.reports import write_table
from tests.support.runs import toy_run
from tests.support.toys import LEFT, Toy, light

HEADER = "event_id,cx,cy,angle_deg,length,directed"
AHEAD, BEHIND = (SIDE // 2, SIDE // 2 + 10), (SIDE // 2, SIDE // 2 - 10)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two maps of an animal whose score comes from its lower half alone."""
    toy = Toy(lambda frame: [[0.8 * light(frame, (16, 32, 48, 48)), 0]], [LEFT])
    run = toy_run(tmp_path_factory.mktemp("oriented"), toy, region="box")
    run.finish()
    return run.folder


@pytest.mark.parametrize(
    ("rows", "ahead", "behind"),
    [
        (["ev-0001,32,32,90,32,", "ev-0002,32,32,,32,"], 0.4, 0),
        (["ev-0001,32,32,-90,32,TRUE"], 0, 0.4),
        (["ev-0001,32,32,90,32,false"], 0.2, 0.2),
    ],
)
def test_the_orientations_table(folder, tmp_path, rows, ahead, behind):
    finding = average_maps(folder, orientations=write_table(tmp_path / "o.csv", HEADER, *rows))
    mean = finding.arrays["mean"]
    assert (mean[AHEAD], mean[BEHIND]) == pytest.approx((ahead, behind))
    assert ("with an empty cell were left out: 1" in finding.text) == (len(rows) == 2)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["ev-0001,32,32,0,32,", "EV-0001,32,32,0,32,"], "lines 2 and 3: ev-0001 is named twice"),
        (["ev-0001,100,32,0,32,"], "line 2: the centre lies away from the box"),
        (["ev-0001,32,32,0,0,"], "length is '0'"),
        (["ev-0009,32,32,0,32,"], "no whole row for any event"),
    ],
)
def test_a_wrong_orientations_table_is_refused(folder, tmp_path, rows, words):
    with pytest.raises(ExplainError, match=words):
        average_maps(folder, orientations=write_table(tmp_path / "o.csv", HEADER, *rows))


@pytest.mark.parametrize("has_file", [True, False])
def test_a_head_is_followed_through_a_turn_but_not_through_a_jump(has_file):
    angles = [10 * index + 80 * (index >= 30) for index in range(36)]
    floor = np.full((*scenes.SHAPE, 3), 170, np.uint8)
    drawn = [scenes.drawn(floor, [scenes.oval(60, 48, 20, 9, math.radians(a))]) for a in angles]
    frames = MadeFrames("turning", [scenes.SHAPE] * 36, lambda index: drawn[index].frame)
    boxes = [Detection(Box(*one.boxes[0].box).scaled(1.2), 0.9, 0, "solo") for one in drawn]
    detector = scenes.load_detector(
        lambda frame: [
            next(b for b, d in zip(boxes, drawn, strict=True) if (d.frame == frame).all())
        ]
    )
    table = DetectionTable.of("", enumerate(boxes)) if has_file else None
    requests = [Request(f"ev-{index}", "src-001", index, boxes[index]) for index in (2, 20, 27, 33)]
    records, pools = [SourceRecord.of(frames, "src-001")], [Pool("src-001", frames, table)]

    def followed(*heads):
        found = finish(head_steps(detector, heads, records, pools, requests)).by_event
        return {name: one.angle_deg for name, one in found.items()}

    head, tail = Head("turning", 9, 60, 64), Head("turning", 9, 60, 32)
    assert followed(head) == pytest.approx({"ev-2": 20, "ev-20": 200, "ev-27": 270}, abs=3)
    assert followed(tail)["ev-20"] == pytest.approx(20, abs=3)
    assert followed(head, tail) == {}
    with pytest.raises(ExplainError, match="lies in no detection"):
        followed(Head("turning", 9, 5, 5))
