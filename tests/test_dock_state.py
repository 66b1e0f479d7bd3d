"""The dock's state, with no viewer."""

import subprocess
import sys
from pathlib import Path

import pytest

from napari_yoru_explain import DetectorOptions, ExplainError, Settings
from napari_yoru_explain.sources.opening import Source
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.viewer.state.dock_state import DockState
from napari_yoru_explain.viewer.state.scene import Scene
from tests.support.runs import image_folder
from tests.support.toys import Toy, two_squares

FIRST, SECOND = Path("first.pt"), Path("second.pt")


@pytest.fixture
def state(tmp_path):
    """With a scene on which the chosen model has found two animals."""
    state = DockState()
    state.use_scene(Scene(Source(image_folder(tmp_path, [two_squares()]), models=[FIRST, SECOND])))
    found = DetectionTable.of("", ((0, one) for one in Toy().detect(two_squares())))
    state.scene.add_found([0], found)
    return state


def test_it_needs_neither_qt_nor_torch():
    code = "import sys, napari_yoru_explain.viewer.state.dock_state; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"qtpy", "napari", "torch"} & set(loaded)


def test_a_snapshot_is_not_changed_by_what_follows(state):
    state.settings.set(baseline="blur")
    asked = state.snapshot()
    state.settings.set(baseline="noise")
    state.source_options.set(h_flip=True)
    state.detector_options.set(conf="0.5")
    state.apply_options()
    assert (asked.settings.baseline, asked.frames.flip, asked.model.options.conf) == (
        "blur",
        (0, 0),
        0.25,
    )
    now = state.snapshot()
    assert (now.settings.baseline, now.frames.flip, now.model.options.conf) == (
        "noise",
        (0, 1),
        0.5,
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.choose_model(SECOND),
        lambda state: state.detector_options.set(conf="0.9"),
        lambda state: state.source_options.set(v_flip=True),
        lambda state: state.source_options.set(scale_to_8_bit=True),
        DockState.forget_choices,
    ],
)
def test_boxes_go_with_what_they_were_found_by(state, change):
    state.scene.select(state.scene.boxes(0)[0])
    state.apply_options()
    assert len(state.scene.boxes(0)) == 2
    change(state)
    state.apply_options()
    assert (state.scene.boxes(0), state.scene.selected, state.scene.known.any()) == (
        [],
        None,
        False,
    )


def test_a_model_that_arrives_after_another_was_chosen_is_dropped(state):
    slow = state.model
    state.choose_model(SECOND)
    state.set_loaded(slow, Toy())
    assert state.detector is None


def test_a_runs_choices_are_taken_once_and_then_the_users_stand(state):
    plain, options = state.scene, {SECOND: DetectorOptions(conf=0.4)}
    of_run = Scene(Source(plain.frames, models=[SECOND, FIRST], model_options=options))
    of_run.settings = Settings(baseline="blur")
    state.use_scene(of_run)
    assert (state.model.path, state.model.options.conf) == (SECOND, 0.4)
    assert state.settings.options().baseline == "blur"
    state.settings.set(baseline="noise")
    state.use_scene(plain)
    state.use_scene(of_run)
    assert state.settings.options().baseline == "noise"


def test_what_is_missing_or_mistyped_is_said(state):
    with pytest.raises(ExplainError, match="Click a detection"):
        state.require_selected()
    state.settings.set(stride="many")
    with pytest.raises(ExplainError, match="stride cannot be 'many'"):
        state.snapshot()
    state.settings.set(stride="")
    assert state.snapshot().settings == Settings()
