"""From opening data to a saved run, in the real widget."""

import gc
import json
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from napari_yoru_explain import DetectorOptions, Settings, occlusion, open_frames, open_run
from napari_yoru_explain.core.settings import SourceOptions
from napari_yoru_explain.engines.plain import PlainEngine
from napari_yoru_explain.viewer.actions.workers import Job
from tests.support.projects import make_project
from tests.support.shared import DATA, needs_shared
from tests.support.viewer import PLUGIN, User, wait_for


def only_run(folder):
    (run,) = (folder / "runs").iterdir()
    return open_run(run)


def test_from_a_project_to_a_saved_run_and_back(viewer, tmp_path, sample_detector):
    project = make_project(tmp_path / "project")
    viewer.open(project, plugin=PLUGIN)  # the data first, the widget second
    user = User(viewer)
    user.set(stride="32")
    user.go_to(2)
    frame = open_frames(project)[2]
    pair, single = sorted(sample_detector.detect(frame), key=lambda one: one.class_id)
    (boxes,) = user.layers("detections")
    assert sorted(boxes.features["text"]) == [pair.label, single.label]
    assert len(user.layers("labels")[0].data) == 2

    user.explain(pair)
    wanted = occlusion(sample_detector, frame, pair, {"stride": 32})
    np.testing.assert_allclose(user.drawn(), wanted.reported_delta_map, atol=1e-5)
    (lost,) = user.layers("lost_fraction")
    assert not lost.visible
    np.testing.assert_array_equal(lost.data[2], wanted.lost_fraction)
    (delta,) = user.layers()
    assert delta.data.shape == (3, *frame.shape[:2])
    assert delta.contrast_limits[0] == -delta.contrast_limits[1] < 0
    assert delta.colorbar.visible
    assert "#FF69B4" in delta.name
    assert f"{pair.confidence:.4g}" in user.widget.panel("Explain").summary.text()
    first = user.drawn().copy()

    user.set(stride="32")
    user.explain(single)
    run = only_run(project)  # one run, not one for each click
    assert [event.row["original_score"] for event in run.events] == [
        pair.confidence,
        single.confidence,
    ]
    names = [layer.name for layer in viewer.layers]
    assert len(names) == 5
    viewer.layers.clear()
    user.open(run.folder)
    assert sorted(layer.name for layer in viewer.layers) == sorted(names)
    user.click(pair.box.centre)
    np.testing.assert_array_equal(user.drawn(), first)


@needs_shared
def test_the_real_flies_give_yorus_numbers(user, fly_project):
    cases = json.loads((DATA / "expected" / "cases.json").read_text())
    name, case = next(
        (k, v) for k, v in cases.items() if "yolov5s" in v["model"] and not v["options"]
    )
    user.open(fly_project / "config.yaml")
    assert (user.widget.inputs.model.count(), user.widget.inputs.source.count()) == (2, 2)
    user.widget.inputs.use_model(fly_project / "exp_yolov5s" / "weights" / "best.pt")
    user.state.settings.fill(Settings(skip_nms=True))
    index = [file.name for file in user.scene.frames.files].index(case["frame"].rpartition("/")[2])
    user.go_to(index)
    user.explain(user.scene.boxes(index)[case["detection"]])
    wanted = pd.read_csv(DATA / "expected" / f"{name}.csv").query("kind == 'patch'").fixed_score
    scores = only_run(fly_project).events[0].array("patch_score")
    np.testing.assert_allclose(scores, wanted, atol=1e-4, rtol=0)


def test_every_setting_has_a_field_with_a_tooltip(user):
    panel, inputs = user.widget.panel("Explain"), user.widget.inputs
    fields = [*panel.common, *panel.rare, *inputs.detector_form, *inputs.source_form]
    models = (Settings, DetectorOptions, SourceOptions)
    assert {field.name for field in fields} == {n for model in models for n in model.model_fields}
    assert all(len(field.tooltip) > 20 for field in fields)


def test_the_map_fills_in_and_a_cancelled_run_is_resumed(watching, video):
    user, panel = watching, watching.widget.panel("Explain")
    user.set(region="context", engine="exact")
    user.click(user.scene.boxes(100)[0].box.centre)
    seen, real = threading.Event(), PlainEngine.run

    def held(*arguments, **options):
        for finished in real(*arguments, **options):
            yield finished
            seen.wait(60)

    with mock.patch.object(PlainEngine, "run", held):
        panel.explain.click()
        wait_for(lambda: user.scene.shown)
        rows, columns = np.isfinite(user.drawn()).nonzero()
        assert len(rows) == 48 * 48
        assert (
            np.abs(np.subtract((columns.mean(), rows.mean()), user.scene.selected.box.centre)).max()
            < 25
        )
        user.widget.status.cancel.click()
        seen.set()
        user.wait()
    assert "Cancelled" in user.message
    assert np.isnan(user.drawn()).all()
    assert only_run(video.parent).header.manifest.status == "cancelled"
    assert panel.resume.isVisibleTo(panel)
    user.press(panel.resume)
    assert [event.row["status"] for event in only_run(video.parent).events] == ["ok"]
    assert np.isfinite(user.drawn()).any()
    assert not panel.resume.isVisibleTo(panel)


