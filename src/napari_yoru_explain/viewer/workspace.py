"""Each viewer has one state and one set of layers that follow it, with or without a dock."""

import warnings
import weakref
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
from napari.utils import progress

from napari_yoru_explain.viewer.canvas.layer_sync import LayerSync
from napari_yoru_explain.viewer.canvas.layers import LayerData, scene_layers
from napari_yoru_explain.viewer.io.opening import open_scene
from napari_yoru_explain.viewer.state.dock_state import DockState
from napari_yoru_explain.viewer.state.scene import Scene
from napari_yoru_explain.viewer.workarounds import real_viewer

if TYPE_CHECKING:
    from napari_yoru_explain.viewer.actions.actions import Actions

_workspaces: dict[int, "Workspace"] = {}


class Workspace:
    """Docks that are open at once share everything. Their choices go with the last one."""

    def __init__(self, viewer: Any) -> None:
        self.state = DockState()
        self.canvas = LayerSync(viewer, self.state)
        self._actions: Actions | None = None
        self._docks = 0

    @classmethod
    def of(cls, viewer: Any) -> "Workspace":
        viewer = real_viewer(viewer)
        if id(viewer) not in _workspaces:
            _workspaces[id(viewer)] = cls(viewer)
            weakref.finalize(viewer, _workspaces.pop, id(viewer), None)
        return _workspaces[id(viewer)]

    def open_dock(self) -> "Actions":
        from napari_yoru_explain.viewer.actions.actions import Actions

        self._docks += 1
        self._actions = self._actions or Actions(self.state, self.canvas)
        return self._actions

    def close_dock(self) -> None:
        self._docks -= 1
        if not self._docks and self._actions is not None:
            self._actions.close()
            self._actions = None
            self.state.forget_choices()


def read_for_napari(path: Path) -> list[LayerData]:
    """Open a path with the dock's text encoding. A video that must be decoded first shows a bar."""
    viewer, encoding = napari.current_viewer(), "utf-8"
    if viewer is not None:
        encoding = Workspace.of(viewer).state.source_options.options().encoding
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress(total=100, desc=f"Reading {path.name}")))

        def on_progress(share: float) -> None:
            if (step := int(100 * share) - bar().n) > 0:
                bar().update(step)

        return layers_for_napari(open_scene(path, encoding, on_progress))


def layers_for_napari(scene: Scene) -> list[LayerData]:
    """What a reader returns. The viewer that is about to show it is made ready for it."""
    if viewer := napari.current_viewer():
        Workspace.of(viewer)
    if scene.note:
        warnings.warn(scene.note, stacklevel=1)
    return scene_layers(scene)
