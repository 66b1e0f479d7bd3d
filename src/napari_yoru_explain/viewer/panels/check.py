"""The Check tab: the questions behind a map."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import napari
from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_yoru_explain.core.errors import bad_data, bad_setting
from napari_yoru_explain.core.settings import CheckOptions, Filter, RegionOptions
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.wording import number
from napari_yoru_explain.studies.across import across_steps, background_line
from napari_yoru_explain.studies.checking import check_event
from napari_yoru_explain.studies.regions import measure_steps, region_line
from napari_yoru_explain.studies.revisit import Finding, Revisit
from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.jobs import Work
from napari_yoru_explain.viewer.layers import consensus_layer, part_of
from napari_yoru_explain.viewer.painted import painted_masks
from napari_yoru_explain.viewer.panels.forms import Form
from napari_yoru_explain.viewer.panels.missed import MissedPanel
from napari_yoru_explain.viewer.panels.parts import (
    Panel,
    folded,
    heading,
    label,
    row,
    shrinkable,
    tip,
)
from napari_yoru_explain.viewer.session import Session


class CheckPanel(Panel):
    def __init__(self, session: Session, explainer: Explainer) -> None:
        super().__init__(session)
        self.check = self.button(
            "Check this map", "Against random order and other baselines.", self._check
        )
        self.painted = shrinkable(QComboBox(toolTip=tip("A Labels or Shapes layer of yours.")))
        self.painted.setPlaceholderText("Paint a Labels or Shapes layer")
        self.names = QLineEdit(
            placeholderText="Names in order: wing, head",
            toolTip=tip("Names of labels 1, 2…, or of the shapes in order."),
        )
        self.measure = self.button(
            "Measure", "Hide each region, and the same shape elsewhere.", self._measure
        )
        self.missed = MissedPanel(session, explainer)
        self.group = shrinkable(QComboBox(toolTip=tip("Which of this run's maps to average.")))
        self.group.addItems(["This class", "This track", "All maps"])
        self.average = self.button("Average", "The mean map around the animal.", self._average)
        self.verdict, self.effects, self.background = label(), label(), label()
        self.check_options = Form(CheckOptions, CheckOptions.model_fields)
        self.region_options = Form(RegionOptions, RegionOptions.model_fields)
        self.lay_out(
            heading("Can I trust this map?"),
            self.check,
            self.verdict,
            heading("Which body part?"),
            self.painted,
            row(self.names, self.measure),
            self.effects,
            heading("Why was it missed?"),
            self.missed,
            heading("Does it hold across frames?"),
            row(self.group, self.average),
            self.background,
            folded("Options", self.check_options.native, self.region_options.native),
        )
        for text in (self.verdict, self.effects, self.background):
            text.hide()
        session.listen(session.stage.sources_changed, self._list_layers)
        self._list_layers()

    def _paintable(self) -> list[Any]:
        kinds, layers = (
            (napari.layers.Labels, napari.layers.Shapes),
            self.session.stage.viewer.layers,
        )
        return [one for one in layers if isinstance(one, kinds) and not part_of(one.metadata)]

    def _list_layers(self) -> None:
        self.painted.clear()
        self.painted.addItems([layer.name for layer in self._paintable()])
        self.painted.setCurrentIndex(self.painted.count() - 1)

    def _shown(self) -> Event:
        event = self.session.need_scene().shown
        if event is None or not event.ok or "event_id" not in event.row:
            raise bad_setting("Explain a detection first: this needs its finished map.")
        return event

    def _study(
        self,
        title: str,
        study: Callable[[Revisit], Generator[Any, None, Finding]],
        then: Callable[[Finding], None],
    ) -> None:
        session, scene = self.session, self.session.need_scene()
        maps, model, yoru = scene.active, session.model, session.installation()
        if maps is None or maps.folder is None:
            raise bad_data("The result is stored with the run, so there must be a saved run.")
        folder = maps.folder
        frames = scene.frames.flipped(maps.flip) if scene.frames.kind == "layer" else None
        detector = (
            model.detector
            if model and model.detector and maps.header.fits(model.detector.info)
            else None
        )

        def work() -> Work:
            visit = Revisit(folder, detector=detector, frames=frames, video=scene.located, **yoru)
            return (yield from study(visit))

        def show(finding: Finding) -> None:
            then(finding)
            session.said.emit(f"Saved with the run, as {finding.plot.relative_to(folder)}.")
            self.show_figure(title, finding.figure)

        session.jobs.queue(title, work(), show)

    def _check(self) -> None:
        scene, event = self.session.need_scene(), self._shown()
        options = CheckOptions(**self.check_options.values())

        def show(finding: Finding) -> None:
            (cells,) = finding.rows
            lines = [
                f"{name.capitalize()} area {number(cells[f'{name}_auc'], '.3f')}, "
                f"at random {number(cells[f'random_{name}_auc'], '.3f')}"
                for name in ("deletion", "insertion")
            ]
            if "consensus" in finding.arrays:
                lines.append(f"Baseline agreement {number(cells['baseline_agreement'], '.2f')}")
                self.session.stage.show_extra(
                    scene, consensus_layer(scene, event, finding.arrays["consensus"])
                )
            _say(self.verdict, cells["verdict"], *lines)

        self._study("Checking the map", lambda visit: check_event(visit, event, options), show)

    def _measure(self) -> None:
        scene, event, stage = self.session.need_scene(), self._shown(), self.session.stage
        if self.painted.currentIndex() < 0:
            raise bad_setting("Add a Labels or Shapes layer, and mark the regions in it.")
        layer, names = self._paintable()[self.painted.currentIndex()], self.names.text().split(",")
        shape, point = scene.frames.shape_of(scene.index), stage.viewer.dims.point
        masks = painted_masks(
            layer, stage.base(scene), shape, point, [name.strip() for name in names]
        )
        masks = {name: scene.flip.picture(mask) for name, mask in masks.items()}
        study = partial(
            measure_steps,
            event=event,
            masks=masks,
            options=RegionOptions(**self.region_options.values()),
        )
        self._study(
            "Measuring regions",
            study,
            lambda found: _say(self.effects, *map(region_line, found.rows)),
        )

    def _average(self) -> None:
        wanted = Filter()
        if self.group.currentIndex() == 0:
            wanted = Filter(class_name=self._shown().detection.class_name or None)
        elif self.group.currentIndex() == 1:
            wanted = Filter(track=self._shown().detection.track_id)
            if wanted.track is None:
                raise bad_setting("This detection has no track id: average over its class.")
        study = partial(across_steps, wanted=wanted)
        self._study(
            "Averaging maps",
            study,
            lambda found: _say(self.background, background_line(found.rows)),
        )


def _say(text: Any, *lines: str) -> None:
    text.setText("\n".join(lines))
    text.show()
