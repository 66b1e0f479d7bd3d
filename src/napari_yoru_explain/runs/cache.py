"""Reuse events that the runs beside this one have finished."""

import hashlib
import io
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.runs.event import DAMAGED_NPZ, Event, json_text
from napari_yoru_explain.runs.header import Header
from napari_yoru_explain.runs.reading import SavedRun
from napari_yoru_explain.sources.explain_project import read_json


def _digest(content: Any) -> str:
    return hashlib.sha256(json_text(content).encode()).hexdigest()


def settings_key(header: Header) -> str | None:
    """All that a result depends on but frame and target. None for a black box, which may change."""
    model, hardware = header.part("model"), header.part("hardware")
    if not model.get("sha256") or model["backend"] == "black_box":
        return None
    return _digest(
        [
            [
                model[key]
                for key in ("sha256", "thresholds", "channel_order", "device", "precision")
            ],
            [hardware[key] for key in ("cpu", "threads", "gpu")],
            header.manifest["software"],
            header.settings.model_dump(exclude={"identity_check", "cache", "previews"}),
        ]
    )


def event_key(settings: str | None, pixels: str, shape: Any, target: Detection) -> str | None:
    described = [target.box, target.obb, target.class_id, target.confidence]
    return settings and _digest([settings, pixels, shape, described])


class Cache:
    def __init__(self, runs: Path, key: str | None, *, but: Path | None = None) -> None:
        self.events: dict[str, Event] = {}
        for manifest in sorted(runs.glob("*/manifest.json")) if key else ():
            with suppress(ExplainError):
                if manifest.parent != but and read_json(manifest).get("settings_key") == key:
                    finished = (e for e in SavedRun.open(manifest.parent).events if e.ok)
                    self.events |= {event.row.get("cache_key") or "": event for event in finished}

    def get(self, key: str | None) -> Event | None:
        """None unless the event's map file is there and passes its checksums."""
        event = self.events.get(key) if key else None
        if event is None or not isinstance(event.content, Path):
            return None
        try:
            content = event.content.read_bytes()
            if zipfile.ZipFile(io.BytesIO(content)).testzip():
                return None
        except (OSError, *DAMAGED_NPZ):
            return None
        origin = f"{event.content.parents[1].name}/{event.row['event_id']}"
        return Event(event.row | {"cached_from": origin}, content)
