"""The Compare tab: the probe, several baselines or models side by side, and saved settings."""

from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox

from napari_yoru_explain.core.baselines import BASELINES
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.store.config import save_settings
from napari_yoru_explain.store.reading import load_settings
from napari_yoru_explain.viewer.actions.comparing import compare_baselines, compare_models
from napari_yoru_explain.viewer.widgets.panel import (
    Link,
    Panel,
    heading,
    label,
    row,
    tip,
)
from napari_yoru_explain.viewer.widgets.probe import Probe
from napari_yoru_explain.viewer.widgets.second_model import SecondModel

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
        self.second = SecondModel(link)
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
            self.second,
            self.by_model,
            self.shared,
            heading("Settings"),
            row(save, load),
        )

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
        compare_baselines(self.commands, variants, self.shared.isChecked(), self.show_figure)

    def _models(self) -> None:
        self.commands.catch_up()
        if (second := self.state.second_model()) is None:
            raise bad_setting("Choose a second model.")
        compare_models(self.commands, second, self.shared.isChecked(), self.show_figure)
