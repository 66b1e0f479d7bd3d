"""Tell files apart by name. Quick, and light to import: napari asks about all that is dropped."""

import os
from pathlib import Path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".wmv", ".mpg", ".mpeg", ".webm", ".mts")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) and not name.startswith(".")


def entry(folder: Path, name: str) -> Path | None:
    """The folder's file or subfolder of this name, in any letter case, as on Windows."""
    if (folder / name).exists():
        return folder / name
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except OSError:
        return None
    return next((folder / one for one in names if one.casefold() == name.casefold()), None)


def is_run(folder: Path) -> bool:
    return all(
        (folder / name).is_file() for name in ("manifest.json", "config.json", "results.csv")
    )
