"""The reader, the writers, and layers that came from elsewhere."""

import shutil

import numpy as np
import pytest

from napari_yoru_explain import (
    ExplainError,
    load_detector,
    open_frames,
    open_run,
    open_stack,
    read_detections,
)
from napari_yoru_explain.viewer.io.reader import get_reader
from tests.support.command import tables
from tests.support.families import flies
from tests.support.viewer import PLUGIN, wait_for


def save(user, path):
    assert user.viewer.layers.save(str(path), plugin=PLUGIN, selected=False)
    return path


def test_foreign_files_are_left_to_other_readers(tmp_path):
    files = {
        "results.csv": "epoch,train/box_loss\n1,0.5\n",
        "config.yaml": "a: 1",
        "x.tif": "",
        "x.npz": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        assert get_reader(str(tmp_path / name)) is None
    (tmp_path / "x.tif").unlink()
    assert get_reader(str(tmp_path)) is None


def test_the_sample_opens_from_the_menu(user):
    user.viewer.open_sample(PLUGIN, "flies")
    user.wait()
    assert {one.class_name for one in user.scene.boxes(user.viewer.dims.current_step[0])} == {
        "pair",
        "solo",
    }


def test_the_file_menus_writers(watching, tmp_path):
    user, find = watching, watching.tab("Find")
    find.frames.setText("98-101")
    user.press(find.detect)
    user.explain(user.scene.boxes(100)[0])
    shown, folder = user.drawn().copy(), user.scene.active.folder
    with pytest.raises(ExplainError, match="looked at 5 of 120 frames"):
        save(user, tmp_path / "found.csv")
    assert "baseline constant #FF69B4" in save(user, tmp_path / "figure.svg").read_text("utf-8")
    assert len(open_frames(save(user, tmp_path / "overlay.mp4"))) == 1
    assert tables(save(user, tmp_path / "copy")) == tables(folder)
    with pytest.raises(ExplainError, match="already exists"):
        save(user, tmp_path / "figure.svg")

    user.tab("Explain").export.click()
    user.answer(tmp_path / "range.mp4")
    assert len(open_frames(tmp_path / "range.mp4")) == 4
    find.frames.setText("0-3")  # it must not cut what follows
    for name in ("all.tif", "found.csv"):
        user.tab("Explain").export.click()
        user.answer(tmp_path / name)
    assert [event.frame_index for event in open_stack(tmp_path / "all.tif").events] == [100]
    assert set(read_detections(tmp_path / "found.csv").frames) == set(range(120))
    for stack in [save(user, tmp_path / name) for name in ("maps.tif", "maps.npz")]:
        user.viewer.layers.clear()
        user.open(stack)
        assert user.viewer.dims.current_step[0] == 100
        np.testing.assert_array_equal(user.drawn(), shown)


def test_a_moved_video_is_asked_for_and_checked(watching, video, tmp_path):
    user = watching
    user.explain(user.scene.boxes(100)[0])
    folder = user.scene.active.folder
    user.viewer.layers.clear()
    moved = shutil.copy(video, tmp_path / "elsewhere.mp4")
    video.write_bytes(video.read_bytes() + b"changed")
    with pytest.warns(UserWarning, match="has changed"):
        user.open(folder)
    assert "has changed" in user.message
    assert not user.layers("frames")
    user.widget.inputs.locate.click()
    assert "has changed" in user.answer(video, failing=True)
    user.widget.inputs.locate.click()
    user.answer(moved)
    assert user.layers("frames")[0].name == "elsewhere.mp4"
    assert np.isfinite(user.drawn()).any()


@pytest.mark.parametrize("kind", ["rgba", "grey", "uint16"])
def test_any_image_layer_can_be_the_source(user, model_file, tmp_path, kind):
    frame = flies()
    grey = frame[..., 1]
    data, seen = {
        "rgba": (np.dstack([frame[..., ::-1], grey]), frame),
        "grey": (np.stack([grey, grey]), grey),
        "uint16": (grey.astype(np.uint16) * 257, grey),
    }[kind]
    layer = user.viewer.add_image(data, scale=(2, 2), translate=(10, 0))
    user.state.chosen_runs_folder = tmp_path / "runs"
    user.widget.inputs.use_model(model_file("yolov8"))
    if kind == "uint16":
        layer.contrast_limits = 0, 65535
        wait_for(lambda: "0 to 65535" in user.scene.frames.conversion)
    user.wait()
    wanted = load_detector(model_file("yolov8")).detect(seen)[0]
    assert user.scene.boxes(0)[0].box == wanted.box
    user.scene.select(user.scene.boxes(0)[0])
    user.explain()
    assert tuple(user.layers()[0].scale[-2:]) == (2, 2)
    run = open_run(user.scene.active.folder)
    assert run.events[0].row["original_score"] == wanted.confidence
    assert ("0 to 65535" in str(run.header.sources["src-001"].conversion)) == (kind == "uint16")
