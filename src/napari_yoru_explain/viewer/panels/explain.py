"""The Explain tab: the settings, the button, and what came out."""

import html
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget
from superqt import QElidingLabel

from napari_yoru_explain.core.baselines import BASELINES
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.runs.wording import summary
from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.panels.forms import Form
from napari_yoru_explain.viewer.panels.parts import Panel, folded, label, row, tip
from napari_yoru_explain.viewer.panels.patch import PatchView
from napari_yoru_explain.viewer.session import Session

_COMMON = ("method", "baseline", "color", "patch_size", "stride", "region")
_OCCLUSION = (
    *_COMMON[1:],
    *("context_scale", "sigma", "seed", "identity_mode", "include_ambiguous"),
    *("batch_size", "engine", "skip_nms"),
)
_LINE = '<tr><td style="white-space: pre"><b>{}</b>  </td><td>{}</td></tr>'
_EXPORTS = (
    "Figure (*.png *.svg *.pdf);;Map stack (*.tif *.npz);;Overlay video (*.mp4);;Detections (*.csv)"
)


class ExplainPanel(Panel):
    def __init__(self, session: Session, explainer: Explainer, options: QWidget) -> None:
        super().__init__(session)
        self.explainer = explainer
        self.common = Form(Settings, _COMMON)
        self.rare = Form(Settings, [name for name in Settings.model_fields if name not in _COMMON])
        self.selection, self.patch = label(), PatchView(session)
        self.explain = self.button(
            "Explain", "Map what the selected score depends on (W).", explainer.explain_selected
        )
        self.explain.setStyleSheet("font-weight: bold; padding: 6px")
        self.summary = QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self.summary.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.own_scale = QCheckBox(
            "Own scale for each map", toolTip=tip("Otherwise one colour scale holds across frames.")
        )
        self.export = self.button(
            "Export…", "Save a figure, a map stack, a video or the detections.", self._ask_export
        )
        self.results = row(self.own_scale, self.export)
        self.folder = QElidingLabel(textFormat=Qt.TextFormat.PlainText)
        self.folder.setElideMode(Qt.TextElideMode.ElideLeft)
        self.change = self.button("…", "Choose the folder for new runs.", self._ask_folder)
        self.resume = self.button(
            "Resume the run", "Finish what was cancelled or stopped.", explainer.resume
        )
        self.save = self.button(
            "Save the run…", "It could not be saved in its folder.", self._ask_save
        )
        place = row(QLabel("Runs"), self.folder, self.change)
        place.layout().setStretch(1, 1)
        self.lay_out(
            self.selection,
            self.explain,
            self.summary,
            self.patch,
            self.results,
            self.resume,
            self.save,
            self.common.native,
            folded("More settings", self.rare.native),
            options,
            place,
        )
        session.settings = self.settings
        session.settings_wanted.connect(self.fill)
        session.model_loaded.connect(self._offer)
        session.changed.connect(self._show)
        session.jobs.ended.connect(self._show)
        session.jobs.started.connect(self._show)
        session.scene_changed.connect(self._show_folder)
        explainer.unsaved.connect(self._on_unsaved)
        self.own_scale.toggled.connect(self.guarded(self._rescale))
        self.common.changed.connect(self._on_edited)
        self.rare.changed.connect(self._on_edited)
        self._on_edited()

    def settings(self) -> Settings:
        return Settings(**self.common.values(), **self.rare.values())

    def fill(self, settings: Settings) -> None:
        self.common.fill(settings)
        self.rare.fill(settings)
        self._offer()

    def _on_edited(self) -> None:
        """Settings that the method or the baseline ignores are greyed out."""
        fields = {one.name: one for one in (*self.common, *self.rare)}
        occlusion, baseline = fields["method"].value == "occlusion", fields["baseline"].value
        unused = {one.setting for one in BASELINES.values()} - {BASELINES[baseline].setting}
        for name in _OCCLUSION:
            fields[name].enabled = occlusion and name not in unused
        fields["layer"].enabled = not occlusion
        self.session.settings_changed.emit()

    def _offer(self) -> None:
        if self.session.model and (detector := self.session.model.detector):
            has_classes = len(detector.score_types) > 1
            names = list(detector.info.class_names.values()) * has_classes
            self.common.offer("method", detector.methods)
            self.rare.offer("score_type", detector.score_types)
            self.rare.offer("identity_mode", detector.identity_modes)
            self.rare.offer("layer", list(detector.layers))
            self.rare.offer("target_class", names)
            self.rare.offer("against_class", names)

    def _show(self) -> None:
        scene = self.session.scene
        maps, event = (scene.active, scene.shown) if scene else (None, None)
        text = "Open a YORU project or a video, or File > Open Sample > Drawn flies."
        if scene is not None and (one := scene.selected):
            track = "" if one.track_id is None else f", track {one.track_id}"
            text = f"Selected: {one.label}{track}, frame {scene.index}"
        elif scene is not None:
            text = "Click a box to select it." if self.session.model else "Choose a model."
        self.selection.setText(text)
        lines = summary(event) if event and "event_id" in event.row else {}
        cells = (_LINE.format(name, html.escape(value)) for name, value in lines.items())
        self.summary.setText(f"<table>{''.join(cells)}</table>")
        self.summary.setVisible(bool(lines))
        self.results.setVisible(maps is not None)
        idle = maps is not None and not self.session.jobs.busy
        self.save.setVisible(idle and maps is not None and self.explainer.is_unsaved(maps))
        self.resume.setVisible(idle and maps is not None and maps.is_unfinished)
        if maps is not None and maps.folder is not None:
            self._name_folder(maps.folder)

    def _show_folder(self) -> None:
        if scene := self.session.scene:
            self._name_folder(self.explainer.runs_folder(scene))
            self.own_scale.setChecked(scene.own_scales)

    def _name_folder(self, folder: Path) -> None:
        if self.folder.text() != str(folder):
            self.folder.setText(str(folder))
            self.folder.setToolTip(tip(str(folder)))

    def _rescale(self) -> None:
        if scene := self.session.scene:
            scene.own_scales = self.own_scale.isChecked()
            scene.changed.emit()

    def _ask_folder(self) -> None:
        def use(folder: Path) -> None:
            self.explainer.folder = folder
            self._show_folder()

        self.ask("Folder for runs", use)

    def _on_unsaved(self, maps: MapSet, reason: str) -> None:
        self.session.jobs.failed.emit(f"{reason} The maps are kept: choose where to save them.")
        self.ask("Where should the run be saved?", partial(self.explainer.save, maps))

    def _ask_save(self) -> None:
        if maps := self.session.need_scene().active:
            self.ask("Where should the run be saved?", partial(self.explainer.save, maps))

    def _ask_export(self) -> None:
        self.ask("Export", self.export_to, _EXPORTS, save="map")

    def export_to(self, path: Path) -> None:
        from napari_yoru_explain.runs.exports import export, write_table
        from napari_yoru_explain.viewer.exporting import maps_to_export, table_to_export

        session, scene = self.session, self.session.need_scene()

        def done(_: object) -> None:
            session.said.emit(f"Saved {path}.")

        if path.suffix.lower() == ".csv":
            write = partial(write_table, path, table_to_export(scene), scene.frames)
            session.jobs.latest(f"write {path}", write, done)
        elif scene.active is None:
            raise bad_data("There is no map to save: explain a detection first.")
        else:
            maps = maps_to_export(scene, scene.active, path, session.chosen_frames())
            session.jobs.queue("Exporting", export(maps, path), done)
