"""Turn a path into a scene. This needs no viewer and may run in a worker."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.sources.frames import AbsentFrames, OnProgress
from napari_yoru_explain.sources.kinds import is_report, is_run
from napari_yoru_explain.sources.opening import (
    Source,
    open_frames,
    open_source,
    surroundings,
    with_table,
)
from napari_yoru_explain.sources.yoru_csv import read_detections
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import SourceRecord
from napari_yoru_explain.store.locating import (
    AS_RECORDED,
    OnNetworkError,
    RunSource,
    Whereabouts,
    find_model,
)
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.store.reading import SavedRun, open_run
from napari_yoru_explain.store.stacks import is_stack, open_stack
from napari_yoru_explain.viewer.state.map_set import Checked, MapSet
from napari_yoru_explain.viewer.state.scene import Scene

if TYPE_CHECKING:
    from napari_yoru_explain.studies.checking import CheckRow


def open_scene(path: Path, encoding: str = "utf-8", on_progress: OnProgress | None = None) -> Scene:
    folder = path.parent if path.name.lower() == "manifest.json" else path
    if is_run(folder):
        return run_scene(open_run(folder))
    if is_report(path):
        return _runs_scene([open_run(place) for place in run_folders(path)])
    if path.suffix.lower() == ".npz" or (
        path.suffix.lower() in (".tif", ".tiff") and is_stack(path)
    ):
        return run_scene(open_stack(path), has_folder=False)
    scene = _source_scene(path, encoding, on_progress=on_progress)
    if scene.frames.kind == "absent":
        scene.reopen = partial(_table_scene, path, encoding)
    return scene


def _table_scene(table: Path, encoding: str, where: Whereabouts) -> Scene:
    """A result file over the video that the user has named for it."""
    source = surroundings(open_frames(where.videos[0]), encoding)
    return Scene(replace(source, table=read_detections(table, source.frames, encoding)))


def _source_scene(
    path: Path,
    encoding: str,
    video: Path | None = None,
    source_id: str | None = None,
    on_progress: OnProgress | None = None,
) -> Scene:
    source = open_source(path, encoding, video=video, source_id=source_id, on_progress=on_progress)
    scene = Scene(source)
    videos = (one for one in source.videos if one != source.frames.path)
    scene.others = {
        **{one.name: partial(_source_scene, path, encoding, one) for one in videos},
        **{
            name: partial(_source_scene, path, encoding, None, i)
            for name, i in source.other_sources.items()
        },
    }
    return scene


def run_scene(
    run: SavedRun,
    source_id: str | None = None,
    where: Whereabouts = AS_RECORDED,
    *,
    has_folder: bool = True,
) -> Scene:
    """One of a run's sources with its maps. If its frames are gone or changed, the maps alone."""
    records = run.header.sources
    if not records:
        raise bad_data(f"{run.folder} names no video or images.")
    finished = run.finished()
    source_id = source_id or (finished[0].row.video_id if finished else next(iter(records)))
    record = records[source_id]
    events = [event for event in run.events if event.row.video_id == source_id]
    problems: list[ExplainError] = []
    try:
        source = with_table(surroundings(RunSource.find(run, source_id, where).frames))
    except ExplainError as error:
        if where.videos or not any(event.ok for event in events):
            raise
        problems.append(error)
        source = _without_frames(record, events, error)
    if run.header.model.weights:
        try:
            model = find_model(run, where)
            models = list(dict.fromkeys([model, *source.models]))
            source = replace(source, models=models, model_options={model: run.header.model.options})
        except ExplainError as error:
            problems.append(error)
            source = replace(source, note=f"{source.note} {error}".strip())

    scene = Scene(replace(source, note=f"{source.note} {run.missing_maps}".strip()))
    if source.frames.path is not None:
        record = record.but(path=str(source.frames.path))
    maps = saved_maps(run, record, has_folder=has_folder).added_to(scene)
    scene.activate(maps)
    scene.index = next((event.frame_index for event in maps.events if event.ok), 0)
    again = partial(run_scene, run, has_folder=has_folder)
    scene.settings, scene.where, scene.reopen = (
        run.header.settings,
        where,
        partial(again, source_id),
    )
    scene.is_on_network = any(isinstance(error, OnNetworkError) for error in problems)
    others = (one for one in records.values() if one.source_id != source_id)
    elsewhere = replace(where, videos=())
    scene.others = {
        f"{one.label} ({one.source_id})": partial(again, one.source_id, elsewhere) for one in others
    }
    return scene


