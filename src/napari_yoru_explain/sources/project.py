"""A YORU project folder. The paths in its config.yaml go stale, so only its layout is used."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from napari_yoru_explain.core.errors import ExplainError, bad_data, reading
from napari_yoru_explain.core.files import relocate
from napari_yoru_explain.sources.kinds import entry, is_video

LABELLED = "all_label_images"
_OWN_KEYS = {"system_ver", "yaml_path", "YOLO_ver", "add_class_info_date"}
_MAX_YAML_BYTES = 1_000_000
_NO_VIDEOS_IN = {LABELLED, "train", "val", "runs"}


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value stays text, so a class called `no` is not False, and no tag does anything."""
    with reading(path, RecursionError):
        if path.stat().st_size > _MAX_YAML_BYTES:
            raise bad_data(f"{path} is larger than the limit of 1 MB for a YAML file.")
        try:
            content = yaml.load(path.read_text("utf-8-sig").expandtabs(2), yaml.BaseLoader)
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            if isinstance(error, UnicodeError):
                raise
            mark = getattr(error, "problem_mark", None)
            where = f", line {mark.line + 1}" if mark else ""
            reason = getattr(error, "problem", None) or "it holds a character that YAML forbids"
            raise bad_data(f"{path}{where} is not valid YAML: {reason}.") from error
    if not isinstance(content, dict):
        raise bad_data(f"{path} holds no settings.")
    return content


@dataclass(frozen=True)
class Project:
    folder: Path

    @classmethod
    def at(cls, folder: Path) -> "Project | None":
        config = entry(folder, "config.yaml")
        if config is None:
            return None
        try:
            is_project = entry(folder, LABELLED) or _OWN_KEYS & read_yaml(config).keys()
        except ExplainError:
            return None
        return cls(folder) if is_project else None

    @classmethod
    def around(cls, path: Path) -> "Project | None":
        """The project that a video or a folder of images lies in."""
        return next(filter(None, map(cls.at, [path, *path.parents[:4]])), None)

    def class_names(self) -> dict[int, str]:
        config = entry(self.folder, "config.yaml") or self.folder / "config.yaml"
        names = read_yaml(config).get("names") or []
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        found = {
            int(k): v
            for k, v in pairs
            if str(k).isdecimal() and len(str(k)) < 9 and isinstance(v, str)
        }
        if isinstance(names, str) or len(found) != len(names):
            raise bad_data(f"{config}: names must list the classes, one to a line.")
        return found

    def image_folders(self) -> list[list[Path]]:
        """Where its frames may be, in order of preference."""
        labelled = entry(self.folder, LABELLED)
        splits = [self.folder / split / "images" for split in ("train", "val")]
        return [[labelled] if labelled else [], [folder for folder in splits if folder.is_dir()]]

    def models(self) -> list[Path]:
        """Trained weights: every `best` before any other, and the newest first."""
        patterns = ("*/weights/*.pt", "*/*_best.pt", "*/*_last.pt", "*/weights/*.onnx", "*.onnx")
        found = [path for p in patterns for path in self.folder.glob(p) if path.is_file()]
        return sorted(
            (path for path in found if not path.name.startswith(".")),
            key=lambda path: (not path.name.endswith("best.pt"), -path.stat().st_mtime, path),
        )

    def videos(self) -> list[Path]:
        return sorted(_videos(self.folder, 3))


def _videos(folder: Path, depth: int) -> Iterator[Path]:
    _, folders, files = next(os.walk(folder), ("", [], []))
    yield from (folder / name for name in files if is_video(name) and "_render_." not in name)
    for name in folders if depth else ():
        if name not in _NO_VIDEOS_IN and not name.startswith("."):
            yield from _videos(folder / name, depth - 1)


def is_condition_file(path: Path) -> bool:
    section = read_yaml(path).get("model")
    return isinstance(section, dict) and "yolo_model_path" in section


def condition_model(path: Path) -> Path:
    """The model that a real-time condition file names."""
    section = read_yaml(path).get("model")
    written = section.get("yolo_model_path") if isinstance(section, dict) else None
    if not isinstance(written, str) or not written:
        raise bad_data(f"{path} is no real-time condition file: it has no model.yolo_model_path.")
    model = relocate(written, path.parent)
    if model is None or not model.is_file():
        raise bad_data(f"{path} names the model {written}, which is not here: choose it yourself.")
    return model


def model_file(path: Path) -> Path:
    """The path itself, unless it is a condition file."""
    return condition_model(path) if path.suffix.lower() in (".yaml", ".yml") else path
