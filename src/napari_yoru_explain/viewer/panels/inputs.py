"""The source and the model, with the options that they are read and run with."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QSettings, Qt, QTimer
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel

from napari_yoru_explain.core.settings import DetectorOptions, Installation, SourceOptions
from napari_yoru_explain.runs.header import model_label
from napari_yoru_explain.viewer.panels.forms import Form
from napari_yoru_explain.viewer.panels.parts import Panel, folded, shrinkable, tip
from napari_yoru_explain.viewer.session import Session

_TYPING_MS = 700
_MODELS = "Models (*.pt *.onnx *.yaml *.yml);;All files (*)"


class InputsPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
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
            "Find the video…", "Show the maps over their video.", self._locate
        )
        names = sorted(
            DetectorOptions.model_fields, key=lambda name: name in Installation.model_fields
        )
        self.detector_form = Form(DetectorOptions, names)
        self.source_form = Form(SourceOptions, SourceOptions.model_fields)
        self.detector_form.offer("device", ["auto", "cpu", "cuda", "mps"])
        self.options = folded(
            "Model and source options", self.detector_form.native, self.source_form.native
        )
        self._memory = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "napari-yoru-explain"
        )
        remembered = {name: self._memory.value(name) or None for name in Installation.model_fields}
        self.detector_form.fill(Installation(**remembered), remembered)
        self._sources: list[Any] = []

        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(QLabel("Source"), 0, 0)
        grid.addWidget(self.source, 0, 1, 1, 2)
        grid.addWidget(QLabel("Model"), 1, 0)
        grid.addWidget(self.model, 1, 1)
        grid.addWidget(self.browse, 1, 2)
        grid.addWidget(self.locate, 2, 1, 1, 2)

        self._typing = QTimer(self, singleShot=True, interval=_TYPING_MS)
        self._typing.timeout.connect(self.guarded(self._hand_over))
        self.detector_form.changed.connect(self._on_typed)
        self.source_form.changed.connect(self._on_typed)
        self.source.activated.connect(self.guarded(self._on_source_chosen))
        self.model.activated.connect(self.guarded(self._on_model_chosen))
        session.listen(session.stage.sources_changed, self.list_sources)
        session.listen(session.stage.pixels_changed, self._on_typed)
        session.scene_changed.connect(self._on_scene)
        session.before_work, session.installation = self._hand_over, self._installation
        session.encoding = lambda: SourceOptions(**self.source_form.values()).encoding

    def _on_typed(self) -> None:
        self._typing.start()

    def _installation(self) -> dict[str, Any]:
        values = self.detector_form.values()
        return {name: values.get(name) for name in Installation.model_fields}

    def _hand_over(self) -> None:
        stage = self.session.stage
        if stage.scene is not None and (layer := stage.base(stage.scene)) in stage.sources():
            stage.use(stage.scene_of(layer))  # its pixels or contrast may have changed
        self._apply_options()

    def _apply_options(self) -> None:
        self._typing.stop()
        if self.session.scene is not None:
            self.session.scene.set_flip(SourceOptions(**self.source_form.values()).flip)
        options, path = DetectorOptions(**self.detector_form.values()), self.model.currentData()
        for name, value in self._installation().items():
            if self._memory.value(name, "") != (value or ""):
                self._memory.setValue(name, value or "")
        self.session.choose_model(Path(path) if path else None, options)

    def list_sources(self) -> None:
        stage, scene = self.session.stage, self.session.scene
        layers, others = stage.sources(), dict(scene.others) if scene else {}
        if scene is None and layers:
            self.session.jobs.attempt(lambda: stage.use(stage.scene_of(layers[-1])))
            if self.session.scene is not None:
                return
        shown = {layer.name for layer in layers}
        others = {name: opener for name, opener in others.items() if name not in shown}
        self._sources = [*layers, *others.values()]
        self.source.clear()
        self.source.addItems(
            [*(layer.name for layer in layers), *(f"Open {name}" for name in others)]
        )
        base = scene and stage.base(scene)
        self.source.setCurrentIndex(layers.index(base) if base in layers else -1)

    def _on_source_chosen(self) -> None:
        chosen, stage = self._sources[self.source.currentIndex()], self.session.stage
        if chosen in stage.sources():
            chosen.visible = True
            stage.use(stage.scene_of(chosen))
        else:
            self.session.open(chosen)

    def _on_scene(self) -> None:
        scene = self.session.scene
        self.list_sources()
        self.locate.setVisible(scene is not None and scene.locate is not None)
        if scene is None:
            return
        flips = SourceOptions(v_flip=scene.flip.vertical, h_flip=scene.flip.horizontal)
        self.source_form.fill(flips, ("v_flip", "h_flip"))
        if scene.options is not None:
            self.detector_form.fill(scene.options, ("conf", "nms_iou", "rgb_input"))
        if scene.settings is not None:
            self.session.settings_wanted.emit(scene.settings)
        for path in scene.models:
            self._list_model(path)
        current = self.model.currentData()
        if scene.models and (scene.options or not current or Path(current) not in scene.models):
            self.model.setCurrentIndex(self._list_model(scene.models[0]))
        scene.options = scene.settings = None  # from now on the user's choices stand
        self.session.jobs.attempt(self._apply_options)

    def _list_model(self, path: Path) -> int:
        if (place := self.model.findData(str(path))) < 0:
            self.model.addItem(model_label(path.parts), str(path))
            place = self.model.count() - 1
            self.model.setItemData(place, tip(str(path)), Qt.ItemDataRole.ToolTipRole)
        return int(place)

    def use_model(self, path: Path) -> None:
        self.model.setCurrentIndex(self._list_model(path.absolute()))
        self._on_model_chosen()

    def _on_model_chosen(self) -> None:
        """Choosing the same file reads it again, since it may have been trained anew."""
        self.session.model = None
        self._apply_options()

    def _locate(self) -> None:
        scene = self.session.scene
        if scene is not None and (locate := scene.locate) is not None:
            self.ask(
                "Where is the video?",
                lambda path: self.session.open(lambda: locate(path)),
                "All files (*)",
            )
