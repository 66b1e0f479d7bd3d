"""Check a map, measure regions and average maps, in the background."""

from collections.abc import Callable, Generator, Mapping
from typing import Any

from numpy.typing import ArrayLike

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import CheckOptions, Filter, RegionOptions
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.studies.across import AcrossRow, across_steps
from napari_yoru_explain.studies.checking import CheckRow, check_event
from napari_yoru_explain.studies.regions import RegionRow, measure_steps
from napari_yoru_explain.studies.reopened import ReopenedRun
from napari_yoru_explain.studies.saving import Finding
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.actions.workers import Job
from napari_yoru_explain.viewer.io.opening import checked_from
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.scopes import maps_of_animal

ShowFigure = Callable[[Any], object]
"""Is given a matplotlib figure."""
Study = Callable[[ReopenedRun], Generator[Progress, None, Finding[Any]]]


def check(actions: Actions, options: CheckOptions, show: ShowFigure) -> None:
    event = actions.state.require_finished()

    def keep(maps: MapSet, finding: Finding[CheckRow]) -> None:
        assert maps.folder is not None
        maps.checks[event.event_id] = checked_from(maps.folder, finding.rows[0])

    def study(run: ReopenedRun) -> Generator[Progress, None, Finding[CheckRow]]:
        return check_event(run, _as_saved(run, event), options)

    _queue(actions, "Checking the map", study, keep, show)


def measure(
    actions: Actions, masks: Mapping[str, ArrayLike], options: RegionOptions, show: ShowFigure
) -> None:
    event = actions.state.require_finished()

    def keep(maps: MapSet, finding: Finding[RegionRow]) -> None:
        maps.regions[event.event_id] = finding.text

    def study(run: ReopenedRun) -> Generator[Progress, None, Finding[RegionRow]]:
        return measure_steps(run, _as_saved(run, event), masks, options)

    _queue(actions, "Measuring regions", study, keep, show)


def average(actions: Actions, wanted: Filter, animal: Event | None, show: ShowFigure) -> None:
    """With `animal`, only the maps that are linked to that one."""
    scene = actions.state.require_scene()
    table, events = scene.table, scene.active.events if scene.active else []

    def study(run: ReopenedRun) -> Generator[Progress, None, Finding[AcrossRow]]:
        finished = [event for event in events if event.ok]
        ids = None if animal is None else maps_of_animal(table, finished, animal)
        return across_steps(run, wanted, event_ids=ids)

    def keep(maps: MapSet, finding: Finding[AcrossRow]) -> None:
        maps.average = finding.text

    _queue(actions, "Averaging maps", study, keep, show)


def _as_saved(run: ReopenedRun, event: Event) -> Event:
    return run.event(event.event_id)


def _queue(
    actions: Actions,
    title: str,
    study: Study,
    keep: Callable[[MapSet, Finding[Any]], None],
    show: ShowFigure,
) -> None:
    """The finding is kept with the maps that it is about, whatever is shown by then."""
    state = actions.state
    scene = state.require_scene()
    maps = scene.active
    if maps is None or maps.folder is None:
        raise bad_data("The result is stored with the run, so there must be a saved run.")
    folder, installation = maps.folder, state.installation
    detector, where = actions.model_for(scene, maps)
    frames = {}
    if scene.frames.kind != "absent":
        frames = {maps.record.source_id: scene.source_of(maps).frames}

    def work() -> Generator[Progress, None, Finding[Any]]:
        run = ReopenedRun(
            folder, where, detector=detector, frames=frames, installation=installation
        )
        return (yield from study(run))

    def on_result(finding: Finding[Any]) -> None:
        keep(maps, finding)
        scene.changed.emit()
        state.said.emit(f"Saved with the run, as {finding.plot.relative_to(folder)}.")
        show(finding.figure)

    actions.workers.queue(Job(title, work(), on_result))
