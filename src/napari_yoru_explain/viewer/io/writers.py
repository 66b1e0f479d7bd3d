"""napari's File menu: save what the chosen layers stand for, not just the frame that is shown."""

from pathlib import Path
from typing import Any

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.export.exports import export, write_table
from napari_yoru_explain.store.copying import copy_run
from napari_yoru_explain.viewer.canvas.layers import Part, part_of
from napari_yoru_explain.viewer.io.exporting import maps_to_export, table_to_export
from napari_yoru_explain.viewer.state.map_set import MapSet


def _part(layers: list[Any]) -> Part:
    """A map layer if one is among them, else any layer of ours."""
    found = (part_of(data, attributes.get("metadata")) for data, attributes, _ in layers)
    parts = list(filter(None, found))
    if not parts:
        raise bad_data("None of these layers comes from YORU Explain: choose another file type.")
    maps = [part for part in parts if part.maps is not None]
    return next((p for p in maps if p.maps is p.scene.active), None) or (maps or parts)[0]


def _maps(part: Part) -> MapSet:
    maps = part.maps or part.scene.active
    if maps is None:
        raise bad_data("There is no map to save: explain a detection first.")
    return maps


def write_maps(path: str, layers: list[Any]) -> list[str]:
    part = _part(layers)
    finish(export(maps_to_export(part.scene, _maps(part), Path(path)), Path(path)))
    return [path]


def write_detections(path: str, layers: list[Any]) -> list[str]:
    scene = _part(layers).scene
    write_table(Path(path), table_to_export(scene), scene.frames)
    return [path]


def write_run(path: str, layers: list[Any]) -> list[str]:
    maps = _maps(_part(layers))
    if maps.has_unsaved:
        raise bad_data("Some of these maps have no folder yet: press Save the run… in the dock.")
    if maps.folder is None:
        raise bad_data("A stack of maps holds too little to be saved as a run.")
    copy_run(maps.folder, Path(path))
    return [path]
