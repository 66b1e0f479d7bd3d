"""napari asks about everything that is dropped on it, so what is foreign is declined at once."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.sources.kinds import entry, is_image, is_report, is_run, is_video, is_yaml

Paths = str | os.PathLike[str] | Sequence[str]


def get_reader(path: Paths) -> Callable[[Paths], list[Any]] | None:
    try:
        return read if all(_is_ours(one) for one in _listed(path)) else None
    except (ExplainError, OSError):
        return None


def read(path: Paths) -> list[Any]:
    from napari_yoru_explain.viewer.workspace import read_for_napari

    return [layer for one in _listed(path) for layer in read_for_napari(one)]


def _listed(path: Paths) -> list[Path]:
    return [Path(path)] if isinstance(path, str | os.PathLike) else [Path(one) for one in path]


def _is_ours(path: Path) -> bool:
    name = path.name.lower()
    if path.is_dir():
        if is_run(path) or is_report(path) or _is_project(path):
            return True
        with os.scandir(path) as entries:
            if any(is_image(one.name) for one in entries):
                return True
        return _is_data_set(path)
    if name == "manifest.json":
        return is_run(path.parent)
    if name == "project.json":
        return _is_project(path.parent)
    if name == "config.yaml":
        return _is_project(path.parent) or _is_data_set(path.parent)
    if is_yaml(name):
        from napari_yoru_explain.sources.data_set import DataSet
        from napari_yoru_explain.sources.project import is_condition_file

        return is_condition_file(path) or DataSet.read(path) is not None
    if name.endswith(".csv"):
        from napari_yoru_explain.sources.yoru_csv import is_detection_file

        return is_detection_file(path)
    if name.endswith((".tif", ".tiff", ".npz")):
        from napari_yoru_explain.store.stacks import is_stack

        return is_stack(path)
    if name.endswith(".ts"):  # TypeScript and Qt's translations have this suffix too
        with path.open("rb") as file:
            return b"\0" in file.read(4096)
    return is_video(name)


def _is_data_set(folder: Path) -> bool:
    from napari_yoru_explain.sources.data_set import is_data_set

    return is_data_set(folder)


def _is_project(folder: Path) -> bool:
    if entry(folder, "config.yaml"):
        from napari_yoru_explain.sources.project import Project

        if Project.at(folder):
            return True
    if (folder / "project.json").is_file():
        from napari_yoru_explain.sources.explain_project import ExplainProject

        return ExplainProject.at(folder) is not None
    return False
