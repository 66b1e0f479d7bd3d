"""The Compare and Check tabs."""

import numpy as np
import pandas as pd
import pytest

from napari_yoru_explain.viewer.widgets.figure import DOCK_NAME
from tests.support.projects import make_project


def figure(user):
    return user.viewer.window.dock_widgets[DOCK_NAME].figure


@pytest.fixture
def explained(watching):
    watching.explain(watching.scene.boxes(100)[0])
    return watching


def test_the_probe_follows_the_mouse(explained):
    user, probe = explained, explained.tab("Compare").probe
    event = user.scene.shown
    rects, scores = event.array("patch_xyxy"), event.array("patch_reported_score")
    probe.switch.click()
    # The mouse moves in whole screen pixels, which must be finer than half a pixel of the frame.
    camera = user.viewer.scene.camera
    camera.center, camera.zoom = user.scene.selected.box.centre[::-1], 3
    user.drag(rects[0, :2] + 0.5, rects[0, 2:] - 9, rects[0, 2:] - 0.5)
    assert f"Status: ok\nReported score: {scores[0]:.4g}" in probe.text.text()
    user.drag(rects[0, :2] + 9, rects[-1, :2] + 9)  # from inside, it is moved
    assert f"score: {scores[-1]:.4g}" in probe.text.text()
    probe.switch.click()
    assert "probe" not in user.viewer.layers


def test_baselines_side_by_side(explained):
    explained.press(explained.tab("Compare").by_baseline)
    first, *others = figure(explained).axes
    scales = [axes.child_axes[0].get_xlabel() for axes in (first, *others)]
    assert [text.partition(", ")[2] for text in scales] == [
        "constant #FF69B4",
        "constant #000000",
        "blur σ 8",
    ]
    limits = [axes.child_axes[0].get_xlim()[1] for axes in (first, *others)]
    assert limits == [max(maps.events[0].limit() for maps in explained.scene.maps)] * 3
    assert np.ptp(first.get_xlim()) < 200
    first.set_xlim(3, 40)
    assert all(axes.get_xlim() == (3, 40) for axes in others)


def test_two_models_side_by_side(explained, model_file):
    compare = explained.tab("Compare")
    compare.second.use(model_file("yolov8"))
    explained.press(compare.by_model)
    assert [axes.get_title().partition(":")[0] for axes in figure(explained).axes] == [
        "flies.pt",
        "yolov8.pt",
    ]
    scene, panel = explained.scene, explained.widget.panel("Explain")
    assert scene.shown.row.reference_score == scene.selected.confidence
    explained.layers()[1].visible = True
    scene.select(None)  # a model with random weights has no box on the animal
    assert scene.boxes(100) == scene.table.on_frame(100)
    assert "yolov8.pt, which is not the chosen one" in panel.summary.text()
    assert not any("(map)" in text for text in explained.layers("detections")[0].text.values)


def test_settings_are_saved_and_loaded(explained, tmp_path):
    user, compare = explained, explained.tab("Compare")
    used = user.scene.active.header.settings
    user.set(baseline="blur", sigma="2.25", patch_size="50,60")
    changed = user.state.settings.options()
    compare.save_to(tmp_path / "mine.json")
    compare.load_from(user.scene.active.folder / "config.json")
    assert user.state.settings.options() == used
    compare.load_from(tmp_path / "mine.json")
    assert user.state.settings.options() == changed


def test_check_regions_and_average(explained):
    user, check = explained, explained.tab("Check")
    folder, (x, y) = user.scene.active.folder, map(int, user.scene.selected.box.centre)
    check.check_options.steps.value = check.check_options.orders.value = 3
    check.region_options.places.value = 3
    user.press(check.check)
    assert pd.read_csv(folder / "validity.csv").verdict[0] in check.verdict.text()
    np.testing.assert_array_equal(user.drawn(), user.scene.shown.map())
    check.consensus.click()
    assert {1} <= set(np.unique(np.nan_to_num(user.drawn()))) <= {-1, 0, 1}
    check.consensus.click()
    user.go_to(101)
    assert not check.verdict.text()
    user.go_to(100)
    assert check.verdict.text()

    labels = np.zeros(user.scene.frames.shape, np.uint8)
    labels[y - 20 : y + 20, x - 20 : x + 20], labels[:5, :8] = 1, 2
    user.viewer.add_labels(labels)
    check.names.setText("body, =corner")
    user.press(check.measure)
    user.viewer.add_shapes([[(y - 20.5, x - 20.5), (y + 19.5, x + 19.5)]], shape_type="rectangle")
    user.press(check.measure)
    painted, corner, drawn = pd.read_csv(folder / "regions.csv").itertuples()
    assert (painted.area, corner.area, corner.region) == (1600, 40, "'=corner")
    assert drawn.delta == painted.delta > 0.05 > abs(corner.delta)

    user.press(check.average)
    assert "nothing outside the box was hidden" in check.outside.text()
    assert (folder / "across" / "across-1.png").exists()


def click_first(user, listed):
    listed.setCurrentRow(0)
    listed.itemClicked.emit(listed.item(0))
    user.wait()


def test_a_second_models_mistake_is_one_click_from_that_models_map(user, tmp_path, model_file):
    user.open(make_project(tmp_path / "project"))
    improve = user.tab("Improve")
    improve.second.use(model_file("yolov8"))
    user.press(improve.review)
    assert improve.which.itemText(0) == "Fixed (0)"
    improve.which.setCurrentIndex(1)
    click_first(user, improve.list)
    assert (user.scene.active.header.model_name, user.scene.shown.ok) == ("yolov8.pt", True)


def test_frames_to_label_are_chosen_on_the_find_tab(user, tmp_path):
    user.open(make_project(tmp_path / "project"))
    chooser = user.tab("Find").label_next
    chooser.count.setValue(2)
    chooser.choose.click()
    user.answer(tmp_path)
    assert len(list((tmp_path / "label-next-1").glob("*.png"))) == chooser.list.count() == 2
    assert "model-labelled" in user.message


def test_a_miss_is_one_click_from_its_map(user, tmp_path):
    project = make_project(tmp_path / "project")
    with (project / "all_label_images" / "fly_1.txt").open("a") as labels:
        labels.write("1 0.6 0.9 0.12 0.12\n")
    user.open(project)
    improve, missed = user.tab("Improve"), user.widget.panel("Check").missed
    user.press(improve.review)
    assert improve.list.item(0).text().startswith("fly_1.png, missed: solo. The best solo")
    assert not user.layers()  # there is no map yet, and so no colour bar
    assert "solo: precision 100%, recall 8" in improve.scores.text()
    click_first(user, improve.list)
    assert (user.scene.index, user.scene.shown.row["candidate_fate"]) == (1, "below_threshold")
    assert np.isfinite(user.drawn()).any()
    assert (user.scene.active.folder / "mistakes" / "mistakes-1.csv").exists()

    fly = user.scene.boxes(1)[0]
    missed.wanted.setCurrentText("pair")
    missed.draw.click()
    user.drag(fly.box[:2], fly.box.centre, fly.box[2:])
    assert user.scene.shown.row["behavior_class"] == "pair"
    assert "below the threshold" in user.widget.panel("Explain").note.text()
