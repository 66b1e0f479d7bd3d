"""A YORU project folder. The paths in its config.yaml go stale, so only its layout is used."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_data, reading
from napari_yoru_explain.core.files import relocate
from napari_yoru_explain.sources.kinds import entry, is_video, is_yaml
from napari_yoru_explain.sources.text_files import read_yaml

LABELLED = "all_label_images"
_OWN_KEYS = {"system_ver", "yaml_path", "YOLO_ver", "add_class_info_date"}
_MODEL_KEY = re.compile(rb"yolo_model_path[\"']?\s*:")
_BYTES_SEARCHED = 65_536
_NO_VIDEOS_IN = {LABELLED, "train", "val", "runs"}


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

    @property
    def config(self) -> Path:
        return entry(self.folder, "config.yaml") or self.folder / "config.yaml"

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
    """Tell by a key, which has the same bytes in every encoding that YORU reads."""
    with reading(path), path.open("rb") as file:
        return _MODEL_KEY.search(file.read(_BYTES_SEARCHED)) is not None


def condition_model(path: Path, encoding: str = "utf-8") -> Path:
    """The model that a real-time condition file names."""
    section = read_yaml(path, encoding).get("model")
    written = section.get("yolo_model_path") if isinstance(section, dict) else None
    if not isinstance(written, str) or not written:
        raise bad_data(f"{path} is no real-time condition file: it has no model.yolo_model_path.")
    model = relocate(written, path.parent)
    if model is None or not model.is_file():
        raise bad_data(f"{path} names the model {written}, which is not here: choose it yourself.")
    return model


def model_file(path: Path, encoding: str = "utf-8") -> Path:
    """The path itself, unless it is a condition file."""
    return condition_model(path, encoding) if is_yaml(path.name) else path
