"""Reuse events that the runs beside this one have finished."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.sources.explain_project import read_json
from napari_yoru_explain.store.arrays import DAMAGED_NPZ, json_text, png_bytes
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.store.reading import open_run
from napari_yoru_explain.store.rows import SCHEMA_VERSION


def _digest(content: Any) -> str:
    return hashlib.sha256(json_text(content).encode(errors="backslashreplace")).hexdigest()


def settings_key(header: Header) -> str | None:
    """All that a result depends on but frame and target. None for a black box, which may change."""
    model, hardware = header.model, header.manifest.hardware
    if not model.sha256 or model.backend == "black_box":
        return None
    return _digest(
        [
            SCHEMA_VERSION,
            model.model_dump(exclude={"weights", "relative_path"}),
            [hardware[key] for key in ("cpu", "threads", "gpu")],
            header.manifest.software,
            header.settings.model_dump(
                exclude={"identity_check", "cache", "previews", "arena_picture"}
            ),
        ]
    )


def event_key(
    settings: str | None, frame_sha1: str, target: Detection, arena: str | None = None
) -> str | None:
    """`arena` is the identity of the source's empty arena, if the baseline needs one."""
    described = [target.box, target.obb, target.class_id, target.confidence, target.candidate]
    named = target.class_name if target.is_sought else None
    return settings and _digest([settings, frame_sha1, described, named, *filter(None, [arena])])


class Cache:
    """The finished events of the runs in one folder that share a settings key."""

    def __init__(
        self, runs: Path, key: str | None, *, but: Path | None = None, also: Iterable[Path] = ()
    ) -> None:
        self.events: dict[str, Event] = {}
        manifests = {one for folder in (runs, *also) for one in folder.glob("*/manifest.json")}
        for manifest in sorted(manifests) if key else ():
            with suppress(ExplainError):
                if manifest.parent != but and read_json(manifest).get("settings_key") == key:
                    finished = open_run(manifest.parent).finished()
                    self.events |= {event.row.cache_key or "": event for event in finished}

    def get(self, key: str | None) -> Event | None:
        """None unless the map file passes its checksums and still is the one of that key."""
        event = self.events.get(key) if key else None
        if event is None or not isinstance(event.content, Path):
            return None
        origin = f"{event.content.parents[1].name}/{event.event_id}"
        try:
            content = event.content.read_bytes()
            picture = event.arena_picture()
            arena = None if picture is None else png_bytes(picture)
            copy = Event(replace(event.row, cached_from=origin), content, arena=arena)
            if zipfile.ZipFile(io.BytesIO(content)).testzip():
                return None
            return copy if json.loads(str(copy.array("meta_json")))["cache_key"] == key else None
        except (OSError, ExplainError, LookupError, TypeError, *DAMAGED_NPZ):
            return None
