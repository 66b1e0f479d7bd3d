"""Write frames with label files as YORU's labelling tool and its training read them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.files import complete_folder
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.sources.class_lists import find_classes
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.kinds import entry, images_in
from napari_yoru_explain.sources.project import LABELLED, Project
from napari_yoru_explain.store.arrays import png_bytes
from napari_yoru_explain.store.paths import refuse_occupied
from napari_yoru_explain.studies.saving import AnyRow, write_rows

MODEL_LABELLED = "model"
_USERS_FOLDERS = (LABELLED, "train", "val")


def refuse_users_folder(out: Path) -> None:
    """Drafts must never mix with labels that a person has made or will train on."""
    refuse_occupied(out)
    path = out.resolve()
    for folder in (path, *path.parents):
        if folder.name.lower() in _USERS_FOLDERS and Project.at(folder.parent):
            raise bad_setting(f"{out} lies among the project's own labels: choose another folder.")


def labelled_numbers(frames: Frames, folder_name: str = LABELLED) -> set[int]:
    """A video's frames that its project has as pictures in that folder, going by their names."""
    project = Project.around(frames.path) if frames.path and frames.kind == "video" else None
    folder = None if project is None else entry(project.folder, folder_name)
    if frames.path is None or folder is None:
        return set()
    pattern = re.compile(rf"{re.escape(frames.path.stem)}_([0-9]{{1,18}})", re.IGNORECASE)
    files = images_in(entry(folder, "images") or folder)
    return {int(found[1]) for file in files if (found := pattern.fullmatch(file.stem))}


def class_list(
    sources: Sequence[Frames], of_model: Mapping[int, str], boxes: Iterable[Detection]
) -> list[str]:
    """The classes in the order of the project's own list, so that new labels fit the old ones."""
    project = next(filter(None, (one.path and Project.around(one.path) for one in sources)), None)
    own = (
        find_classes([project.folder / LABELLED], "utf-8", project.folder).names if project else {}
    )
    used = {box.class_id: box.class_text for box in boxes}
    known = (
        own
        if own and {*of_model.values(), *used.values()} & {*own.values()}
        else used | dict(of_model)
    )
    numbered = [known.get(number, str(number)) for number in range(max(known, default=-1) + 1)]
    return list(dict.fromkeys([*numbered, *of_model.values(), *used.values()]))


class TrainingFolder:
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path, self.names = path, names

    def add(self, stem: str, frame: Frame, boxes: Sequence[Detection]) -> str:
        """Write a picture and its labels. Returns the picture's file name."""
        (self.path / f"{stem}.png").write_bytes(png_bytes(frame))
        lines = (f"{self.names.index(box.class_text)} {_numbers(box, frame)}\n" for box in boxes)
        (self.path / f"{stem}.txt").write_text("".join(lines), "utf-8")
        return f"{stem}.png"

    def write_table(self, name: str, kind: type[AnyRow], rows: Sequence[AnyRow]) -> None:
        write_rows(self.path, name, kind, rows)


def _numbers(box: Detection, frame: Frame) -> str:
    """Centre and size, or a rotated box's four corners, as shares of the frame."""
    corners = (box.outline.corners() / shape_of(frame)[::-1]).clip(0, 1)
    low, high = corners.min(0), corners.max(0)
    values = corners.ravel() if box.obb else np.concatenate([(low + high) / 2, high - low])
    return " ".join(f"{value:.6f}" for value in values)


@contextmanager
def training_folder(out: Path, names: Sequence[str], about: str) -> Iterator[TrainingFolder]:
    """A new folder, which is there only once the block has succeeded."""
    refuse_users_folder(out)
    with complete_folder(out) as draft:
        (draft / "classes.txt").write_text("".join(f"{name}\n" for name in names), "utf-8")
        (draft / "README.md").write_text(about, "utf-8")
        yield TrainingFolder(draft, names)
