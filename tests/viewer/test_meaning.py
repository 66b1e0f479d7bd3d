"""What the dock shows is what was measured, and napari is left as it was."""

import gc
import shutil
import weakref

import numpy as np
import pytest
from qtpy.QtCore import QThreadPool

from napari_yoru_explain import open_frames, open_run
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.viewer.widgets.dock import ExplainWidget
from tests.support.runs import stop_at, toy_run
from tests.support.toys import LEFT, Toy, twins, two_squares, with_floor_mark
from tests.support.viewer import PLUGIN, User, pause, wait_for


@pytest.fixture
def with_toy(user, tmp_path, monkeypatch):
    """Opens a picture with a toy as its model."""

    def start(toy, picture, **settings):
        monkeypatch.setattr("napari_yoru_explain.detectors.loading.load_detector", lambda *_: toy)
        (tmp_path / "images").mkdir()
        cv2.imwrite(str(tmp_path / "images" / "0.png"), picture)
        user.open(tmp_path / "images")
        user.widget.inputs.use_model(tmp_path / "toy.pt")
        user.set(patch_size="16", stride="16", region="full", **settings)
        user.wait()
        user.explain(user.scene.boxes(0)[0])
        return user.widget.panel("Explain")

    return start


def test_one_switch_shows_the_candidates_delta_with_its_hand_overs(user, with_toy):
    panel = with_toy(twins(), with_floor_mark(), color="#000000")
    (layer,), on_floor = user.layers(), (4, 52)
    assert (user.drawn()[on_floor], layer.name[:10]) == (pytest.approx(0.05), "Reported Δ")
    assert "0.2, to 0.6" in panel.summary.text()
    panel.candidate.click()
    assert (user.drawn()[on_floor], layer.name[:15]) == (pytest.approx(0.8), "Fixed candidate")
    assert "0.8, to 0" in panel.summary.text()
    assert "Hatched: 1 hand-over" in user.hover((5, 5))
    rows, columns = np.isfinite(user.drawn("handed_over")).nonzero()
    assert (rows.max(), columns.min(), columns.max()) == (15, 48, 63)
    panel.candidate.click()
    assert not user.layers("handed_over")[0].visible


def test_one_click_leads_to_a_fill_that_removes_the_detection(user, with_toy):
    panel = with_toy(
        Toy(lambda frame: [[frame[16:48, 16:48, 2].mean() / 300, 0]], [LEFT]), two_squares()
    )
    assert "The fill (pink) does not remove" in panel.note.text()
    assert "does not remove" in user.hover((5, 5))
    assert panel.other_fill.text() == "Explain again with black"
    user.press(panel.other_fill)
    assert (user.scene.shown.row.baseline_removes, panel.common.color.value) == (True, "#000000")
    assert not panel.other_fill.isVisibleTo(panel)


def test_a_run_keeps_its_settings_whatever_model_was_loaded(watching, tmp_path):
    toy = Toy()
    toy.score_types = ("confidence", "obj_x_cls")
    toy_run(tmp_path, toy, score_type="obj_x_cls").finish()
    watching.open(tmp_path / "runs" / "run")
    assert watching.state.settings.options().score_type == "obj_x_cls"
    assert watching.widget.panel("Explain").rare.score_type.value == "obj_x_cls"


def test_a_queued_job_has_the_flip_of_its_click(watching, video):
    first, second = watching.scene.boxes(100)
    for detection in (first, second):
        watching.scene.select(detection)
        watching.widget.panel("Explain").explain.click()
    watching.set(h_flip=True)
    watching.actions.catch_up()
    watching.wait()
    (folder,) = (video.parent / "runs").iterdir()
    run = open_run(folder)
    assert [event.ok for event in run.events] == [True, True]
    assert not run.header.sources["src-001"].h_flip
    assert watching.scene.shown is None


def test_cancel_explain_and_resume_store_a_detection_once(watching):
    panel = watching.widget.panel("Explain")
    watching.set(region="context", engine="exact")
    watching.scene.select(watching.scene.boxes(100)[0])
    panel.explain.click()
    wait_for(lambda: watching.scene.shown)
    watching.press(watching.widget.status.cancel)
    watching.explain()
    assert not panel.resume.isVisibleTo(panel)
    assert [event.ok for event in open_run(watching.scene.active.folder).events] == [True]


