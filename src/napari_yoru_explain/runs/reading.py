"""Open a run folder, ours or YORU-Explain's, and find its videos and model again."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data, bad_setting
from napari_yoru_explain.core.files import relocate, sha256
from napari_yoru_explain.core.frames import Frame, frame_sha1
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.header import Header, settings_of
from napari_yoru_explain.runs.schema import RESULT_COLUMNS, SCHEMA_VERSION
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.sources.explain_project import flip_of, objects, read_json
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.images import ImageFrames
from napari_yoru_explain.sources.opening import open_frames


def inside(folder: Path, name: str) -> Path:
    """A file of the run. No name in its tables, and no link, may lead out of it."""
    path = folder / name.replace("\\", "/")
    if (
        "\0" in name
        or not path.is_relative_to(folder)
        or not _real(path).is_relative_to(_real(folder))
    ):
        raise bad_data(f"{folder} refers to {name!r}, which lies outside the run.")
    return path


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    header: Header
    events: list[Event]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "SavedRun":
        """Only the tables are read; maps are read when they are asked for."""
        folder = Path(path).absolute()
        if not (folder / "manifest.json").is_file():
            raise bad_data(f"{folder} is no run folder: it has no manifest.json.")
        manifest, config = (read_json(folder / name) for name in ("manifest.json", "config.json"))
        found = str(manifest.get("schema_version"))
        if found.partition(".")[0] != SCHEMA_VERSION.partition(".")[0]:
            raise bad_data(
                f"{folder} has schema version {found}, and this version reads {SCHEMA_VERSION} "
                "and others that start alike."
            )
        header = Header(config, manifest, settings_of(config, folder / "config.json"))
        return cls(folder, header, _read_events(folder, header))

    def inputs(self) -> dict[str, dict[str, Any]]:
        """Each source's entry in the manifest, by its id. A foreign run may only have paths."""
        listed = objects(self.header.manifest.get("inputs"))
        found = {str(item.get("video_id") or item.get("source_id")): item for item in listed}
        by_path = {item["path"]: item for item in listed if isinstance(item.get("path"), str)}
        for event in self.events:
            name, path = event.row["video_id"], event.row.get("source_path")
            found.setdefault(name, by_path.get(path) or {"path": path})
        found.pop("None", None)
        return found

    def finished(self, names: Sequence[str] | None = None) -> list[Event]:
        """The events that have a map: all, or those named."""
        found = [event for event in self.events if event.ok]
        if unknown := sorted({*(names or ())} - {event.row["event_id"] for event in found}):
            raise bad_setting(f"{self.folder} has no finished event {unknown[0]}.")
        return [event for event in found if not names or event.row["event_id"] in names]

    def check_model(self, digest: str | None) -> None:
        if digest != self.header.part("model").get("sha256"):
            raise bad_data(f"{self.folder} was made with another model.")

    def events_of(self, video_id: str) -> list[Event]:
        return [event for event in self.events if event.row["video_id"] == video_id]

    def find(self, item: Mapping[str, Any], given: Path | None = None) -> Path:
        """A video or model where it was, or moved with the run, if its hash is still the same."""
        written = [item[key] for key in ("relative_path", "path") if isinstance(item.get(key), str)]
        found = (
            [given] if given else list(filter(None, (relocate(w, self.folder) for w in written)))
        )
        if not found:
            raise bad_data(
                f"{self.folder} was made from {item.get('path')}, which cannot be found."
            )
        for path in found:
            if not item.get("sha256") or (path.is_file() and _unchanged(path, item)):
                return Path(os.path.normpath(path.absolute()))
        raise ExplainError(
            ErrorCode.FRAME_MISMATCH,
            f"{os.path.normpath(found[0])} is not the file that {self.folder.name} was made from: "
            "it has changed, or is another.",
        )

    def frames(self, video_id: str, given: Path | None = None) -> Frames:
        """The source under the run's flips. Its events are renumbered if images came or went."""
        item = self.inputs()[video_id]
        if item.get("kind") == "layer":
            raise bad_data(f"{self.folder} was made from the layer {item.get('name')}, not a file.")
        frames = open_frames(self.find(item, given))
        frames.flip = flip_of(item)
        if isinstance(frames, ImageFrames):
            places = {file.name: index for index, file in enumerate(frames.files)}
            for event in self.events_of(video_id):
                name = str(event.row.get("source_path")).replace("\\", "/").rpartition("/")[2]
                if not (
                    event.frame_index < len(frames) and frames.files[event.frame_index].name == name
                ):
                    event.row["frame_index"] = places.get(name, event.frame_index)
        return frames


open_run = SavedRun.open


def _unchanged(path: Path, item: Mapping[str, Any]) -> bool:
    stat = path.stat()
    untouched = (stat.st_size, stat.st_mtime_ns) == (item.get("size"), item.get("mtime_ns"))
    return untouched or sha256(path) == item["sha256"]


def check_frame(event: Event, frames: Frames) -> Frame:
    """The event's frame. Refuses to pair a map with other pixels than it was measured on.

    A video is known by its file's hash: decoders differ in the last bit.
    """
    index, expected = event.frame_index, event.row.get("frame_sha1")
    frame = frames[index] if index < len(frames) else None
    if frame is None or (frames.kind != "video" and expected and frame_sha1(frame) != expected):
        raise ExplainError(
            ErrorCode.FRAME_MISMATCH,
            f"Frame {index} of {frames.name} has changed since "
            f"{event.row.get('event_id')} was made.",
        )
    return frame


def _read_events(folder: Path, header: Header) -> list[Event]:
    stopped = header.manifest.get("status") != "completed"
    sheet = Sheet(
        folder / "results.csv", ("event_id", "frame_index", "status"), whole_lines=stopped
    )
    sheet.refuse(
        "frame_index", sheet.numbers("frame_index", whole=True, required=True) < 0, "0 or more"
    )
    columns = dict(RESULT_COLUMNS)
    if not all(re.fullmatch(r"-?[0-9]*(\.0)?", text) for text in sheet.texts("track_id")):
        del columns["track_id"]  # YORU-Explain lets the user write any text there
    events = []
    for row in sheet.rows(columns):
        event = Event(row)
        row["video_id"] = row.get("video_id") or row.get("source_path") or "source"
        row["status"] = str(row["status"]).strip().lower()
        if row.get("method") not in METHODS:
            row["method"] = header.settings.method
        if event.ok:
            kind_of_map = "occlusion" if row["method"] == "occlusion" else "gradcam"
            event.content = inside(
                folder, row.get("map_file") or f"maps/{row['event_id']}__{kind_of_map}.npz"
            )
            preview = row.get("preview_file") and inside(folder, row["preview_file"])
            event.preview = preview if preview and os.path.isfile(preview) else None  # noqa: PTH113
        events.append(event)
    return events
