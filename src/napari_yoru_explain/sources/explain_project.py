"""A project of the stand-alone YORU-Explain, which we read and never write."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.errors import ExplainError, bad_data, reading
from napari_yoru_explain.core.files import relocate
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.sources.table import NO_TRACK, ROW, DetectionTable

_MAX_JSON_BYTES = 500_000_000
_MODEL_OPTIONS = {"conf": "conf_thresh", "nms_iou": "iou_thresh", "rgb_input": "rgb_input"}


def read_json(path: Path) -> dict[str, Any]:
    with reading(path, ValueError, RecursionError):
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise bad_data(f"{path} is larger than the limit of 500 MB for a JSON file.")
        content = json.loads(path.read_text("utf-8-sig"))
    if not isinstance(content, dict):
        raise bad_data(f"{path} holds no JSON object.")
    return content


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a JSON list; none if it is anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


class ProjectSource(NamedTuple):
    """A video or an image of the project. One file may be there twice, with different flips."""

    source_id: str
    path: Path
    flip: Flip
    quick_id: str | None
    unit_id: str | None
    detections: Path | None
    """The first of its result files that can be found."""

    @property
    def label(self) -> str:
        details = [self.source_id, self.unit_id]
        details += [name for name, on in zip(("v_flip", "h_flip"), self.flip, strict=True) if on]
        return f"{self.path.name} ({', '.join(filter(None, details))})"


@dataclass(frozen=True)
class ExplainProject:
    folder: Path
    content: dict[str, Any]

    @classmethod
    def at(cls, folder: Path) -> "ExplainProject | None":
        try:
            content = read_json(folder / "project.json")
        except ExplainError:
            return None
        return cls(folder, content) if content.get("kind") == "yoru-explain-project" else None

    def find(self, item: Any) -> Path | None:
        written = item.get("path") if isinstance(item, dict) else item
        return relocate(written, self.folder) if isinstance(written, str) else None

    def models(self) -> dict[Path, DetectorOptions]:
        """Those that can be found, each with the options that the project runs it with."""
        models: dict[Path, DetectorOptions] = {}
        for item in objects(self.content.get("models")):
            if path := self.find(item):
                (saved,) = objects([item.get("options")]) or [{}]
                given = {ours: saved.get(theirs) for ours, theirs in _MODEL_OPTIONS.items()}
                try:
                    options = DetectorOptions(**{k: v for k, v in given.items() if v is not None})
                except ExplainError as error:
                    raise bad_data(f"{self.folder / 'project.json'}: {error}") from error
                models.setdefault(path, options)
        return models

    def sources(self) -> list[ProjectSource]:
        """Those that can be found."""
        listed = objects(self.content.get("sources"))
        found = [self._source(item, path) for item in listed if (path := self.find(item))]
        if not found:
            wanted = f"{listed[0].get('path')}, which cannot be found" if listed else "no video"
            raise bad_data(f"{self.folder / 'project.json'} names {wanted}.")
        return found

    def _source(self, item: dict[str, Any], path: Path) -> ProjectSource:
        files = item.get("detections_files")
        found = filter(None, map(self.find, files if isinstance(files, list) else ()))
        flip = Flip(item.get("v_flip") is True, item.get("h_flip") is True)
        known, unit = (item.get(key) and str(item[key]) for key in ("quick_id", "unit_id"))
        return ProjectSource(str(item.get("source_id")), path, flip, known, unit, next(found, None))

    def events(self, source: ProjectSource) -> DetectionTable | None:
        """The detections that were picked for explaining."""
        path = self.folder / "events.csv"
        if not path.is_file():
            return None
        sheet = Sheet(path, ("source_id", "frame_index", "class_id", *Box._fields))
        sheet.keep([name == source.source_id for name in sheet.texts("source_id")] or slice(0))
        rows = np.zeros(len(sheet), ROW)
        for field, column in (("frame", "frame_index"), ("class_id", "class_id")):
            rows[field] = sheet.numbers(column, whole=True, required=True)
        rows["box"] = np.stack([sheet.numbers(name, required=True) for name in Box._fields], 1)
        rows["obb"] = np.stack([sheet.numbers(f"obb_{name}") for name in RotatedBox._fields], 1)
        rows["obb"][np.isnan(rows["obb"]).any(1)] = np.nan
        rows["confidence"], rows["track_id"] = sheet.numbers("score"), _tracks(sheet)
        names = dict(zip(rows["class_id"].tolist(), sheet.texts("class_name"), strict=True))
        return DetectionTable(path.name, rows, names)


def _tracks(sheet: Sheet) -> Any:
    """YORU-Explain lets its user write any text as a track. Only whole numbers are followed."""
    texts = (text.strip().removesuffix(".0") for text in sheet.texts("track_id"))
    return [int(text) if re.fullmatch(r"[0-9]{1,18}", text) else NO_TRACK for text in texts]
