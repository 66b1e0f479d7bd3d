"""Coming back to earlier work, and working across many frames."""

import shutil

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QInputDialog

from napari_yoru_explain import average_maps, measure_regions
from napari_yoru_explain.sample.video import MODEL, SHAPE
from napari_yoru_explain.sources.table import ROW
from napari_yoru_explain.viewer.actions.stepping import AHEAD
from napari_yoru_explain.viewer.state.bouts import bouts
from napari_yoru_explain.viewer.widgets.figure import DOCK_NAME
from tests.support.command import succeed
from tests.support.viewer import User, pause

QUICK = ("--model", MODEL, "--region", "box", "--patch-size", 48, "--stride", 48)


def choose(user, box, place):
    box.setCurrentIndex(place)
    box.activated.emit(place)
    user.wait()


def test_yesterdays_runs_come_back_over_the_same_video(viewer, video):
    first, second = (video.parent / "runs" / name for name in ("a", "b"))
    succeed("run", video, *QUICK, "--frames", 100, "--out", first)
    mask = np.zeros(SHAPE, bool)
    mask[:20, :20] = True
    regions = measure_regions(first, {"corner": mask}, "ev-0001", places=2)
    average_maps(first)
    succeed("run", video, *QUICK, "--frames", 0, "--baseline", "blur", "--out", second)
    other = video.with_name("other.mp4")
    other.write_bytes(video.read_bytes() + bytes(8))
    succeed("run", other, *QUICK, "--frames", 0, "--out", first.with_name("c"))

    user = User(viewer)
    user.open(video)
    earlier = user.widget.earlier
    titles = [earlier.choice.itemText(place) for place in range(earlier.choice.count())]
    assert [title.partition(",")[0] for title in titles] == ["blur", "pink"]
    assert (user.scene.active.folder, user.state.settings["baseline"]) == (second, "blur")
    assert np.isfinite(user.drawn()).any()

    choose(user, earlier.choice, 1)
    assert (user.scene.index, user.state.settings["baseline"]) == (100, "constant")
    user.scene.select(user.scene.active.events[0].detection)
    check = user.tab("Check")
    assert check.effects.text() == regions.text
    assert "nothing outside the box was hidden" in check.outside.text()
    choose(user, check.plots, 0)
    assert viewer.window.dock_widgets[DOCK_NAME].figure is not None
    choose(user, earlier.choice, 0)
    assert (len(user.layers("frames")), len(user.layers())) == (1, 2)

    earlier.name.click()
    dialog = earlier.findChild(QInputDialog)
    dialog.setTextValue("<b>für das Paper</b>")
    dialog.accept()
    user.wait()
    assert earlier.choice.currentText() == "<b>für das Paper</b>"


def test_an_earlier_run_never_replaces_what_the_user_has_set(user, video):
    succeed("run", video, *QUICK, "--frames", 0, "--v-flip", "--out", video.parent / "runs" / "a")
    user.set(baseline="noise")
    user.open(video)
    assert (user.state.settings["baseline"], user.scene.flip.vertical) == ("noise", False)
    assert user.widget.earlier.choice.count() == 1


def test_explain_as_i_step_works_ahead_and_its_animal_can_be_averaged(watching):
    user, panel = watching, watching.widget.panel("Explain")
    pair, single = sorted(user.scene.boxes(100), key=lambda one: one.class_id)
    user.explain(single)
    user.click(pair.box.centre)
    user.press(panel.as_i_step)
    user.go_to(99)
    own = [one for one in user.scene.active.events if one.detection.class_name == "pair"]
    assert [one.frame_index for one in own] == list(range(99 - AHEAD, 101 + AHEAD))
    user.press(panel.as_i_step)
    user.go_to(90)
    assert len(user.scene.active.events) == len(own) + 1

    user.go_to(100)
    user.scene.select(pair)
    check = user.tab("Check")
    check.group.setCurrentText("This track")
    user.press(check.average)
    averaged = pd.read_csv(user.scene.active.folder / "across" / "across-1.csv")
    assert sorted(averaged.event_id) == sorted(one.event_id for one in own)


def drag_on(timeline, first, last):
    left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
    kinds = QEvent.Type
    for kind, frame, button, held in [
        (kinds.MouseButtonPress, first, left, left),
        (kinds.MouseMove, (first + last) / 2, none, left),
        (kinds.MouseMove, last, none, left),
        (kinds.MouseButtonRelease, last, left, none),
    ]:
        place = timeline.mapFromScene(timeline.getViewBox().mapViewToScene(QPointF(frame, 0.5)))
        on_screen = timeline.viewport().mapToGlobal(place)
        keys = Qt.KeyboardModifier.NoModifier
        event = QMouseEvent(kind, QPointF(place), QPointF(on_screen), button, held, keys)
        QApplication.sendEvent(timeline.viewport(), event)
        pause(0.03)


def test_a_result_file_opens_alone_with_its_bouts(user, video, tmp_path):
    table = tmp_path / "elsewhere" / "results.csv"
    table.parent.mkdir()
    lines = [f"{i},10,10,90,90,{0.5 + i / 400},{i // 60},{'ab'[i // 60]}" for i in range(120)]
    table.write_text("\n".join(["frame,x1,y1,x2,y2,confidence,class,class_name", *lines]))
    with pytest.warns(UserWarning, match="no video"):
        user.open(table)
    find = user.tab("Find")
    user.press(find.as_bouts)
    assert find.bouts.bouts.tolist() == [(0, 0, 60, 0.5, -1), (60, 1, 60, 0.65, -1)]
    find.bout_table.setCurrentIndex(find.bouts.index(1, 0))
    find.bout_table.clicked.emit(find.bouts.index(1, 0))
    assert (user.scene.index, find.frames.text()) == (60, "60-119")
    assert list(user.layers("detections")[0].text.values) == ["b 0.65"]

    drag_on(find.timeline, 20, 50)
    assert find.frames.text() == "20-50"
    user.press(find.zoom)
    assert find.timeline.viewRange()[0] == pytest.approx((20, 50), abs=3)

    user.widget.inputs.locate.click()
    user.answer(shutil.copy(video, tmp_path / "renamed.mp4"))
    assert (user.scene.frames.kind, len(user.scene.table)) == ("video", 120)


def test_a_bout_ends_at_a_gap_and_counts_each_frame_with_its_best_box():
    cells = [(0, 0, 0.9), (1, 0, 0.3), (1, 0, 0.8), (1, 1, 0.4), (2, 0, 0.7), (4, 0, 0.6)]
    rows = np.zeros(len(cells), ROW)
    rows["frame"], rows["class_id"], rows["confidence"] = zip(*cells, strict=True)
    assert bouts(rows).tolist() == [(0, 0, 3, 0.7, 0), (1, 1, 1, 0.4, 0), (4, 0, 1, 0.6, 0)]
    rows["track_id"][1] = 5
    assert (1, 0, 1, 0.3, 5) in bouts(rows).tolist()
    assert not len(bouts(rows[:0]))
