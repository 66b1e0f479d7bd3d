"""The Check tab: the questions behind a map."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.settings import CheckOptions, Filter, RegionOptions
from napari_yoru_explain.sources.kinds import in_natural_order
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.viewer.actions import studying
from napari_yoru_explain.viewer.canvas.layer_sync import part_of
from napari_yoru_explain.viewer.canvas.masks import marked_masks
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.widgets.forms import Form
from napari_yoru_explain.viewer.widgets.missed import MissedPanel
from napari_yoru_explain.viewer.widgets.panel import (
    Link,
    Panel,
    folded,
    heading,
    label,
    row,
    shrinkable,
    tip,
)
from napari_yoru_explain.viewer.widgets.report import ReportPanel

_PLOTS = ("checks", "regions", "across", "mistakes")


class CheckPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.check = self.button(
            "Check this map", "Against random order and other fills.", self._check
        )
        self.consensus = QCheckBox(
            "Show where the fills agree", toolTip=tip("In place of the map, for this detection.")
        )
        self.marked = shrinkable(QComboBox(toolTip=tip("A Labels or Shapes layer of yours.")))
        self.marked.setPlaceholderText("Paint a Labels or Shapes layer")
        self.names = QLineEdit(
            placeholderText="Names in order: wing, head",
            toolTip=tip("Names of labels 1, 2…, or of the shapes in order."),
        )
        self.measure = self.button(
            "Measure", "Hide each region, and the same shape elsewhere.", self._measure
        )
        self.missed, self.report = MissedPanel(link), ReportPanel(link)
        self.group = shrinkable(QComboBox(toolTip=tip("Which of this run's maps to average.")))
        self.group.addItems(["This class", "This track", "Each class"])
        self.average = self.button("Average", "The mean map around the animal.", self._average)
        self.verdict, self.effects, self.outside = label(), label(), label()
        self.plots = shrinkable(QComboBox(toolTip=tip("The plots that are saved with this run.")))
        self.plots.setPlaceholderText("Show a saved plot")
        self.plots.hide()
        self._folder: Path | None = None
        self.check_options = Form(link, Draft(CheckOptions))
        self.region_options = Form(link, Draft(RegionOptions))
        self.lay_out(
            heading("Can I trust this map?"),
            self.check,
            self.verdict,
            self.consensus,
            heading("Which body part?"),
            self.marked,
            row(self.names, self.measure),
            self.effects,
            heading("Why was it missed?"),
            self.missed,
            heading("Does it hold across frames?"),
            row(self.group, self.average),
            self.outside,
            self.plots,
            heading("Does it hold across animals?"),
            self.report,
            folded("Options", self.check_options.native, self.region_options.native),
        )
        self.consensus.clicked.connect(self.guarded(self._switch_map))
        link.listen(self.canvas.sources_changed, self._list_layers)
        link.listen(self.state.changed, self._show)
        link.listen(self.workers.ended, lambda _: self._list_plots(self._folder))
        self.plots.activated.connect(self.guarded(self._show_plot))
        self._list_layers()
        self._show()

    def _show(self) -> None:
        """Only what was found about the map that is shown."""
        scene = self.state.scene
        maps, event = (scene.active, scene.finished) if scene else (None, None)
        if (folder := maps.folder if maps else None) != self._folder:
            self._folder = folder
            self._list_plots(folder)
        checked = maps.checks.get(event.event_id) if maps and event else None
        texts = {
            self.verdict: checked.text if checked else "",
            self.effects: maps.regions.get(event.event_id, "") if maps and event else "",
            self.outside: maps.average if maps else "",
        }
        for widget, text in texts.items():
            widget.setText(text)
            widget.setVisible(bool(text))
        is_on = scene is not None and scene.view == "consensus"
        self.consensus.setChecked(is_on)
        self.consensus.setVisible(is_on or bool(checked and checked.consensus_file))

    def _switch_map(self) -> None:
        self.state.require_scene().set_view("consensus" if self.consensus.isChecked() else None)

    def _markable(self) -> list[Any]:
        kinds = napari.layers.Labels, napari.layers.Shapes
        layers = self.canvas.viewer.layers
        return [one for one in layers if isinstance(one, kinds) and not part_of(one)]

    def _list_layers(self) -> None:
        self.marked.clear()
        self.marked.addItems([layer.name for layer in self._markable()])
        self.marked.setCurrentIndex(self.marked.count() - 1)

    def _check(self) -> None:
        studying.check(self.commands, self.check_options.draft.options(), self.show_figure)

    def _measure(self) -> None:
        scene = self.state.require_scene()
        self.state.require_finished()
        if self.marked.currentIndex() < 0:
            raise bad_setting("Add a Labels or Shapes layer, and mark the regions in it.")
        masks = marked_masks(
            self._markable()[self.marked.currentIndex()],
            self.canvas.base(scene),
            scene.frames.shape_of(scene.index),
            self.canvas.viewer.dims.point,
            [name.strip() for name in self.names.text().split(",")],
        )
        flipped = {name: scene.flip.picture(mask) for name, mask in masks.items()}
        options = self.region_options.draft.options()
        studying.measure(self.commands, flipped, options, self.show_figure)

    def _average(self) -> None:
        wanted = Filter()
        if self.group.currentText() == "This class":
            wanted = Filter(class_name=self.state.require_finished().detection.class_name or None)
        animal = self.state.require_finished() if self.group.currentText() == "This track" else None
        studying.average(self.commands, wanted, animal, self.show_figure)

    def _list_plots(self, folder: Path | None) -> None:
        found = (path for kind in _PLOTS if folder for path in folder.glob(f"{kind}/*.png"))
        names = in_natural_order(f"{path.parent.name}/{path.name}" for path in found)
        self.plots.clear()
        self.plots.addItems(names)
        self.plots.setCurrentIndex(-1)
        self.plots.setVisible(bool(names))

    def _show_plot(self) -> None:
        from napari_yoru_explain.viewer.widgets.figure import saved_plot

        assert self._folder is not None
        self.show_figure(saved_plot(inside(self._folder, self.plots.currentText())))
