"""The report's button, a clicked head, and the report's folder dropped on napari."""

import json

from napari_yoru_explain.studies.report import page, writing


def test_a_report_from_the_dock_opens_again_in_napari(watching, video, monkeypatch):
    monkeypatch.setattr(writing, "figure_files", lambda panels: {})
    monkeypatch.setattr(page, "panel_picture", lambda panel: b"")
    user, said = watching, []
    panel = user.tab("Check").report
    panel.options.draft.set(per_unit="1", search="4", patch_fraction="1", scene_animals=0)
    panel.mark.click()
    assert "lies in no detection" in user.click((5, 5), failing=True)
    (pair,) = (one for one in user.scene.boxes(100) if one.class_name == "pair")
    user.click(pair.box.scaled(0.7)[:2])
    assert (panel.given.text(), panel.mark.isChecked()) == ("Heads: 1.", False)
    monkeypatch.setattr("napari_yoru_explain.studies.orientations.DETECTED_REACH", 2)

    user.state.said.connect(said.append)
    panel.scope.setCurrentText("Every video around it")
    user.press(panel.make)
    user.state.said.disconnect(said.append)
    folder = panel.report.folder
    assert said[0].startswith("This will take about")
    assert folder.parent == video.parent / "runs"
    assert "too few for an interval" in panel.answers.text()
    record = json.loads((folder / "report.json").read_text("utf-8"))
    assert record["n_heads"] == 1

    user.viewer.layers.clear()
    user.open(folder)
    assert [maps.header.settings.fill_name for maps in user.scene.maps] == record["fills"]
    assert [layer.visible for layer in user.layers()] == [True, False]
    assert user.scene.finished is not None
