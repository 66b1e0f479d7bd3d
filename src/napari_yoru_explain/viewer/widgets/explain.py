"""The Explain tab: the settings, the button, and what came out."""

import html
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QLabel, QWidget
from superqt import QElidingLabel

from napari_yoru_explain.core.baselines import BASELINES
from napari_yoru_explain.core.settings import FASTEST, SLOWEST, SPEED_HELP, Settings
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.export.wording import summary
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.scene import Scene
from napari_yoru_explain.viewer.widgets.forms import Form
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, folded, label, row, tip
from napari_yoru_explain.viewer.widgets.patch import PatchView

_COMMON = ("baseline", "color", "patch_size", "stride", "region")
_LINE = '<tr><td style="white-space: pre"><b>{}</b>  </td><td>{}</td></tr>'
_EXPORTS = (
    "Figure (*.png *.svg *.pdf);;Map stack (*.tif *.npz);;Overlay video (*.mp4);;Detections (*.csv)"
)


class ExplainPanel(Panel):
    def __init__(self, link: Link, options: QWidget) -> None:
        super().__init__(link)
        explaining, settings = self.commands.explaining, self.state.settings
        self.common = Form(link, settings, _COMMON)
        self.rare = Form(link, settings, [n for n in Settings.model_fields if n not in _COMMON])
        self.selection, self.patch = label(), PatchView(link)
        self.explain = self.button(
            "Explain", "Map what the selected score depends on (W).", explaining.explain_selected
        )
        self.explain.setStyleSheet("font-weight: bold; padding: 6px")
        self.as_i_step = QCheckBox(
            "as I step",
            toolTip=tip(
                "Explain the selected animal on each frame that you go to, and ahead of it."
            ),
        )
        self.summary = QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self.summary.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.note = label()
        self.note.setStyleSheet("border-left: 3px solid #e8a317; padding-left: 4px")
        self.other_fill = self.button(
            "",
            "With its box hidden in this fill, the detection is gone.",
            explaining.explain_with_removing_fill,
        )
        self.candidate = QCheckBox(
            "Show the fixed candidate's own Δ",
            toolTip=tip(
                "The map shows the change in the score that the detector reports. The candidate "
                "that gave the detection can drop much further while a neighbour takes over. "
                "Such hand-overs are hatched."
            ),
        )
        self.own_scale = QCheckBox(
            "Own scale for each map",
            toolTip=tip(
                "Stretch the colours to each map's largest value, however small. Otherwise one "
                "scale holds across frames, and spans at least a fifth of the score."
            ),
        )
        self.export = self.button(
            "Export…",
            "Save a figure, a map stack, a video or the detections.",
            partial(self.ask, "Export", self.export_to, _EXPORTS, save="map"),
        )
        self.results = row(self.own_scale, self.export)
        self.folder = QElidingLabel(textFormat=Qt.TextFormat.PlainText)
        self.folder.setElideMode(Qt.TextElideMode.ElideLeft)
        self.change = self.button(
            "…",
            "Choose the folder for new runs.",
            partial(self.ask, "Folder for runs", self._use_folder),
        )
        self.resume = self.button(
            "Resume the run", "Finish what was cancelled, or met a fault.", explaining.resume
        )
        self.save = self.button(
            "Save the run…", "It could not be saved in its folder.", self._ask_where_to_save
        )
        place = row(QLabel("Runs"), self.folder, self.change)
        place.layout().setStretch(1, 1)
        start = row(self.explain, self.as_i_step)
        start.layout().setStretch(0, 1)
        self.video_speed = QDoubleSpinBox(
            suffix="×", minimum=SLOWEST, maximum=FASTEST, singleStep=0.25, toolTip=tip(SPEED_HELP)
        )
        self.video_speed.setValue(1)
        self.lay_out(
            self.selection,
            start,
            self.summary,
            self.note,
            self.other_fill,
            self.patch,
            self.candidate,
            self.results,
            self.resume,
            self.save,
            self.common.native,
            folded(
                "More settings",
                self.rare.native,
                row(QLabel("Exported video's speed"), self.video_speed),
            ),
            options,
            place,
        )
        for signal in (self.state.changed, self.workers.started, self.workers.ended):
            link.listen(signal, self._show)
        link.listen(self.state.model_changed, self._offer)
        link.listen(settings.changed, self._grey_out)
        link.listen(explaining.not_saved, self._on_not_saved)
        stepping = self.commands.stepping
        self.as_i_step.clicked.connect(self.guarded(lambda: stepping.switch(not stepping.is_on)))
        link.listen(stepping.switched, lambda: self.as_i_step.setChecked(stepping.is_on))
        self.own_scale.clicked.connect(self.guarded(self._rescale))
        self.candidate.clicked.connect(self.guarded(self._switch_map))
        self._grey_out()
        self._offer()

    def _grey_out(self) -> None:
        """Settings that the method or the baseline ignores."""
        draft = self.state.settings
        unused = {name for method in METHODS.values() for name in method.settings}
        unused -= set(METHODS[draft["method"]].settings)
        unused |= {one.setting for one in BASELINES.values()} - {
            BASELINES[draft["baseline"]].setting
        }
        if not BASELINES[draft["baseline"]].from_arena:
            unused.add("arena_picture")
        if draft["patch_fraction"]:
            unused |= {"patch_size", "stride"}
        for field in (*self.common, *self.rare):
            field.enabled = field.name not in unused

    def _offer(self) -> None:
        if (detector := self.state.detector) is not None:
            has_class_scores = len(detector.score_types) > 1
            names = list(detector.info.class_names.values()) if has_class_scores else []
            self.rare.offer("method", detector.methods)
            self.rare.offer("score_type", detector.score_types)
            self.rare.offer("identity_mode", detector.identity_modes)
            self.rare.offer("layer", list(detector.layers))
            self.rare.offer("target_class", names)
            self.rare.offer("against_class", names)
        self._show()

    def _show(self) -> None:
        scene = self.state.scene
        maps, shown = (scene.active, scene.shown) if scene else (None, None)
        event = shown if isinstance(shown, Event) else None
        self.selection.setText(self._selection_text(scene))
        lines = {}
        if scene is not None and maps is not None and event is not None:
            if not scene.shares_boxes(maps):
                lines["Model"] = f"{maps.header.model_name}, which is not the chosen one"
            lines |= summary(event, scene.map_name(event))
        self.note.setText(lines.pop("Note", ""))
        self.note.setVisible(bool(self.note.text()))
        cells = (_LINE.format(name, html.escape(value)) for name, value in lines.items())
        self.summary.setText(f"<table>{''.join(cells)}</table>")
        self.summary.setVisible(bool(lines))
        fill = event.row.removing_fill if event else None
        self.other_fill.setText(f"Explain again with {fill}")
        self.other_fill.setVisible(fill is not None)

        self.candidate.setVisible(maps is not None and maps.delta_kind == "reported")
        self.results.setVisible(maps is not None)
        is_idle = not self.workers.busy
        self.save.setVisible(is_idle and maps is not None and maps.has_unsaved)
        self.resume.setVisible(is_idle and maps is not None and maps.can_resume)
        if scene is not None:
            self.candidate.setChecked(scene.view == "delta_map")
            self.own_scale.setChecked(scene.own_scales)
        self._show_folder(maps)

    def _selection_text(self, scene: Scene | None) -> str:
        if scene is None:
            return "Open a YORU project or a video, or File > Open Sample > Drawn flies."
        if (one := scene.selected) is not None:
            track = "" if one.track_id is None else f", track {one.track_id}"
            return f"Selected: {one.label}{track}, frame {scene.index}"
        return "Click a box to select it." if self.state.model else "Choose a model."

    def _show_folder(self, maps: MapSet | None) -> None:
        text = ""
        if self.state.scene is not None:
            text = str(maps.folder if maps and maps.folder else self.state.runs_folder)
        if self.folder.text() != text:
            self.folder.setText(text)
            self.folder.setToolTip(tip(text))

    def _switch_map(self) -> None:
        self.state.require_scene().set_view("delta_map" if self.candidate.isChecked() else None)

    def _rescale(self) -> None:
        self.state.require_scene().set_own_scales(self.own_scale.isChecked())

    def _use_folder(self, folder: Path) -> None:
        self.state.chosen_runs_folder = folder
        self._show_folder(None)

    def _on_not_saved(self, maps: MapSet, reason: str) -> None:
        self.workers.failed.emit(f"{reason} The maps are kept: choose where to save them.")
        self._ask_where_to_save(maps)

    def _ask_where_to_save(self, maps: MapSet | None = None) -> None:
        if maps := maps or self.state.require_scene().active:
            self.ask("Where should the run be saved?", partial(self.commands.explaining.save, maps))

    def export_to(self, path: Path) -> None:
        from napari_yoru_explain.viewer.actions.saving import export_to

        export_to(self.commands, path, self.video_speed.value())
