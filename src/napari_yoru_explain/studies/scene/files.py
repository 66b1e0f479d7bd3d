"""Write the scene test's folder."""

import os
from dataclasses import replace
from pathlib import Path

from napari_yoru_explain.core.errors import writing
from napari_yoru_explain.core.files import complete_file, sha256
from napari_yoru_explain.export.figures import figure_bytes
from napari_yoru_explain.store.arrays import json_text, png_bytes
from napari_yoru_explain.store.header import dated_name
from napari_yoru_explain.store.paths import refuse_occupied
from napari_yoru_explain.studies.saving import write_rows
from napari_yoru_explain.studies.scene.result import SceneResult
from napari_yoru_explain.studies.scene.rows import AnimalRow, PartRow, SummaryRow, TrialRow
from napari_yoru_explain.studies.scene.sampling import source_id
from napari_yoru_explain.studies.scene.sheet import DPI, scene_sheet

SHEET = "scene.png"
_OF_THE_MANIFEST = {
    "schema_version",
    "program",
    "created",
    "software",
    "hardware",
    "model",
    "inputs",
}


def new_folder_in(runs: Path) -> Path:
    return runs / dated_name("scene")


def refuse_unusable(folder: Path) -> None:
    """Say before the test, and not after it, that its folder cannot be written."""
    refuse_occupied(folder)
    with writing(folder):
        nearest = next((one for one in (folder, *folder.absolute().parents) if one.exists()), None)
        if nearest is None or not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise OSError(f"{nearest or folder.anchor} is no folder that may be written to")


def save_scene(result: SceneResult, folder: Path) -> SceneResult:
    """The folder must be new or empty. Its summary is written last."""
    given = result.options.arena_picture
    record = {
        "kind": "yoru-explain-scene-test",
        **result.header.manifest.model_dump(include=_OF_THE_MANIFEST),
        "options": result.options.model_dump(mode="json"),
        "arena_picture_sha256": given and sha256(given),
        "findings": result.findings,
        "notes": result.notes,
    }
    files = {
        SHEET: figure_bytes(scene_sheet(result), dpi=DPI),
        "scene.txt": f"{result.text}\n".encode(errors="backslashreplace"),
        "scene.json": json_text(record, indent=1).encode(errors="backslashreplace"),
    }
    for source, arena in result.survey.arenas.items():
        if arena.picture is not None:
            files[f"arenas/{source_id(source)}.png"] = png_bytes(arena.picture)
    refuse_occupied(folder)
    for name, content in files.items():
        with complete_file(folder / name) as draft:
            draft.write_bytes(content)
    if result.arena_map is not None:
        write_rows(folder, "scene_map.csv", PartRow, result.arena_map.rows)
    write_rows(folder, "scene_animals.csv", AnimalRow, [one.row for one in result.animals])
    write_rows(folder, "scene.csv", TrialRow, result.rows)
    write_rows(folder, "scene_summary.csv", SummaryRow, result.summary)
    return replace(result, folder=folder.absolute())
