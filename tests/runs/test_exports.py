from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_yoru_explain import open_frames, open_run, open_stack, read_detections
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.exports import Maps, export
from tests.support.command import call, succeed, tables
from tests.support.runs import toy_run
from tests.support.toys import Toy, two_squares


@pytest.fixture
def run(tmp_path):
    toy = Toy()
    toy.info = replace(toy.info, class_names={0: "$a$ <b> {x}"})
    pictures = [two_squares(), two_squares() * 0, two_squares() // 2]
    toy_run(tmp_path, toy, pictures, tracked=True).finish()
    return open_run(tmp_path / "runs" / "run")


@pytest.mark.parametrize("name", ["maps.tif", "maps.npz"])
def test_a_stack_holds_the_explained_frames_with_their_nan(run, tmp_path, name):
    succeed("export", run.folder, "--out", tmp_path / name, "--track", 0)
    wanted = np.array([e.map("delta_map") for e in run.events if e.row["track_id"] == 0])
    path = tmp_path / name
    stack = tifffile.imread(path) if name.endswith("tif") else np.load(path)["delta_map"]
    assert (stack.dtype, np.isnan(stack).any()) == (np.float32, True)
    np.testing.assert_array_equal(stack, wanted)
    events = open_stack(path).events
    assert [event.frame_index for event in events] == [0, 2]
    np.testing.assert_array_equal([event.map("delta_map") for event in events], wanted)
    np.testing.assert_array_equal(events[1].map("lost_fraction"), wanted[1] * 0)
    assert "already exists" in call("export", run.folder, "--out", path).err


def noisy_maps(run):
    """Of several sizes, none of them a whole number of strips."""
    rng, events = np.random.default_rng(0), []
    for height in (70, 33, 70, 5):
        planes = rng.normal(size=(2, height, 41)).astype(np.float32)
        planes[:, :3] = np.nan
        events.append(
            Event(run.events[0].row, {"delta_map": planes[0], "lost_fraction": planes[1]})
        )
    return Maps(events, run.header, Flip(), None)


@pytest.mark.parametrize("name", ["maps.tif", "maps.npz"])
def test_a_stacks_planes_read_back_in_any_order(run, tmp_path, name):
    maps = noisy_maps(run)
    events = open_stack(finish(export(maps, tmp_path / name))).events
    for place in (2, 3, 0, 0, 1):
        for kind in ("lost_fraction", "delta_map"):
            wanted, plane = maps.events[place].map(kind), events[place].map(kind)
            np.testing.assert_array_equal(plane[: len(wanted)], wanted)
            assert (len(plane), np.isnan(plane[len(wanted) :]).all()) == (70, True)


@pytest.mark.parametrize("name", ["maps.tif", "maps.npz"])
def test_a_stack_can_be_cancelled_between_any_two_planes(run, tmp_path, name):
    work = export(noisy_maps(run), tmp_path / "out" / name)
    assert next(now.fraction for now in work if now.fraction) == 1 / 8
    work.close()
    assert not any((tmp_path / "out").iterdir())


def test_detections_as_yorus_table(run, tmp_path):
    succeed("export", run.folder, "--out", tmp_path / "found.csv")
    table = read_detections(tmp_path / "found.csv", open_frames(tmp_path / "images"))
    wanted = [(e.frame_index, replace(e.detection, candidate=None)) for e in run.events]
    assert [table[index] for index in range(len(table))] == wanted


def test_a_figure_names_how_it_was_made_and_keeps_text_as_text(run, tmp_path):
    for name, start in (("a.png", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")):
        succeed("export", run.folder, "--out", tmp_path / name, "--event", "ev-0002")
        assert (tmp_path / name).read_bytes().startswith(start)
    text = (tmp_path / "a.svg").read_text("utf-8")
    words = [
        "$a$ &lt;b&gt; {x}",
        "A toy",
        "confidence",
        "#000000",
        "patch 16",
        "stride 16",
        "fixed_",
    ]
    assert [word for word in words if word not in text] == []
    assert "--event ev-0001" in call("export", run.folder, "--out", tmp_path / "b.png").err


def test_a_video_shows_one_animals_map(run, tmp_path):
    succeed("export", run.folder, "--out", tmp_path / "a.mp4")
    first, empty, _ = (frame.astype(int) for frame in open_frames(tmp_path / "a.mp4"))
    assert first[32, 96, 2] - first[32, 96, 0] > 100  # red
    assert np.ptp(first[32, 32]) < 10
    assert empty[:60].max() < 10


def test_a_copy_of_the_run(run, tmp_path):
    succeed("export", run.folder, "--out", tmp_path / "a" / "b" / "copy")
    copy = open_run(tmp_path / "a" / "b" / "copy")
    assert tables(copy.folder) == tables(run.folder)
    assert copy.frames("src-0001").path == tmp_path / "images"
