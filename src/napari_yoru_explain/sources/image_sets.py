"""Which images a path stands for, and which split of its data set each belongs to."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.sources.data_set import DataSet, lists_classes
from napari_yoru_explain.sources.images import ImageFrames
from napari_yoru_explain.sources.kinds import entry, images_in
from napari_yoru_explain.sources.layout import (
    homes,
    image_folders,
    images_under,
    label_folders,
    split_named,
)
from napari_yoru_explain.sources.project import LABELLED, Project


def open_images(path: Path, files: Iterable[Path]) -> ImageFrames:
    return ImageFrames(path, list(files), _split_finder())


def open_data_set(file: Path) -> ImageFrames:
    """Open the images that a YAML file names, or else those that lie around it."""
    data_set = DataSet.read(file)
    if data_set is None:
        raise bad_data(f"{file} describes no data set: it needs names, and train or val.")
    if named := data_set.images():
        return ImageFrames(file, list(named), named.__getitem__)
    if files := _by_layout(file.parent) or images_in(file.parent):
        return open_images(file, files)
    raise bad_data(f"{file} names no images that are here.")


def open_folder(folder: Path) -> ImageFrames:
    """Open the images that a data set's YAML file names, or the folder's own, or its splits'."""
    data_set, own = DataSet.at(folder), images_in(folder)
    named = data_set.images() if data_set else {}
    if named and (not own or any(file.is_relative_to(folder) for file in named)):
        return ImageFrames(folder, list(named), named.__getitem__)
    return open_images(folder, own or _by_layout(folder))


def project_images(project: Project) -> list[Path]:
    """List a project's labelled images, or the copies in its splits if those are gone."""
    labelled = entry(project.folder, LABELLED)
    if labelled and (files := images_in(labelled)):
        return files
    return _in_project_splits(project.folder)


def _by_layout(root: Path) -> list[Path]:
    return [file for folder in image_folders(root) for file in images_under(folder)]


def _in_project_splits(root: Path) -> list[Path]:
    """Only a folder `images` counts, because some trainers write their plots into `train`."""
    folders = (entry(folder, "images") for folder in image_folders(root) if split_named(folder))
    return [file for folder in folders if folder for file in images_in(folder)]


def _split_finder() -> Callable[[Path], str]:
    """Give a function from an image to its split, which looks at each folder only once."""

    @cache
    def of_folder(folder: Path) -> str:
        near = homes(folder)
        is_labelled = len(label_folders(folder)) > 1 or lists_classes(near[-1])
        return next(filter(None, map(split_named, near[:-1])), "") if is_labelled else ""

    @cache
    def of_copies(root: Path) -> dict[str, str]:
        """An image that was copied into both splits has been trained on."""
        copies = reversed(_in_project_splits(root))
        return {file.name.casefold(): split_named(file.parent.parent) for file in copies}

    def split_of(file: Path) -> str:
        if file.parent.name.lower() == LABELLED:
            return of_copies(file.parent.parent).get(file.name.casefold(), "")
        return of_folder(file.parent)

    return split_of
