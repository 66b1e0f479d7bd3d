"""YOLO's conventions for the folders of images, their labels and their splits."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from napari_yoru_explain.sources.kinds import entry, images_in, in_natural_order

SPLITS = ("train", "val", "test")
_SPLIT_FOLDER = re.compile(r"(?:obj_)?(train|val|test)(?:ing|id|idation)?\d*(?:_data)?")


def split_named(folder: Path) -> str:
    """Give the split that a folder such as `valid`, `train2017` or `obj_train_data` holds."""
    found = _SPLIT_FOLDER.fullmatch(folder.name.lower())
    return found[1] if found else ""


def image_folders(root: Path) -> list[Path]:
    """List the folders of a data set's splits, or else its one folder of images."""
    images = entry(root, "images")
    for home in filter(None, (images, root)):
        if splits := [folder for folder in _subfolders(home) if split_named(folder)]:
            return sorted(splits, key=lambda folder: SPLITS.index(split_named(folder)))
    return [folder for folder in (images, entry(root, "obj")) if folder and folder.is_dir()]


def images_under(folder: Path) -> Iterator[Path]:
    """Give the images of a split: those in its `images`, or else its own, with any subfolders."""
    folder = entry(folder, "images") or folder
    for place, subfolders, _ in os.walk(folder):
        subfolders[:] = in_natural_order(name for name in subfolders if not name.startswith("."))
        yield from images_in(Path(place))


def label_folders(folder: Path) -> list[Path]:
    """List where the labels of a folder's images may be: `labels` for `images`, then itself."""
    images = _images_above(folder)
    labels = entry(images.parent, "labels") if images else None
    return [labels / folder.relative_to(images), folder] if images and labels else [folder]


def homes(folder: Path) -> list[Path]:
    """List a folder of images and those above it, up to where its data set's root would be."""
    top = (_images_above(folder) or folder).parent
    top = top.parent if split_named(top) else top
    return [one for one in (folder, *folder.parents) if one.is_relative_to(top)]


def _images_above(folder: Path) -> Path | None:
    """Give the `images` that a folder lies in, if it is a data set's and not just of that name."""
    named = (one for one in (folder, *folder.parents) if one.name.lower() == "images")
    near = (folder, folder.parent) if split_named(folder) else (folder,)
    return next((one for one in named if one in near or entry(one.parent, "labels")), None)


def _subfolders(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in in_natural_order(names)]
