"""Copy a run folder, this program's or YORU-Explain's."""

import shutil
from contextlib import suppress
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.files import complete_folder, relative_path
from napari_yoru_explain.sources.explain_project import objects, read_json
from napari_yoru_explain.store.arrays import json_text
from napari_yoru_explain.store.locating import find_model, find_source
from napari_yoru_explain.store.paths import refuse_occupied
from napari_yoru_explain.store.reading import SavedRun, open_run


def copy_run(folder: Path, target: Path) -> None:
    """The copy is complete or absent, and points at the same video and model."""
    refuse_occupied(target)
    run = open_run(folder)
    if target.resolve().is_relative_to(folder.resolve()):
        raise bad_data(f"{target} lies inside the run that is to be copied.")
    with complete_folder(target) as draft:
        _copy_tree(run.folder, draft)
        (draft / "manifest.json").write_text(_manifest_for(run, target), "utf-8")


def _copy_tree(folder: Path, target: Path) -> None:
    """Unlike `shutil.copytree`, it stops at the first failure and raises that one."""
    target.mkdir(exist_ok=True)
    for path in folder.iterdir():
        if path.name in ("run.lock", "manifest.json") or path.name.startswith(".draft-"):
            continue
        if path.is_dir() and not path.is_symlink():
            _copy_tree(path, target / path.name)
        else:
            shutil.copyfile(path, target / path.name, follow_symlinks=False)


def _manifest_for(run: SavedRun, target: Path) -> str:
    """The manifest in its own layout, with only the relative paths changed."""
    manifest = read_json(run.folder / "manifest.json")
    for item, record in zip(
        objects(manifest.get("inputs")), run.header.manifest.inputs, strict=False
    ):
        with suppress(ExplainError):
            item["relative_path"] = relative_path(find_source(run, record), target)
    with suppress(ExplainError):
        manifest["model"]["relative_path"] = relative_path(find_model(run), target)
    return json_text(manifest, indent=1)
