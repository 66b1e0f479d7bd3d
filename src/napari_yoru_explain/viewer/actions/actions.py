"""Everything that a dock's widgets and keys can start."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QCoreApplication, QTimer

from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import read_detections
from napari_yoru_explain.store.locating import Whereabouts
from napari_yoru_explain.viewer.actions.detecting import Detecting
from napari_yoru_explain.viewer.actions.explaining import Explaining
from napari_yoru_explain.viewer.actions.keys import bound_keys
from napari_yoru_explain.viewer.actions.stepping import Stepping
from napari_yoru_explain.viewer.actions.workers import Workers
from napari_yoru_explain.viewer.canvas.layer_sync import LayerSync
from napari_yoru_explain.viewer.state.dock_state import DockState
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.scene import Scene

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

_TYPING_MS = 700


class Actions:
    def __init__(self, state: DockState, canvas: LayerSync) -> None:
        self.state, self.canvas, self.workers = state, canvas, Workers()
        self._closing = ExitStack()
        self.detecting = Detecting(self)
        self.explaining = Explaining(self)
        self.stepping = Stepping(self)
        self._typing = QTimer(singleShot=True, interval=_TYPING_MS)
        self._typing.timeout.connect(partial(self.workers.attempt, self.catch_up))
        for typed in (state.detector_options, state.source_options):
            self.listen(typed.changed, self._on_typed)
        self.listen(canvas.pixels_changed, self._on_typed)
        self.listen(canvas.sources_changed, self._use_any_source)
        self.listen(QCoreApplication.instance().aboutToQuit, self.workers.close)
        self._closing.enter_context(bound_keys(self))
        self.workers.soon(self._begin)

    def _begin(self) -> None:
        self._use_any_source()
        if self.state.scene is not None:
            self.state.take_choices_of(self.state.scene)
        self.detecting.follow_state()

    def listen(self, signal: Any, slot: Callable[..., object]) -> None:
        """Connect to a signal that outlives these actions."""
        signal.connect(slot)
        self._closing.callback(signal.disconnect, slot)

    def close(self) -> None:
        self._typing.stop()
        self.workers.close()
        self._closing.close()
        if self.canvas.viewer is not None:
            self.canvas.pointer.set_tool(None)

    def _on_typed(self) -> None:
        self._typing.start()

    def _use_any_source(self) -> None:
        if self.state.scene is None and (layers := self.canvas.sources()):
            self.workers.attempt(partial(self.canvas.use_layer, layers[-1]))

    def catch_up(self) -> None:
        """Take in what the user has typed or done to the source. Each request starts with this."""
        self._typing.stop()
        self.canvas.refresh_source()
        self.state.apply_options()

    def model_for(self, scene: Scene, maps: MapSet) -> tuple["Detector | None", Whereabouts]:
        """The loaded model if it is that run's, and what is known of where the run's files are."""
        detector, model = self.state.detector, maps.header.model
        if detector is None or detector.info.sha256 != model.sha256:
            return None, scene.where
        is_the_same = not model.difference_from(detector.info)
        return detector if is_the_same else None, replace(scene.where, model=detector.info.path)

    def open(self, opener: Callable[[], Scene]) -> None:
        self.state.said.emit("Opening…")
        self.workers.latest("open", opener, self.canvas.show)

    def load_table(self, path: Path) -> None:
        scene, encoding = self.state.require_scene(), self.state.source_options.options().encoding

        def show(table: DetectionTable) -> None:
            scene.set_file(table, use=True)
            self.canvas.show_boxes(scene)
            self.state.said.emit(
                f"{counted(len(table), 'detection')} in {table.name}. {table.note}"
            )

        self.workers.latest("table", partial(read_detections, path, scene.frames, encoding), show)
