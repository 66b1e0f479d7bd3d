"""Find the names of a data set's classes, and say where its lists disagree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.sources.data_set import DataSet, is_usual_name, yaml_files
from napari_yoru_explain.sources.kinds import is_class_list, names_in
from napari_yoru_explain.sources.label_lines import LabelStyle
from napari_yoru_explain.sources.layout import homes, label_folders
from napari_yoru_explain.sources.project import Project
from napari_yoru_explain.sources.text_files import read_lines

_NAMES_SHOWN = 6


@dataclass
class Classes:
    """The names that the labels of some folders of images go by."""

    names: dict[int, str] = field(default_factory=dict)
    file: Path | None = None
    """The list that they come from."""
    style: LabelStyle = field(default_factory=LabelStyle)
    notes: list[str] = field(default_factory=list)

    def consider(self, file: Path, names: dict[int, str]) -> None:
        """Take the first list that has names, and note each later one that differs from it."""
        if self.file is None and names:
            self.file, self.names = file, names
        elif self.file is not None and names != self.names:
            self.notes.append(
                f"{file} lists {_listed(names)}, but {self.file.name} lists "
                f"{_listed(self.names)}. The names in {self.file.name} are used."
            )


def find_classes(image_folders: list[Path], encoding: str, opened: Path) -> Classes:
    """A YAML file, which training reads, comes before the lists that labelling tools keep."""
    near = [one for folder in image_folders for one in (*homes(folder), *label_folders(folder))]
    near += [one for folder in image_folders for one in homes(label_folders(folder)[0])]
    near = list(dict.fromkeys([*near, opened if opened.is_dir() else opened.parent]))
    classes = Classes()
    for data_set in _data_sets(near, opened, classes.notes):
        if classes.file is None:
            classes.style = data_set.label_style()
        try:
            classes.consider(data_set.file, data_set.class_names())
        except ExplainError as error:
            classes.notes.append(str(error))
    lists = [
        folder / name for folder in near for name in sorted(filter(is_class_list, names_in(folder)))
    ]
    for file in lists:
        try:
            classes.consider(file, read_classes(file, encoding))
        except ExplainError as error:
            classes.notes.append(str(error))
    return classes


def _data_sets(folders: list[Path], opened: Path, notes: list[str]) -> Iterator[DataSet]:
    """Give the opened YAML file, those in the folders, and failing these the project's."""
    files = [file for folder in folders for file in yaml_files(folder)]
    files.sort(key=lambda file: (file != opened, file.name.lower() != "config.yaml"))
    if not any(map(is_usual_name, files)) and (project := Project.around(folders[0])):
        files.append(project.config)
    for file in files:
        try:
            if data_set := DataSet.read(file):
                yield data_set
        except ExplainError as error:
            if is_usual_name(file):
                notes.append(str(error))


def read_classes(path: Path, encoding: str = "utf-8") -> dict[int, str]:
    """A class's id is its line number, which an empty line among the names leaves in doubt."""
    names = read_lines(path, encoding)
    if "" in names:
        raise bad_data(
            f"{path}, line {names.index('') + 1} is empty, which would shift the classes after it."
        )
    return dict(enumerate(names))


def _listed(names: Mapping[int, str]) -> str:
    shown = ", ".join(list(names.values())[:_NAMES_SHOWN])
    more = len(names) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown or "no class"
