"""Open a run folder, this program's or YORU-Explain's."""

import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_yoru_explain.core.errors import bad_data, bad_setting
from napari_yoru_explain.core.files import is_network_path
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.sources.explain_project import read_json
from napari_yoru_explain.store import layouts
from napari_yoru_explain.store.event import Event, State
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.store.rows import Request, ResultRow


@dataclass(frozen=True)
class SavedRun:
    """A run as its folder held it when it was opened."""

    folder: Path
    header: Header
    events: list[Event]
    requests: list[Request] = field(default_factory=list)

    def finished(self, names: Sequence[str] | None = None) -> list[Event]:
        """The events that have a map: all, or those named."""
        found = [event for event in self.events if event.ok]
        if unknown := sorted({*(names or ())} - {event.event_id for event in found}):
            raise bad_setting(f"{self.folder} has no finished map of {unknown[0]}.")
        return [event for event in found if not names or event.event_id in names]

    def with_maps_checked(self) -> "SavedRun":
        """With each map file that was cut short or overwritten counted as missing."""

        def checked(event: Event) -> Event:
            is_damaged = isinstance(event.content, Path) and not zipfile.is_zipfile(event.content)
            return replace(event, content=None) if is_damaged else event

        return replace(self, events=[checked(event) for event in self.events])

    @property
    def missing_maps(self) -> str:
        """A sentence about the events whose map files are gone. It is empty if there are none."""
        names = [event.event_id for event in self.events if event.state is State.MAP_MISSING]
        if not names:
            return ""
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        remedy = " Resume the run to make them again." if self.header.is_ours else ""
        return f"Left out, because their map files are missing or damaged: {listed}.{remedy}"

    def source_named(self, name: str) -> SourceRecord | None:
        """The source with this id, whatever number of zeros pads it."""

        def plain(source_id: str) -> str:
            return re.sub(r"-0+(?=\d)", "-", source_id.lower())

        sources = self.header.manifest.inputs
        return next((one for one in sources if plain(one.source_id) == plain(name)), None)


def open_run(path: str | os.PathLike[str]) -> SavedRun:
    """Read a run's tables. Its maps are read when they are asked for."""
    folder = Path(path).absolute()
    manifest_path, config_path = folder / "manifest.json", folder / "config.json"
    if not manifest_path.is_file():
        raise bad_data(f"{folder} is no run folder: it has no manifest.json.")
    manifest, config = read_json(manifest_path), read_json(config_path)
    layouts.refuse_other_versions(manifest, folder)
    header = layouts.read_header(config, manifest, config_path, manifest_path)
    required = ("event_id", "frame_index", "status")
    # An editor may leave off the last line end, but only a run that was killed ends in half a row.
    sheet = Sheet(folder / "results.csv", required, whole_lines=header.is_running)
    events = [_event(folder, row) for row in layouts.read_rows(sheet, header)]
    requests = layouts.read_requests(config, header, config_path)
    return SavedRun(folder, with_sources_of(header, events), events, requests)


def with_sources_of(header: Header, events: Sequence[Event]) -> Header:
    """Add the sources that only the rows name."""
    known = set(header.sources)
    for row in (event.row for event in events):
        if row.video_id not in known:
            known.add(row.video_id)
            header = header.with_source(SourceRecord(source_id=row.video_id, path=row.source_path))
    return header


def map_file_name(row: ResultRow) -> str:
    suffix = next(one.file_suffix for name, one in METHODS.items() if name == row.method)
    return f"maps/{row.event_id}__{suffix}.npz"


def _event(folder: Path, row: ResultRow) -> Event:
    def existing(name: str | None) -> Path | None:
        path = inside(folder, name) if name else None
        return path if path is not None and os.path.isfile(path) else None  # noqa: PTH113

    if row.status != "ok":
        return Event(row)
    content, arena = existing(row.map_file or map_file_name(row)), existing(row.arena_file)
    return Event(row, content, existing(row.preview_file), arena)


def load_settings(path: str | os.PathLike[str]) -> Settings:
    """The settings of a run folder, of its config.json, or of a file saved from the widget."""
    file = Path(path) / "config.json" if Path(path).is_dir() else Path(path)
    settings = layouts.read_settings(read_json(file), file)
    refuse_network_picture(settings, file)
    return settings


def refuse_network_picture(settings: Settings, file: Path) -> None:
    """A file that the user was sent must not make this machine contact another."""
    if is_network_path(str(settings.arena_picture or "")):
        raise bad_data(
            f"{file} names an arena picture on a network share, {settings.arena_picture}: if you "
            "trust it, enter that path yourself, as with --arena-picture."
        )


def load_header(path: Path) -> Header:
    """How a run was made, from its folder or its config.json. A settings file has no model."""
    file = path / "config.json" if path.is_dir() else path
    config, beside = read_json(file), file.with_name("manifest.json")
    is_of_run = file.name.lower() == "config.json" and beside.is_file()
    manifest = read_json(beside) if is_of_run else {}
    return layouts.read_header(config, manifest, file, beside)
