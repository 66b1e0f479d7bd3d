"""The built-in sample in napari."""

from pathlib import Path
from typing import Any

import napari

from napari_yoru_explain.sample.video import PAIRED_FRAME, sample_video
from napari_yoru_explain.viewer.io.opening import open_scene
from napari_yoru_explain.viewer.workspace import layers_for_napari


def sample_data() -> list[Any]:
    scene = open_scene(sample_video())
    scene.index = PAIRED_FRAME
    return layers_for_napari(scene)


def start_demo(viewer: Any, runs: Path | None = None) -> Any:
    """Open the sample and the widget, and explain the pair as soon as it has been detected."""
    viewer.open_sample("napari-yoru-explain", "flies")
    _, widget = viewer.window.add_plugin_dock_widget("napari-yoru-explain")
    actions, state = widget.link.actions, widget.link.actions.state
    state.chosen_runs_folder = runs

    def explain_the_pair() -> None:
        scene = state.scene
        if scene is not None and (boxes := scene.boxes(scene.index)):
            state.changed.disconnect(explain_the_pair)
            viewer.reset_view()  # the dock has taken its room by now
            scene.select(min(boxes, key=lambda one: one.class_id))
            actions.workers.attempt(actions.explaining.explain_selected)

    state.changed.connect(explain_the_pair)
    return widget


def show_demo(runs: Path | None) -> None:
    viewer = napari.Viewer(title="YORU Explain")
    viewer.window.resize(1340, 700)
    start_demo(viewer, runs)
    napari.run()