def run_folders(folder: Path) -> list[Path]:
    """A report's runs, or the run itself."""
    if not is_report(folder):
        return [folder]
    from napari_yoru_explain.studies.report.record import ReportRecord

    places = list(ReportRecord.read(folder).run_folders(folder).values())
    if not places:
        raise bad_data(f"{folder} names no runs.")
    return places


def _runs_scene(
    runs: Sequence[SavedRun], source_id: str | None = None, where: Whereabouts = AS_RECORDED
) -> Scene:
    """A source that these runs share. The first run's maps are shown, the others' listed."""
    scene = run_scene(runs[0], source_id, where)
    (first,) = scene.maps
    for run in runs[1:]:
        scene.activate(saved_maps(run, first.record).added_to(scene))
    scene.activate(first)
    scene.reopen = partial(_runs_scene, runs, first.record.source_id)
    others = [name for name in runs[0].header.sources if name != first.record.source_id]
    scene.others = {
        title: partial(_runs_scene, runs, name, replace(where, videos=()))
        for title, name in zip(scene.others, others, strict=True)
    }
    return scene


class SavedMaps(NamedTuple):
    """A run's maps of one source, with what has been found about them."""

    maps: MapSet
    events: list[Event]

    def added_to(self, scene: Scene) -> MapSet:
        """With the events numbered as the scene's frames are."""
        scene.set_events(self.maps, self.events)
        return self.maps


def saved_maps(run: SavedRun, record: SourceRecord, *, has_folder: bool = True) -> SavedMaps:
    maps = MapSet(run.header, record, run.folder if has_folder else None)
    if has_folder:
        maps.checks, maps.regions = _saved_checks(run.folder), _saved_regions(run.folder)
        maps.average = _saved_average(run.folder)
    return SavedMaps(maps, [one for one in run.events if one.row.video_id == record.source_id])


def _without_frames(record: SourceRecord, events: list[Event], reason: ExplainError) -> Source:
    height, width = next(event for event in events if event.ok).map().shape
    frames = AbsentFrames(max(e.frame_index for e in events) + 1, (height, width), str(reason))
    return Source(frames.read_as(record.options), note=f"{reason} The maps are shown without it.")


def _saved_checks(folder: Path) -> dict[str, Checked]:
    if not (folder / "validity.csv").is_file():
        return {}
    from napari_yoru_explain.studies.checking import saved_checks

    with suppress(ExplainError):  # the maps are still of use
        rows = saved_checks(folder).values()
        return {row.event_id: checked_from(folder, row) for row in rows if row.status == "ok"}
    return {}


def _saved_regions(folder: Path) -> dict[str, str]:
    """What was last measured for each event."""
    if not (folder / "regions.csv").is_file():
        return {}
    from napari_yoru_explain.studies.regions import last_measured

    with suppress(ExplainError):
        return last_measured(folder)
    return {}


def _saved_average(folder: Path) -> str:
    if not (folder / "across").is_dir():
        return ""
    from napari_yoru_explain.studies.across import last_average

    with suppress(ExplainError):
        return last_average(folder)
    return ""


def checked_from(folder: Path, row: "CheckRow") -> Checked:
    has_consensus = row.is_current and row.baselines and row.check_file
    return Checked(row.text, inside(folder, row.check_file or "") if has_consensus else None)