def test_a_failure_leaves_a_message_and_a_usable_widget(watching, tmp_path):
    user = watching
    assert "Click a detection" in user.explain(failing=True)
    user.set(stride="99")
    assert "larger than the patch" in user.explain(user.scene.boxes(100)[0], failing=True)
    user.set(stride="48")
    detector = user.state.detector
    with mock.patch.object(detector, "forward", side_effect=RuntimeError("CUDA out of memory")):
        user.set(identity_check=False)
        assert "ran out of memory" in user.explain(failing=True)
    assert "ran out of memory" in user.message
    user.explain()
    assert [event.ok for event in user.scene.active.events] == [True]
    assert user.scene.shown.ok
    (tmp_path / "bad.pt").write_bytes(b"no model")
    user.widget.inputs.use_model(tmp_path / "bad.pt")
    assert "bad.pt cannot be loaded" in user.wait(failing=True)


def test_the_widget_offers_what_the_model_has(watching, model_file):
    rare = watching.widget.panel("Explain").rare
    assert rare.score_type.choices == ("confidence", "cls_prob", "cls_logit")
    watching.widget.inputs.use_model(model_file("rtdetr"))
    watching.wait()
    assert "fixed_candidate" not in rare.identity_mode.choices


def test_a_gradient_map_has_a_layer_of_its_own(watching):
    watching.explain(watching.scene.boxes(100)[0])
    watching.set(method="odam")
    watching.explain()
    delta, cam = watching.layers()
    assert cam.contrast_limits == [0, pytest.approx(watching.drawn().max())]
    assert not delta.visible
    delta.visible = True
    assert not cam.visible


@pytest.mark.parametrize("upset", ["remove the map", "remove all", "switch the model"])
def test_changes_in_mid_run_are_safe(watching, video, upset):
    user = watching
    user.set(region="context")
    user.click(user.scene.boxes(100)[0].box.centre)
    user.widget.panel("Explain").explain.click()
    wait_for(lambda: user.layers())
    if upset == "switch the model":
        user.set(conf="0.99")
        user.widget.inputs.use_model(video.with_name("flies.pt"))
    else:
        for layer in list(user.viewer.layers) if upset == "remove all" else user.layers():
            user.viewer.layers.remove(layer)
    user.wait()
    run = only_run(video.parent)
    assert (run.events[0].ok, run.header.model.options.conf) == (True, 0.25)


def test_a_result_that_cannot_be_saved_is_kept(watching, video, tmp_path):
    (video.parent / "runs").write_text("in the way, even for an administrator")
    assert "choose where to save" in watching.explain(watching.scene.boxes(100)[0], failing=True)
    shown = watching.drawn().copy()
    assert np.isfinite(shown).any()
    watching.answer(tmp_path / "runs")
    np.testing.assert_array_equal(only_run(tmp_path).events[0].map(), shown)
    watching.explain(watching.scene.boxes(100)[1])
    assert [event.ok for event in only_run(tmp_path).events] == [True, True]


NEW_PROCESS = """
import sys, napari
from pathlib import Path
from qtpy.QtCore import QTimer
viewer = napari.Viewer()
viewer.window.add_plugin_dock_widget("napari-yoru-explain")
assert "torch" not in sys.modules
from napari_yoru_explain.viewer.demo import start_demo
widget = start_demo(viewer, Path(sys.argv[1]))
actions = widget.link.actions
actions.workers.failed.connect(lambda text: sys.exit(text))
is_filling_in = lambda: actions.state.scene and actions.state.scene.shown
timer = QTimer(interval=20, timeout=lambda: is_filling_in() and viewer.close())
timer.start()
napari.run()
"""


def test_the_demo_in_a_new_process_that_is_closed_in_mid_run(application, tmp_path):
    """There Qt and its graphics driver are loaded before torch, as they are for users."""
    done = subprocess.run(
        [sys.executable, "-c", NEW_PROCESS, tmp_path / "runs"], capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    run = only_run(tmp_path)
    assert run.header.manifest.status == "cancelled"
    assert run.events[0].detection.class_name == "pair"


def test_a_job_that_fails_leaves_the_interpreter_as_it_was(user):
    def work():
        during.append(gc.get_freeze_count() > 0)
        yield "a result"
        raise RuntimeError("broken")

    during = []
    user.workers.queue(Job("Failing", work()))
    assert "broken" in user.wait(failing=True)
    assert (during, gc.get_freeze_count()) == ([True], 0)


def test_a_colour_bar_that_was_switched_off_stays_off(watching):
    first, second = watching.scene.boxes(100)
    watching.explain(first)
    (layer,) = watching.layers()
    layer.colorbar.visible = False
    watching.explain(second)
    assert (layer.visible, layer.colorbar.visible) == (True, False)
