"""The Compare tab: the probe, several baselines or models side by side, and saved settings."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_yoru_explain.core.baselines import BASELINES
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.store.config import save_settings
from napari_yoru_explain.store.header import model_label
from napari_yoru_explain.store.reading import load_settings
from napari_yoru_explain.viewer.actions.comparing import compare_baselines, compare_models
from napari_yoru_explain.viewer.widgets.panel import (
    Link,
    Panel,
    heading,
    label,
    row,
    shrinkable,
    tip,
)
from napari_yoru_explain.viewer.widgets.probe import Probe

_BASELINES: dict[str, dict[str, Any]] = {
    "colour": {"baseline": "constant"},
    "black": {"baseline": "constant", "color": "#000000"},
    **{name: {"baseline": name} for name in sorted(BASELINES) if name != "constant"},
}
_TICKED = ("colour", "black", "blur")


class ComparePanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.probe = Probe(link)
        self.baselines = {name: QCheckBox(name, checked=name in _TICKED) for name in _BASELINES}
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
            "One colour scale for all", checked=True, toolTip=tip("Otherwise each map has its own.")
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
        link.listen(self.state.model_changed, self._list_models)
        self._list_models()

    def _list_models(self) -> None:
        scene, model = self.state.scene, self.state.model
        for path in reversed(scene.models if scene else ()):
            if model is None or path != model.path:
                self.offer_model(path)

    def offer_model(self, path: Path) -> None:
        if self.second.findData(str(path)) < 0:
            self.second.addItem(model_label(path.parts), str(path))
        self.second.setCurrentIndex(self.second.findData(str(path)))

    def save_to(self, path: Path) -> None:
        save_settings(self.state.settings.options(), path)
        self.state.said.emit(f"Saved {path}.")

    def load_from(self, path: Path) -> None:
        self.state.settings.fill(load_settings(path))
        self.state.said.emit(f"The settings are those of {path}.")

    def _baselines(self) -> None:
        self.commands.catch_up()
        own = self.state.settings.options().but(method="occlusion")
        ticked = (name for name, box in self.baselines.items() if box.isChecked())
        variants = list(dict.fromkeys(own.but(**_BASELINES[name]) for name in ticked))
        if len(variants) < 2:
            raise bad_setting("Tick at least two different baselines.")
        show = partial(self.show_figure, "Side by side")
        compare_baselines(self.commands, variants, self.shared.isChecked(), show)

    def _models(self) -> None:
        self.commands.catch_up()
        if not self.second.currentData():
            raise bad_setting("Choose a second model.")
        show = partial(self.show_figure, "Side by side")
        compare_models(
            self.commands, Path(self.second.currentData()), self.shared.isChecked(), show
        )
