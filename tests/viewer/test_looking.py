"""Finding detections, and seeing whose map is shown."""

import numpy as np
import pytest
from napari.utils.shortcuts import default_shortcuts
from qtpy.QtCore import QPointF, Qt
from qtpy.QtTest import QTest

from napari_yoru_explain import open_frames, read_detections
from tests.support.command import succeed
from tests.support.viewer import pause


def planned(user, scope):
    find = user.tab("Find")
    find.scope.setCurrentText(scope)
    pause(0.3)
    user.wait()
    return find


@pytest.fixture
def tracked(user, video):
    """A file with the single fly as track 7, which is called a pair from frame 4 on."""
    succeed(
        "detect",
        video,
        "--model",
        video.with_name("flies.pt"),
        "--frames",
        "0-5",
        "--out",
        video.with_name("x.csv"),
    )
    header, *lines = video.with_name("x.csv").read_text().splitlines()
    rows = [f"{header},tracking_id"]
    for line in lines:
        frame, x1, *_ = line.split(",")
        changed = line.replace(",1,solo", ",0,pair") if frame == "4" else line
        rows.append(f"{changed},7" if float(x1) > 340 else f"{line},-1")
    video.with_suffix(".csv").write_text("\n".join(rows))
    user.open(video)
    return user


def test_the_table_filters_sorts_and_jumps(tracked, video):
    user, find = tracked, tracked.tab("Find")
    table = read_detections(video.with_suffix(".csv"))
    assert "finds 9 of 9" in user.message
    assert find.table.rows.rowCount() == len(table) == 18
    find.limits["track"].setText("7")
    find.limits["track"].editingFinished.emit()
    find.table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    assert find.table.rows.rowCount() == 6
    find.table.selectRow(0)
    own = table.rows[table.rows["track_id"] == 7]
    weakest = own[own["confidence"].argmin()]
    assert user.viewer.dims.current_step[0] == weakest["frame"]
    assert user.scene.selected.confidence == weakest["confidence"]

    place = find.timeline.getViewBox().mapViewToScene(QPointF(60, 0.5))
    QTest.mouseClick(
        find.timeline.viewport(), Qt.MouseButton.LeftButton, pos=find.timeline.mapFromScene(place)
    )
    assert abs(user.viewer.dims.current_step[0] - 60) <= 1
    assert find.timeline.now.value() == user.scene.index


def test_keys(tracked):
    user, scene = tracked, tracked.scene
    napari_keys = {str(key) for keys in default_shortcuts.values() for key in keys}
    assert not napari_keys & {"K", "J", "Shift+K", "Shift+J", "Q", "W"}
    for _ in range(4):
        user.key("k")
    assert (scene.index, scene.selected) == (1, scene.boxes(1)[0])
    user.key("j")
    assert (scene.index, scene.selected) == (0, scene.boxes(0)[2])
    user.click(next(one for one in scene.boxes(0) if one.track_id == 7).box.centre)
    user.key("w")
    user.key("q")
    assert (scene.index, scene.selected.class_name, scene.selected.track_id) == (4, "pair", 7)
    assert "none further" in user.key("k", shift=True, failing=True)
    user.key("j", shift=True)
    assert (scene.index, scene.shown.ok) == (0, True)


def test_scopes_are_counted_first(tracked):
    user = tracked
    user.click(next(one for one in user.scene.boxes(0) if one.track_id == 7).box.centre)
    find = user.tab("Find")
    find.frames.setText("0-3")
    find.every.setValue(2)
    find.table.selectAll()
    counts = {
        "This detection": 1,
        "All on this frame": 3,
        "Selected rows": 18,
        "Every Nth frame": 6,
        "This animal": 2,
    }
    for scope, count in counts.items():
        assert planned(user, scope).explain.text() == f"Explain {count}"
        assert ", about " in find.estimate.text()
    user.press(find.explain)
    assert [(e.frame_index, e.row["track_id"]) for e in user.scene.active.events] == [
        (0, 7),
        (2, 7),
    ]
    pause(0.3)
    assert find.timeline.explained.tolist() == [0, 2]
    find.status.setCurrentText("ok")
    assert find.table.rows.rowCount() == 2
    user.key("w")
    assert "explained already" in user.message


