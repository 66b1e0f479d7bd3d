"""An event is one detection on one frame: first a request, and then a row with a map file."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_data, reading

MAX_ARRAY_BYTES = 2**31
_OBB_COLUMNS = tuple(f"obb_{name}" for name in RotatedBox._fields)
DAMAGED_NPZ = (
    ValueError,
    EOFError,
    MemoryError,
    NotImplementedError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


class Request(NamedTuple):
    event_id: str
    video_id: str
    frame_index: int
    detection: Detection

    def columns(self) -> dict[str, Any]:
        which = {"event_id": self.event_id, "video_id": self.video_id}
        return {**which, "frame_index": self.frame_index, **detection_columns(self.detection)}

    @classmethod
    def from_columns(cls, row: Mapping[str, Any]) -> "Request":
        which = str(row["event_id"]), row["video_id"], int(row["frame_index"])
        return cls(*which, detection_of(row))


def detection_columns(detection: Detection) -> dict[str, Any]:
    return {
        "behavior_class": detection.class_name,
        "class_id": detection.class_id,
        "confidence": detection.confidence if detection.confidence >= 0 else None,
        **detection.box._asdict(),
        **dict(zip(_OBB_COLUMNS, detection.obb or (), strict=False)),
        "candidate_index": detection.candidate,
        "track_id": detection.track_id,
    }


def detection_of(row: Mapping[str, Any]) -> Detection:
    def numbers(*names: str) -> list[float]:
        return [math.nan if row.get(name) is None else row[name] for name in names]

    obb = numbers(*_OBB_COLUMNS)
    scores = numbers("confidence", "stored_score")
    if row.get("score_type") == "confidence":
        scores += numbers("original_score")
    return Detection(
        Box(*numbers(*Box._fields)),
        float(next((score for score in scores if score >= 0), math.nan)),
        int(row.get("class_id") or 0),
        str(row.get("behavior_class") or ""),
        RotatedBox(*obb) if math.isfinite(sum(obb)) else None,
        row.get("candidate_index"),
        track_id=row.get("track_id"),
    )


@dataclass(eq=False)
class Event:
    row: dict[str, Any]
    """Its cells of results.csv. What is missing is None."""
    content: Path | bytes | Mapping[str, NDArray[Any]] | None = field(default=None, repr=False)
    """Its map file: on disk, not yet written, or just the maps while they fill in."""
    preview: Path | bytes | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.row.get("status") == "ok"

    @property
    def frame_index(self) -> int:
        return int(self.row["frame_index"])

    @cached_property
    def detection(self) -> Detection:
        return detection_of(self.row)

    @property
    def asked(self) -> Detection:
        """What to ask a model for, to explain the same candidate again."""
        unreported = self.row.get("candidate_fate") not in (None, "reported")
        return replace(self.detection, confidence=math.nan) if unreported else self.detection

    @property
    def map_names(self) -> tuple[str, ...]:
        return ("delta_map", "lost_fraction") if self.row["method"] == "occlusion" else ("cam",)

    @property
    def lost(self) -> int:
        """How many of its patches have no score."""
        return int((self.row.get("n_perturbations") or 0) - (self.row.get("n_counted") or 0))

    def array(self, name: str) -> NDArray[Any] | None:
        """None if the map file has no such array."""
        content = self.content
        if isinstance(content, Path | bytes):
            return read_array(content if isinstance(content, Path) else io.BytesIO(content), name)
        return None if content is None else content.get(name)

    def map(self, name: str) -> NDArray[np.float32]:
        values = self.array(name)
        if values is None or values.ndim != 2 or values.dtype.kind != "f":
            raise bad_data(f"The map file of {self.row.get('event_id')} has no map {name}.")
        return values.astype(np.float32, copy=False)

    @property
    def limit(self) -> float:
        """The largest size of a value in its map."""
        if "map_limit" not in self.row:
            values = np.abs(self.map(self.map_names[0]))
            self.row["map_limit"] = float(values[np.isfinite(values)].max(initial=0))
        return float(self.row["map_limit"] or 0)


def read_array(file: Any, name: str) -> NDArray[Any] | None:
    """One array of an NPZ file. Nothing is unpickled."""
    with reading(file, *DAMAGED_NPZ), zipfile.ZipFile(file) as archive:
        if f"{name}.npy" not in archive.namelist():
            return None
        if archive.getinfo(f"{name}.npy").file_size > MAX_ARRAY_BYTES:
            raise bad_data(f"{file} holds an array larger than the limit of 2 GB.")
        with archive.open(f"{name}.npy") as member:
            try:
                return np.lib.format.read_array(member, allow_pickle=False)
            except (SyntaxError, TypeError, TokenError) as error:
                raise ValueError("an array's header is damaged") from error


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def json_text(content: Any, indent: int | None = None) -> str:
    """Strict JSON, in which a missing number is null."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(content), indent=indent, ensure_ascii=False, default=str)
