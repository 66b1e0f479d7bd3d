"""The runs and reports that were made of a source before. This may run in a worker."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_yoru_explain.core.errors import ExplainError, bad_data, reading
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.kinds import is_report, is_run, names_in
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.locating import RunSource, Whereabouts, find_model
from napari_yoru_explain.store.reading import load_header, open_run
from napari_yoru_explain.viewer.io.opening import SavedMaps, run_folders, saved_maps

_NAME_FILE = "name.txt"
_LONGEST_NAME = 200


class Earlier(NamedTuple):
    created: str
    title: str
    folder: Path
    source_id: str
    is_report: bool


class Reopened(NamedTuple):
    runs: list[SavedMaps]
    """A report has one for each fill."""
    model: Path | None


def earlier_work(home: Path, frames: Frames) -> list[Earlier]:
    """What in this folder has maps of these frames, the latest first."""
    if frames.path is None or not home.is_dir():
        return []
    return sorted(_candidates(home, SourceRecord.of(frames, "")), reverse=True)


def _candidates(home: Path, wanted: SourceRecord) -> Iterator[Earlier]:
    for folder in (home / name for name in names_in(home)):
        with suppress(ExplainError, OSError):  # opening such a folder itself says what is wrong
            if not (is_run(folder) or is_report(folder)):
                continue
            run, is_of_report = run_folders(folder)[0], is_report(folder)
            header = load_header(run)
            first = header.manifest
            own = (one for one in first.inputs if _is_same_source(one, run, wanted))
            if first.events.ok and (record := next(own, None)) is not None:
                title = _given_name(folder) or _description(header, is_of_report)
                yield Earlier(first.created or "", title, folder, record.source_id, is_of_report)


def _is_same_source(record: SourceRecord, run: Path, wanted: SourceRecord) -> bool:
    """The path that a run names is only compared: it may lie on the network."""
    if record.quick_id and wanted.quick_id:
        return record.quick_id == wanted.quick_id
    nearby = record.relative_path and os.path.normpath(run / record.relative_path)
    return wanted.path in (record.path, nearby)


def _description(header: Header, is_of_report: bool) -> str:
    settings = header.settings
    fill = settings.fill_name if settings.hides_patches else settings.method
    date = (header.manifest.created or "")[:16].replace("T", " ")
    return f"{'Report' if is_of_report else fill}, {date}, {header.model_name}"


def _given_name(folder: Path) -> str:
    path = folder / _NAME_FILE
    if not path.is_file():
        return ""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(_LONGEST_NAME).strip()


def rename(folder: Path, name: str) -> None:
    """The folder keeps its own name, since other runs and open maps refer to it."""
    with complete_file(folder / _NAME_FILE, replace=True) as draft:
        draft.write_text(f"{name.strip()}\n", "utf-8")


def reopen(earlier: Earlier, source: Path) -> Reopened:
    """It fails if the source is no longer what the run measured."""
    runs = [open_run(place) for place in run_folders(earlier.folder)]
    if earlier.source_id not in runs[0].header.sources:
        raise bad_data(f"{earlier.folder} has been replaced by another run.")
    where, model = Whereabouts.of(source), None
    RunSource.find(runs[0], earlier.source_id, where).frames.close()
    with suppress(ExplainError):  # the maps are still of use
        model = find_model(runs[0], where) if runs[0].header.model.weights else None
    record = runs[0].header.sources[earlier.source_id].but(path=str(source))
    return Reopened([saved_maps(run, record) for run in runs], model)
