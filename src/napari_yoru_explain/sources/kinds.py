"""Tell files apart by name. Quick, and light to import: napari asks about all that is dropped."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from napari_yoru_explain.core.errors import reading

REPORT_RECORD = "report.json"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (
    *(".mp4", ".avi", ".mov", ".mkv", ".m4v", ".wmv", ".mpg", ".mpeg", ".webm", ".mts", ".m2ts"),
    *(".m2t", ".ts", ".mj2", ".mxf", ".dv", ".flv", ".3gp", ".asf", ".vob", ".ogv", ".y4m"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".m2v"),
)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) and not name.startswith(".")


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")


def is_class_list(name: str) -> bool:
    is_list = name.lower() == "classes.txt" or name.lower().endswith((".names", ".labels"))
    return is_list and not name.startswith(".")


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort fly_2 before fly_10."""

    def key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    return sorted(names, key=key)


def images_in(folder: Path) -> list[Path]:
    with reading(folder):
        names = [one.name for one in os.scandir(folder) if is_image(one.name)]
    return [folder / name for name in in_natural_order(names)]


def names_in(folder: Path) -> list[str]:
    """List what is in a folder, which is nothing if it cannot be read."""
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


def entry(folder: Path, name: str) -> Path | None:
    """The folder's file or subfolder of this name, in any letter case, as on Windows."""
    if (folder / name).exists():
        return folder / name
    same = (one for one in names_in(folder) if one.casefold() == name.casefold())
    return next((folder / one for one in same), None)


def is_run(folder: Path) -> bool:
    return all(
        (folder / name).is_file() for name in ("manifest.json", "config.json", "results.csv")
    )


def is_report(folder: Path) -> bool:
    return (folder / REPORT_RECORD).is_file() and (folder / "runs").is_dir()
