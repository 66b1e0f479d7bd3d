"""The source and the model, with the options that they are read and run with."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSettings, Qt
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel

from napari_yoru_explain.core.settings import DetectorOptions, Installation
from napari_yoru_explain.store.header import model_label
from napari_yoru_explain.viewer.widgets.forms import Form
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, folded, shrinkable, tip

_MODELS = "Models (*.pt *.onnx *.yaml *.yml);;All files (*)"


class InputsPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.source = shrinkable(
            QComboBox(toolTip=tip("The image layer to work on, or a video to open."))
        )
        self.model = shrinkable(QComboBox(toolTip=tip("The detector. A project's are listed.")))
        self.source.setPlaceholderText("Drop a YORU project or video on napari")
        self.model.setPlaceholderText("Choose a trained model")
        self.browse = self.button(
            "…", "Choose a model file.", lambda: self.ask("Model", self.use_model, _MODELS)
        )
        self.locate = self.button(
            "Find the video…", "Show the maps over their video.", self._ask_for_video
        )
        self.accept = self.button(
            "Use the network share",
            "Look for the run's files on the machine that it names.",
            partial(self._reopen, allow_network=True),
        )
        remembered = list(Installation.model_fields)
        names = sorted(DetectorOptions.model_fields, key=remembered.__contains__)
        self._memory = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "napari-yoru-explain"
        )
        self.state.detector_options.set(
            **{name: self._memory.value(name, "") for name in remembered}
        )
        self.detector_form = Form(link, self.state.detector_options, names)
        self.source_form = Form(link, self.state.source_options)
        self.detector_form.offer("device", ["auto", "cpu", "cuda", "mps"])
        self.options = folded(
            "Model and source options", self.detector_form.native, self.source_form.native
        )
        self._sources: list[Any] = []

        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(QLabel("Source"), 0, 0)
        grid.addWidget(self.source, 0, 1, 1, 2)
        grid.addWidget(QLabel("Model"), 1, 0)
        grid.addWidget(self.model, 1, 1)
        grid.addWidget(self.browse, 1, 2)
        grid.addWidget(self.locate, 2, 1, 1, 2)
        grid.addWidget(self.accept, 3, 1, 1, 2)

        self.source.activated.connect(self.guarded(self._on_source_chosen))
        self.model.activated.connect(self.guarded(self._on_model_chosen))
        link.listen(self.state.detector_options.changed, self._remember_installation)
        for signal in (
            self.canvas.sources_changed,
            self.state.scene_changed,
            self.state.model_changed,
        ):
            link.listen(signal, self._show)
        self._show()

    def _remember_installation(self) -> None:
        for name in Installation.model_fields:
            value = str(self.state.detector_options[name] or "")
            if self._memory.value(name, "") != value:
                self._memory.setValue(name, value)

    def _show(self) -> None:
        scene, layers = self.state.scene, self.canvas.sources()
        shown = {layer.name for layer in layers}
        others = {k: v for k, v in (scene.others if scene else {}).items() if k not in shown}
        self._sources = [*layers, *others.values()]
        self.source.clear()
        self.source.addItems([*(one.name for one in layers), *(f"Open {name}" for name in others)])
        base = scene and self.canvas.base(scene)
        self.source.setCurrentIndex(layers.index(base) if base in layers else -1)

        paths, model = self.state.model_paths, self.state.model
        self.model.clear()
        for place, path in enumerate(paths):
            self.model.addItem(model_label(path.parts))
            self.model.setItemData(place, tip(str(path)), Qt.ItemDataRole.ToolTipRole)
        self.model.setCurrentIndex(paths.index(model.path) if model else -1)

        is_absent = scene is not None and scene.frames.kind == "absent"
        was_a_file = scene is not None and all(maps.record.kind != "layer" for maps in scene.maps)
        self.locate.setVisible(is_absent and was_a_file)
        self.accept.setVisible(scene is not None and scene.is_on_network)

    def _on_source_chosen(self) -> None:
        chosen = self._sources[self.source.currentIndex()]
        if chosen in self.canvas.sources():
            chosen.visible = True
            self.canvas.use_layer(chosen)
        else:
            self.commands.open(chosen)

    def use_model(self, path: Path) -> None:
        self.state.choose_model(path.absolute())

    def _on_model_chosen(self) -> None:
        self.use_model(self.state.model_paths[self.model.currentIndex()])

    def _ask_for_video(self) -> None:
        self.ask("Where is the video?", lambda path: self._reopen(videos=(path,)), "All files (*)")

    def _reopen(self, **known: Any) -> None:
        scene = self.state.require_scene()
        if scene.reopen is not None:
            self.commands.open(partial(scene.reopen, replace(scene.where, **known)))
