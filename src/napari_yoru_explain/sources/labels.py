"""The label files of a folder of images, a YORU project or another YOLO data set."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.sources.class_lists import find_classes
from napari_yoru_explain.sources.images import ImageFrames
from napari_yoru_explain.sources.kinds import is_class_list, names_in
from napari_yoru_explain.sources.label_lines import Label, LabelStyle, read_label
from napari_yoru_explain.sources.layout import label_folders
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.text_files import read_lines

_FILES_NAMED = 5


def read_labels(frames: ImageFrames, encoding: str = "utf-8") -> DetectionTable | None:
    """Read the frames' labels, if they have any, and add what is odd about them to their note.

    A frame whose file cannot be read counts as not labelled, and never as empty.
    """
    files = _label_files(frames)
    if not files:
        return None
    assert frames.path is not None
    folders = list(dict.fromkeys(frames.files[index].parent for index in files))
    classes = find_classes(folders, encoding, frames.path)
    labels, faults = {}, []
    for index, file in files.items():
        try:
            labels[index] = _read_file(file, frames.shape_of(index), classes.style)
        except ExplainError as error:
            faults.append(str(error))
    notes = [*classes.notes, *_fault_notes(faults)]
    found = [(index, label) for index, some in labels.items() for label in some]
    if guess := next((files[index] for index, label in found if label.is_guess), None):
        notes.append(
            f"{guess} has lines that could be polygons, and that were read as boxes with "
            "keypoints: to settle it, give kpt_shape or task: segment in data.yaml."
        )
    unnamed = sorted({label.class_id for _, label in found} - classes.names.keys())
    if unnamed and classes.file:
        notes.append(f"The labels have a class {unnamed[0]}, which {classes.file.name} lacks.")
    elif unnamed:
        notes.append("No list names the classes of the labels, so they go by their numbers.")
    frames.note_labels(" ".join(notes))
    if not labels:
        return None
    detections = ((i, Detection(one.box, math.nan, one.class_id, "", one.obb)) for i, one in found)
    table = DetectionTable.of("labels", detections, labelled=list(labels))
    return replace(table, class_names=classes.names | {number: str(number) for number in unnamed})


def _label_files(frames: ImageFrames) -> dict[int, Path]:
    """Give each frame's label file. That of a TIFF with several pages belongs to the first."""

    @cache
    def texts(images: Path) -> dict[str, Path]:
        return {
            name.casefold(): folder / name
            for folder in reversed(label_folders(images))
            for name in names_in(folder)
            if name.lower().endswith(".txt") and not is_class_list(name)
        }

    return {
        index: file
        for index, picture in enumerate(frames.pictures)
        if picture.page_number <= 1
        and (file := texts(picture.file.parent).get(f"{picture.file.stem}.txt".casefold()))
    }


def _read_file(file: Path, frame: Shape, style: LabelStyle) -> list[Label]:
    labels = []
    for number, line in enumerate(read_lines(file), 1):
        try:
            if line:
                labels.append(read_label(line, frame, style))
        except ValueError:
            raise bad_data(
                f"{file}, line {number}: a label is a class number and then a box or a polygon, "
                "in numbers from 0 to 1."
            ) from None
    return labels


def _fault_notes(faults: list[str]) -> list[str]:
    if len(faults) <= 1:
        return [f"{fault} That file is skipped." for fault in faults]
    return [f"{len(faults)} label files are skipped, among them these.", *faults[:_FILES_NAMED]]