def test_a_run_that_was_renamed_is_left_whole(watching, video):
    first, second = watching.scene.boxes(100)
    watching.explain(first)
    kept = watching.scene.active.folder.rename(video.parent / "kept")
    watching.explain(second)
    assert "a new one was started" in watching.message
    for folder, detection in ((kept, first), (watching.scene.active.folder, second)):
        assert [event.detection.box for event in open_run(folder).finished()] == [detection.box]


def test_a_stopped_run_on_images_is_shown_and_resumed_on_the_right_ones(user, with_toy, tmp_path):
    with_toy(Toy(), two_squares())
    run = toy_run(tmp_path / "lab", pictures=[two_squares(), two_squares() // 2])
    stop_at(run, "ev-0002")
    shutil.copy(tmp_path / "images" / "0.png", tmp_path / "lab" / "images" / "0a.png")
    user.open(run.folder)
    user.press(user.widget.panel("Explain").resume)
    assert [event.frame_index for event in user.scene.active.events] == [0, 0, 2, 2]
    user.go_to(2)
    assert np.nanmax(user.drawn()) == pytest.approx(user.scene.shown.row.delta_score)


@pytest.mark.parametrize("how", ["duplicated with new data", "edited in place"])
def test_other_pixels_are_explained_as_what_they_are(
    watching, video, sample_detector, tmp_path, how
):
    user, (before, after) = watching, (open_frames(video)[index] for index in (100, 0))
    user.state.chosen_runs_folder = tmp_path / "runs"
    if how == "edited in place":
        layer = user.viewer.add_image(before[..., ::-1].copy())
    else:
        data, arguments, _ = user.layers("frames")[0].as_layer_data_tuple()
        layer = user.viewer.add_image(data, **arguments)
        layer.data = np.stack([before[..., ::-1]] * 120)
    user.actions.canvas.use_layer(layer)
    user.wait()
    if how == "edited in place":
        layer.data[:] = after[..., ::-1]
    else:
        layer.data = np.stack([after[..., ::-1]] * 120)
    assert "Click a detection" in user.explain(failing=True)
    user.explain(user.scene.boxes(user.scene.index)[0])
    assert user.scene.shown.row.original_score == sample_detector.detect(after)[0].confidence


def test_a_second_dock_does_not_show_the_first_ones_boxes(watching):
    watching.set(conf="0.99")
    watching.actions.catch_up()
    watching.wait()
    second = User(watching.viewer, ExplainWidget(watching.viewer))
    assert (second.widget.inputs.detector_form.conf.value, second.scene.boxes(100)) == ("0.99", [])
    second.widget.link.closing.close()
    watching.viewer.window.remove_dock_widget(watching.widget)
    third = User(watching.viewer)
    third.wait()
    assert (third.state.model.options.conf, len(third.scene.boxes(100))) == (0.25, 2)


def test_napari_is_left_as_it_was(viewer, video):
    pool, pressed = QThreadPool.globalInstance(), []
    viewer.bind_key("K", lambda viewer: pressed.append("K"))
    before = dict(viewer.keymap), pool.maxThreadCount()
    user = User(viewer)
    user.open(video)
    user.key("k")
    assert (pressed, len(viewer.keymap)) == (["K"], len(before[0]) + 5)
    viewer.window.remove_dock_widget(user.widget)
    assert (dict(viewer.keymap), pool.maxThreadCount()) == before
    viewer.bind_key("K", None, overwrite=True)


def test_a_model_and_a_source_are_let_go(watching, video):
    watching.explain(watching.scene.boxes(100)[0])
    detector, scene = weakref.ref(watching.state.detector), weakref.ref(watching.scene)
    watching.widget.inputs.use_model(video.with_name("flies.pt"))
    watching.wait()
    watching.viewer.layers.clear()
    watching.viewer.open(video, plugin=PLUGIN)
    watching.wait()
    pause(0.3)
    gc.collect()
    assert (detector(), scene()) == (None, None)
