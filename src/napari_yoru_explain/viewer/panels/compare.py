"""The Compare tab: the probe, several baselines or models side by side, and saved settings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_yoru_explain.core.baselines import BASELINES
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.progress import part_of
from napari_yoru_explain.core.settings import Settings, class_number
from napari_yoru_explain.runs.header import load_settings, model_label, save_settings
from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.jobs import Work
from napari_yoru_explain.viewer.model import Model
from napari_yoru_explain.viewer.panels.parts import Panel, heading, label, row, shrinkable, tip
from napari_yoru_explain.viewer.panels.probe import Probe
from napari_yoru_explain.viewer.session import Session

_BASELINES: dict[str, dict[str, Any]] = {
    "colour": {"baseline": "constant"},
    "black": {"baseline": "constant", "color": "#000000"},
    **{name: {"baseline": name} for name in sorted(BASELINES) if name != "constant"},
}


class ComparePanel(Panel):
    def __init__(self, session: Session, explainer: Explainer) -> None:
        super().__init__(session)
        self.explainer, self.probe = explainer, Probe(session)
        self.baselines = {name: QCheckBox(name, checked=i < 3) for i, name in enumerate(_BASELINES)}
        boxes = list(self.baselines.values())
        self.by_baseline = self.button(
            "Compare baselines", "Explain the selected detection under each.", self._baselines
        )
        self.second = shrinkable(QComboBox(toolTip=tip("The model to compare with.")))
        self.second.setPlaceholderText("A second model")
        browse = self.button(
            "…",
            "Choose a model file.",
            lambda: self.ask("Second model", self.offer_model, "Models (*.pt *.onnx)"),
        )
        self.by_model = self.button(
            "Compare models", "Explain the selected animal with both.", self._models
        )
        self.shared = QCheckBox(
            "One colour scale for all", toolTip=tip("Otherwise each map has its own.")
        )
        save = self.button(
            "Save…",
            "Save the settings.",
            lambda: self.ask(
                "Save settings", self.save_to, "Settings (*.json)", save="settings.json"
            ),
        )
        load = self.button(
            "Load…",
            "From a saved file or any run's config.json.",
            lambda: self.ask("Load settings", self.load_from, "Settings (*.json)"),
        )
        self.lay_out(
            heading("Probe"),
            self.probe,
            heading("Side by side"),
            label("The size of Δ depends on the baseline, so a claim should show more than one."),
            *(row(*boxes[start : start + 3]) for start in range(0, len(boxes), 3)),
            self.by_baseline,
            row(self.second, browse),
            self.by_model,
            self.shared,
            heading("Settings"),
            row(save, load),
        )
        session.model_loaded.connect(self._list_models)
        self._list_models()

    def _list_models(self) -> None:
        scene, model = self.session.scene, self.session.model
        for path in reversed(scene.models if scene else ()):
            if model is None or path != model.path:
                self.offer_model(path)

    def offer_model(self, path: Path) -> None:
        if self.second.findData(str(path)) < 0:
            self.second.addItem(model_label(path.parts), str(path))
        self.second.setCurrentIndex(self.second.findData(str(path)))

    def save_to(self, path: Path) -> None:
        save_settings(self.session.settings(), path)
        self.session.said.emit(f"Saved {path}.")

    def load_from(self, path: Path) -> None:
        self.session.settings_wanted.emit(load_settings(path))
        self.session.said.emit(f"The settings are those of {path}.")

    def _baselines(self) -> None:
        own = self.session.settings().but(method="occlusion")
        ticked = (name for name, box in self.baselines.items() if box.isChecked())
        variants = list(dict.fromkeys(own.but(**_BASELINES[name]) for name in ticked))
        if len(variants) < 2:
            raise bad_setting("Tick at least two different baselines.")
        self.session.need_selected()
        self._compare([(self.session.need_model(), one) for one in variants])

    def _models(self) -> None:
        self.session.need_selected()
        model, settings = self.session.need_model(), self.session.settings()
        if not self.second.currentData():
            raise bad_setting("Choose a second model.")
        self._compare(
            [(model, settings), (Model(Path(self.second.currentData()), model.options), settings)]
        )

    def _compare(self, variants: Sequence[tuple[Model, Settings]]) -> None:
        scene, (index, selected) = self.session.need_scene(), self.session.need_selected()
        frames, shared = self.session.frames(scene), self.shared.isChecked()

        def work() -> Work:
            from napari_yoru_explain.runs.figures import comparison_figure

            found = []
            for done, (model, settings) in enumerate(variants):
                asked = selected
                if model is not variants[0][0]:  # its box differs, and it may miss the animal
                    number = class_number(selected.class_name, model.get().info.class_names)
                    asked = replace(
                        selected, confidence=math.nan, candidate=None, class_id=number or 0
                    )
                steps = self.explainer.work(scene, model, settings, [(index, asked)])
                maps = yield from part_of(steps, settings.baseline_text, done, len(variants))
                found.append((maps.find(index, selected) or maps.on_frame(index)[0], maps.header))
            return comparison_figure(found, frames[index], shared_scale=shared)

        self.session.jobs.queue("Comparing", work(), partial(self.show_figure, "Side by side"))
