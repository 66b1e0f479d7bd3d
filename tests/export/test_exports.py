import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
import tifffile

from napari_yoru_explain import open_frames, open_run, open_stack, read_detections
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.export.exports import Maps, export
from napari_yoru_explain.export.video import one_animal
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import RunSource
from tests.support.command import call, succeed, tables
from tests.support.runs import toy_run
from tests.support.toys import Toy, twins, two_squares, with_floor_mark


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
        row = replace(run.events[0].row, n_handed_over=None)
        events.append(Event(row, {"delta_map": planes[0], "lost_fraction": planes[1]}))
    return Maps(events, run.header, run.header.sources["src-001"], None)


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
    assert RunSource.find(copy, "src-001").frames.path == tmp_path / "images"


def test_a_copy_that_fills_the_disk_leaves_nothing(run, tmp_path, monkeypatch):
    def full(source, target, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", full)
    (tmp_path / "out").mkdir()
    error = call("export", run.folder, "--out", tmp_path / "out" / "copy").err
    assert error.endswith("copy cannot be written: No space left on device.\n")
    assert not any((tmp_path / "out").iterdir())


def test_a_video_never_goes_over_to_another_animal(run):
    def event(frame, x):
        box = {"x1": x, "y1": 0, "x2": x + 20, "y2": 20}
        return Event(replace(run.events[0].row, frame_index=frame, track_id=None, **box))

    own = [event(frame, 2 * frame) for frame in (0, 1, 3)]
    other = [event(frame, 60 - 6 * frame) for frame in range(10)]  # it ends where the first was
    assert list(one_animal([*own, *other], own[0]).values()) == own


@pytest.fixture
def handed_over(tmp_path):
    run = toy_run(tmp_path, twins(), [with_floor_mark()], region="full", previews=True)
    run.finish()
    return run.folder


def test_the_reported_delta_is_the_default_and_every_picture_says_which(handed_over, tmp_path):
    def export_as(name, *words):
        succeed("export", handed_over, "--out", tmp_path / name, *words)
        return tmp_path / name

    candidate = ("--map", "delta_map")
    assert "Reported Δ" in export_as("a.svg").read_text("utf-8")
    text = export_as("b.svg", *candidate).read_text("utf-8")
    assert ("Fixed candidate" in text, "1 hand-over" in text, "Reported" in text) == (1, 1, 0)
    on_floor = 0, 4, 52
    assert tifffile.imread(export_as("a.tif"))[on_floor] == pytest.approx(0.05)
    assert tifffile.imread(export_as("b.tif", *candidate))[on_floor] == pytest.approx(0.8)
    assert np.load(export_as("a.npz"))["delta_map"][on_floor] == pytest.approx(0.8)
    videos = export_as("a.mp4", "--limit", 0.8), export_as("b.mp4", *candidate)
    reported, own = (open_frames(path)[0][2:14, 50:62].astype(int) for path in videos)
    assert (reported[..., 2] - reported[..., 0]).mean() < 30 < (own[..., 2] - own[..., 0]).mean()
    red, y_and_x = own[..., 2], np.mgrid[2:14, 50:62].sum(0)
    on_hatch_line = y_and_x % 6 == 0
    assert red[on_hatch_line].max() < red[~on_hatch_line].min()


def test_a_video_can_be_slowed_down(handed_over, tmp_path):
    for name, speed in (("usual", 1), ("slow", 0.25)):
        succeed("export", handed_over, "--out", tmp_path / f"{name}.mp4", "--speed", speed)
        with av.open(tmp_path / f"{name}.mp4") as video:  # images play at 5 frames a second
            assert video.streams.video[0].average_rate == 5 * speed


def test_a_run_without_the_reported_delta_is_labelled_so(tmp_path):
    run = toy_run(tmp_path, twins(), [with_floor_mark()], skip_nms=True)
    run.finish()
    succeed("export", run.folder, "--out", tmp_path / "a.svg")
    text = (tmp_path / "a.svg").read_text("utf-8")
    assert ("Fixed candidate" in text, "hand-over" in text, "Reported" in text) == (1, 1, 0)
    words = ("export", run.folder, "--out", tmp_path / "b.svg", "--map", "reported_delta_map")
    assert "only delta_map" in call(*words).err