def test_maps_follow_the_selected_animal(watching):
    user, scene = watching, watching.scene
    user.tab("Find").frames.setText("100-102")
    find = planned(user, "Every Nth frame")
    assert find.explain.text() == "Detect first"
    user.press(find.explain)
    user.press(planned(user, "Every Nth frame").explain)
    events = scene.active.events
    assert len(events) == 6
    (layer,) = user.layers()
    for animal in scene.boxes(100):
        user.go_to(100)
        user.click(animal.box.centre)
        for frame in (100, 101, 102):
            user.go_to(frame)
            (own,) = (
                e
                for e in events
                if (e.frame_index, e.detection.class_id) == (frame, animal.class_id)
            )
            np.testing.assert_array_equal(user.drawn(), own.map())
            assert f"{own.detection.label} (map)" in user.layers("detections")[0].text.values
            assert layer.contrast_limits[1] == pytest.approx(max(e.limit() for e in events))
    user.widget.panel("Explain").own_scale.click()
    assert layer.contrast_limits[1] == pytest.approx(own.largest())
    user.go_to(103)
    assert np.isnan(user.drawn()).all()


def test_hovering_and_the_patch_behind_a_pixel(watching):
    user = watching
    user.explain(user.scene.boxes(100)[0])
    event, (layer,) = user.scene.shown, user.layers()
    x, y = event.array("patch_xyxy")[0, :2] + 10.5
    assert user.hover((x, y)).endswith(f"Δ {event.map()[int(y), int(x)]:.3g}")
    assert user.hover((5, 5)).endswith("not scored")
    no_effect, unscored = layer.colormap.map(np.array([0.5, np.nan]))
    assert no_effect[3] > 0.2 > unscored[3] == 0
    user.click((x, y))
    patch = user.widget.panel("Explain").patch
    assert patch.isVisible()
    assert (
        f"Patch 0\nStatus: ok\nReported score: {event.array('patch_reported_score')[0]:.4g}"
        in patch.text.text()
    )


def test_flipped_frames_keep_boxes_and_maps_on_the_animal(watching, video, sample_detector):
    watching.set(v_flip=True)
    watching.explain(failing=True)  # it takes the new flip, under which nothing is selected
    frame = open_frames(video, v_flip=True)[100]
    animal = sample_detector.detect(frame)[0]
    watching.explain(animal)
    rows, columns = np.isfinite(watching.drawn()).nonzero()
    x, y = animal.box.centre
    assert (columns.mean(), rows.mean()) == pytest.approx((x, len(frame) - y), abs=2)
    corners = watching.layers("detections")[0].data[0]
    assert corners.mean(0) + 0.5 == pytest.approx((len(frame) - y, x), abs=0.01)


def test_the_texts_of_two_boxes_on_one_animal_are_stacked(user, video):
    rows = ["0,50,50,90,90,0.6,0,pair", "0,52,51,91,92,0.4,1,solo", "0,50,200,90,240,0.9,1,solo"]
    header = "frame,x1,y1,x2,y2,confidence,class,class_name"
    video.with_suffix(".csv").write_text("\n".join([header, *rows]))
    video.with_name("flies.pt").unlink()
    user.open(video)
    texts = user.layers("detections")[0].text.values
    assert list(texts) == ["pair 0.60", "solo 0.40\n ", "solo 0.90"]


def test_the_viewer_draws_on_when_the_boxes_are_removed(watching):
    pause(0.1)
    watching.viewer.layers.remove("detections")
    for frame in range(3):
        watching.go_to(frame)
        pause(0.05)
    canvas = watching.viewer.screenshot(flash=False)[..., :3]
    y, x = (side // 2 for side in canvas.shape[:2])
    assert canvas[y - 50 : y + 50, x - 50 : x + 50].mean() > 150  # the floor, on any size of canvas
