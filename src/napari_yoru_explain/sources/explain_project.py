"""A project of the stand-alone YORU-Explain, which we read and never write."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.errors import ExplainError, bad_data, reading
from napari_yoru_explain.core.files import relocate
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.sources.table import NO_TRACK, ROW, DetectionTable

_MAX_JSON_BYTES = 500_000_000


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


def flip_of(source: dict[str, Any]) -> Flip:
    return Flip(source.get("v_flip") is True, source.get("h_flip") is True)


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

    def models(self) -> list[Path]:
        return list(filter(None, map(self.find, objects(self.content.get("models")))))

    def sources(self) -> dict[Path, dict[str, Any]]:
        """Those that can be found, with their entries."""
        listed = objects(self.content.get("sources"))
        found = {path: item for item in listed if (path := self.find(item))}
        if not found:
            wanted = listed[0].get("path") if listed else "no video or images"
            raise bad_data(
                f"{self.folder / 'project.json'} names {wanted}, so nothing can be shown."
            )
        return found

    def detection_file(self, source: dict[str, Any]) -> Path | None:
        files = source.get("detections_files")
        return next(filter(None, map(self.find, files if isinstance(files, list) else ())), None)

    def events(self, source: dict[str, Any]) -> DetectionTable | None:
        """The detections that were picked for explaining."""
        path = self.folder / "events.csv"
        if not path.is_file():
            return None
        sheet = Sheet(path, ("source_id", "frame_index", "class_id", *Box._fields))
        sheet.keep(
            [name == str(source.get("source_id")) for name in sheet.texts("source_id")] or slice(0)
        )
        rows = np.zeros(len(sheet), ROW)
        for field, column in (("frame", "frame_index"), ("class_id", "class_id")):
            rows[field] = sheet.numbers(column, whole=True, required=True)
        rows["box"] = np.stack([sheet.numbers(name, required=True) for name in Box._fields], 1)
        rows["obb"], rows["confidence"] = np.nan, sheet.numbers("score")
        rows["track_id"] = np.nan_to_num(sheet.numbers("track_id", whole=True), nan=NO_TRACK)
        names = dict(zip(rows["class_id"].tolist(), sheet.texts("class_name"), strict=True))
        return DetectionTable(path.name, rows, names)
