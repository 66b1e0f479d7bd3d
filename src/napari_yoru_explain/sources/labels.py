"""The label files of a YORU project: one line for each upright or rotated box."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.boxes import Box, RotatedBox, Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.sources.images import ImageFrames
from napari_yoru_explain.sources.table import DetectionTable


def read_lines(path: Path) -> list[str]:
    with reading(path):
        return [line.strip() for line in path.read_text("utf-8-sig").rstrip().splitlines()]


def read_classes(path: Path) -> dict[int, str]:
    """A class's id is its line number, which an empty line among the names leaves in doubt."""
    names = read_lines(path)
    if "" in names:
        raise bad_data(
            f"{path}, line {names.index('') + 1} is empty, which would shift the classes after it."
        )
    return dict(enumerate(names))


def read_labels(frames: ImageFrames, names: Mapping[int, str]) -> DetectionTable:
    """Labels lie beside their images, or in `labels` beside a folder `images`."""
    texts: dict[tuple[Path, str], Path] = {}
    for folder in {file.parent for file in frames.files}:
        home = folder.with_name("labels") if folder.name == "images" else folder
        for name in os.listdir(home) if home.is_dir() else ():  # noqa: PTH208
            texts[folder, name.casefold()] = home / name

    files = {
        index: path
        for index, file in enumerate(frames.files)
        if (path := texts.get((file.parent, f"{file.stem}.txt".casefold())))
    }
    labels = []
    for index, path in files.items():
        for number, line in enumerate(read_lines(path), 1):
            try:
                labels += [(index, _label(line, frames.shape_of(index), names))] if line else []
            except ValueError:
                raise bad_data(
                    f"{path}, line {number}: a label is a class number and then 4 or 8 numbers "
                    "from 0 to 1."
                ) from None
    return DetectionTable.of("labels", labels, labelled=list(files))


def _label(line: str, frame: Shape, names: Mapping[int, str]) -> Detection:
    kind, *numbers = (float(word.replace(",", ".")) for word in line.split())
    in_range = all(-0.5 <= number <= 1.5 for number in numbers)
    if len(numbers) not in (4, 8) or not (kind.is_integer() and 0 <= kind < 2**31 and in_range):
        raise ValueError(line)
    points, name = np.reshape(numbers, (-1, 2)) * frame[::-1], names.get(int(kind), "")
    if len(points) == 2:
        centre, size = points
        return Detection(Box(*centre - size / 2, *centre + size / 2), math.nan, int(kind), name)
    # Opposite sides are averaged, because YORU clamps corners to the frame.
    along = (points[1] - points[0] + points[2] - points[3]) / 2
    across = (points[3] - points[0] + points[2] - points[1]) / 2
    x, y = points.mean(0)
    obb = RotatedBox(x, y, math.hypot(*along), math.hypot(*across), math.atan2(*along[::-1]))
    return Detection(obb.enclosing(), math.nan, int(kind), name, obb)
