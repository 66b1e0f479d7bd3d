"""The Scene tab: the test, its trials, silhouettes, and moving an animal by hand."""

import numpy as np
import pandas as pd
import pytest

from napari_yoru_explain.core.environment import keep_triton_from_crashing
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.viewer.state.model import Model
from tests.support import scenes
from tests.support.runs import image_folder


@pytest.fixture
def using(user, tmp_path, monkeypatch):
    """Opens drawn frames, on the second of them, with a detector that follows this rule."""

    keep_triton_from_crashing()  # as loading a model file would

    def open_with(rule):
        monkeypatch.setattr(Model, "load", lambda self: scenes.reader(rule))
        image_folder(tmp_path / "images", scenes.confounded(10))
        user.open(tmp_path / "images")
        user.state.choose_model(tmp_path / "toy.pt")
        user.go_to(1)
        panel = user.tab("Scene")
        panel.options.draft.set(animals=10, hosts=1)
        return panel

    return open_with


def test_the_trials_are_a_stack_that_can_be_explained(user, using):
    panel = using(scenes.by_lamp)
    user.press(panel.test)
    assert "Arena: depends, gap 1.00" in panel.verdicts.text()
    result = user.scene.transplanting.result
    user.press(panel.step)
    user.go_to(2)
    trial = result.strongest_first()[2]
    assert np.array_equal(user.drawn("frames")[..., ::-1], trial.picture())
    assert (trial.row.test, trial.row.outcome) == ("arena", "class_changed")
    assert f"After: {trial.row.reported_class} 0.90" in panel.trial.text()
    user.press(panel.explain)
    assert user.scene.finished.row.behavior_class == trial.row.reported_class
    assert user.scene.active.folder.is_relative_to(result.folder)


def test_a_corrected_silhouette_stays_with_its_frame_and_is_tested(user, using):
    panel = using(scenes.by_shape)
    user.set(v_flip=True)
    user.press(panel.silhouettes.find)
    layer = user.viewer.layers["silhouettes"]
    unflipped = scenes.confounded(2)[1][..., 0] == 40
    assert layer.data[unflipped].all()
    assert not layer.data[unflipped[::-1]].any()
    layer.brush_size = 5
    layer.paint((80, 20), 9)
    layer.paint(np.argwhere(layer.data == 1)[0], 1)
    areas = {(layer.data == number).sum() for number in (1, 2)}
    user.go_to(2)
    assert not layer.visible
    user.go_to(1)
    assert (layer.visible, layer.data[80, 20]) == (True, 9)
    user.press(panel.test)
    animals = pd.read_csv(user.scene.transplanting.result.folder / "scene_animals.csv")
    own = animals[animals.frame_index == 1].iloc[0]
    assert (own.n_neighbours, own.silhouette_px in areas) == (2, True)


@pytest.mark.parametrize("rule", [scenes.by_place, scenes.by_count])
def test_dragging_and_rubbing_out_change_only_the_class_that_reads_them(user, using, rule):
    moving = using(rule).moving
    assert "Click a detection" in user.press(moving.switch, failing=True)
    assert not moving.switch.isChecked()
    own, other = user.scene.boxes(1)
    user.click(own.box.centre)
    user.press(moving.switch)
    assert "Cut out and put back: pair 0.90" in moving.text.text()
    user.drag(own.box.centre, other.box.centre)
    assert "Cut out and put back" in moving.text.text()  # it is never laid on another
    low = np.add(own.box.centre, (0, 50))
    user.drag(own.box.centre, low)
    assert f"Now: {'solo' if rule is scenes.by_place else 'pair'} 0.90" in moving.text.text()
    assert (user.viewer.layers["moved"].data[round(low[1]), round(low[0])] == 40).all()
    user.drag(low, own.box.centre)
    user.drag(other.box.centre, np.add(other.box.centre, (6, 0)))
    assert f"Now: {'pair' if rule is scenes.by_place else 'solo'} 0.90" in moving.text.text()
    user.go_to(2)
    assert (moving.text.text(), "moved" in user.viewer.layers) == ("", False)


def test_the_baseline_arena_in_the_dock(user, using, tmp_path):
    using(scenes.by_shape)
    cv2.imwrite(str(tmp_path / "empty.png"), np.full((*scenes.SHAPE, 3), 150, np.uint8))
    user.set(baseline="arena", arena_picture=tmp_path / "empty.png", patch_size="4", stride="4")
    user.explain(user.scene.boxes(1)[0])
    panel = user.widget.panel("Explain")
    assert "on the animal" in panel.summary.text()
    assert "picture that was given. It does not match this frame" in panel.note.text()


def test_counter_examples_are_offered_where_there_is_a_dependence(user, using, tmp_path):
    panel = using(scenes.by_lamp)
    assert not panel.export.isVisible()
    user.press(panel.test)
    panel.export.click()
    user.answer(tmp_path)
    table = pd.read_csv(tmp_path / "counter-examples-1" / "counter_examples.csv")
    assert (set(table.test), set(table.labelled_by)) == ({"arena"}, {"model"})
