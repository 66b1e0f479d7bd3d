"""A YOLO data set's YAML file: its classes, and where the images of each split are."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.sources.kinds import entry, is_class_list, is_image, is_yaml, names_in
from napari_yoru_explain.sources.label_lines import LabelStyle
from napari_yoru_explain.sources.layout import SPLITS, image_folders, images_under, label_folders
from napari_yoru_explain.sources.text_files import read_lines, read_yaml

_USUAL_NAMES = ("config.yaml", "data.yaml", "dataset.yaml")
_MAX_FILES_TRIED = 8


@dataclass(frozen=True)
class DataSet:
    file: Path
    settings: dict[str, Any]

    @classmethod
    def read(cls, file: Path) -> "DataSet | None":
        """Give None for a YAML file of another kind."""
        settings = read_yaml(file)
        is_usual = is_usual_name(file)
        describes = "names" in settings and (is_usual or any(key in settings for key in SPLITS))
        return cls(file, settings) if describes else None

    @classmethod
    def at(cls, folder: Path) -> "DataSet | None":
        for file in yaml_files(folder):
            with suppress(ExplainError):
                if found := cls.read(file):
                    return found
        return None

    def class_names(self) -> dict[int, str]:
        names = self.settings["names"] or []
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        found = {
            int(number): name
            for number, name in pairs
            if _is_number(str(number)) and isinstance(name, str)
        }
        if isinstance(names, str) or len(found) != len(names):
            raise bad_data(f"{self.file}: names must list the classes, one to a line.")
        return found

    def label_style(self) -> LabelStyle:
        is_obb = str(self.settings.get("obb")).lower() == "true"
        task = str(self.settings.get("task") or ("obb" if is_obb else ""))
        sides = _texts(self.settings.get("kpt_shape"))
        shape = [int(side) for side in sides if _is_number(side)]
        return LabelStyle(task, math.prod(shape) if len(shape) == 2 else 0)

    def images(self) -> dict[Path, str]:
        """Give the images that it names, each with its split. One in two splits has the first."""
        found: dict[Path, str] = {}
        for split in SPLITS:
            for written in _texts(self.settings.get(split)):
                for file in self._images_at(written):
                    found.setdefault(file, split)
        return found

    def _images_at(self, written: str) -> Iterator[Path]:
        path = self._find(written, self.file.parent)
        if path is None or path in self.file.parent.parents:  # that could be the whole disk
            return
        if path.is_dir():
            yield from images_under(path)
        elif path.suffix.lower() == ".txt":
            listed = (self._find(line, path.parent) for line in read_lines(path) if line)
            yield from (file for file in listed if file and is_image(file.name))

    def _find(self, written: str, near: Path) -> Path | None:
        """Look within the data set first, since its paths go stale when it is copied."""
        parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", "..")]
        root = "".join(_texts(self.settings.get("path"))[:1])
        endings = (near.joinpath(*parts[start:]) for start in range(len(parts)))
        # On Windows, an ending that begins with a drive would lead out of the data set.
        inside = (path for path in endings if path.is_relative_to(near) and os.path.exists(path))  # noqa: PTH110
        found = next(inside, None) or _as_written(near, root, written)
        return found and Path(os.path.normpath(found))


def _as_written(near: Path, *written: str) -> Path | None:
    """Give the path if it exists. A network share is not looked at, which would contact it."""
    parts = [part.replace("\\", "/") for part in written]
    path = near.joinpath(*parts)
    is_local = not any(part.startswith(("//", "/??/")) for part in parts)
    return path if is_local and os.path.exists(path) else None  # noqa: PTH110


def is_data_set(folder: Path) -> bool:
    """Tell quickly whether a folder has YOLO's subfolders, with labels or a list of classes."""
    if not (folders := image_folders(folder)):
        return DataSet.at(folder) is not None
    has_labels = len(label_folders(entry(folders[0], "images") or folders[0])) > 1
    return has_labels or lists_classes(folder)


def lists_classes(folder: Path) -> bool:
    return any(map(is_class_list, names_in(folder))) or DataSet.at(folder) is not None


def yaml_files(folder: Path) -> list[Path]:
    """List a folder's first few YAML files, those with a data set's usual names before others."""
    names = sorted(filter(is_yaml, names_in(folder)))
    names.sort(key=lambda name: name.lower() not in _USUAL_NAMES)
    return [folder / name for name in names[:_MAX_FILES_TRIED]]


def is_usual_name(file: Path) -> bool:
    return file.name.lower() in _USUAL_NAMES


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 9


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [one for one in values if isinstance(one, str) and one not in ("", "null", "~")]
