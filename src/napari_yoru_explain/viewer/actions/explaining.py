"""Explain detections in the background, into one run for each source, model and settings."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from psygnal import Signal

from napari_yoru_explain.core.baselines import FILLS
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.methods.tiling import Tiling
from napari_yoru_explain.runs.speed import FAST_SHARE
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.actions import explain_work as work
from napari_yoru_explain.viewer.actions.explain_work import OpenRun, Targets
from napari_yoru_explain.viewer.actions.workers import Job
from napari_yoru_explain.viewer.state.dock_state import Snapshot
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.model import Model
from napari_yoru_explain.viewer.state.scene import Scene

if TYPE_CHECKING:
    from napari_yoru_explain.viewer.actions.actions import Actions


@dataclass(eq=False)
class _Kept:
    """An open run, with the model that it holds on to and the maps that show it."""

    model: Model | None
    slot: OpenRun = field(default_factory=OpenRun)
    maps: MapSet | None = None


class Explaining:
    not_saved = Signal(MapSet, str)
    """Finished maps could not be written, and why."""

    def __init__(self, actions: "Actions") -> None:
        self.actions, self.state, self.workers = actions, actions.state, actions.workers
        self._runs: WeakKeyDictionary[Scene, dict[Hashable, _Kept]] = WeakKeyDictionary()
        self._seconds_per_patch: dict[Settings, float] = {}
        self.has_been_used = False
        actions.listen(self.state.model_changed, self._on_model)

    def explain_selected(self) -> None:
        self.actions.catch_up()
        self.explain([self.state.require_selected()])

    def explain_with_removing_fill(self) -> None:
        """Explain the shown map's detection again, with the fill that was found to remove it."""
        event, maps = self.state.require_finished(), self.state.require_scene().active
        if maps is None or event.row.removing_fill not in FILLS:
            raise bad_setting("No fill is known to remove this detection.")
        self.state.settings.fill(maps.header.settings.with_fill(event.row.removing_fill))
        self.explain([(event.frame_index, event.asked)])

    def explain(
        self,
        targets: Targets,
        asked: Snapshot | None = None,
        then: Callable[[MapSet], object] | None = None,
    ) -> None:
        """With what is chosen now, unless `asked` says otherwise.

        Without targets the run is only opened, for `then` to save something in it.
        """
        scene, asked = self.state.require_scene(), asked or self.state.snapshot()
        self.has_been_used = True
        key = asked.model, asked.settings, asked.reading, asked.runs_folder
        kept = self._runs.setdefault(scene, {}).setdefault(key, _Kept(asked.model))
        steps = work.explain(asked, targets, kept.slot)
        self._queue("Explaining", steps, scene, kept, then, is_shown=bool(targets))

    def resume(self) -> None:
        scene = self.state.require_scene()
        maps = scene.active
        if maps is None or maps.folder is None:
            raise bad_setting("There is no saved run to resume.")
        kept = self._kept_for(scene, maps) or _Kept(None, maps=maps)
        folder, source_id = maps.folder, maps.record.source_id
        detector, where = self.actions.model_for(scene, maps)
        yoru = self.state.installation.model_dump()

        def resume() -> work.Work:
            from napari_yoru_explain.runs.running import Run

            yield Progress("opening the run", 0)
            if kept.slot.run is None:
                kept.slot.run = Run.resume(
                    folder,
                    video=where.videos,
                    model=where.model,
                    allow_network=where.allow_network,
                    detector=detector,
                    **yoru,
                )
            run = kept.slot.run  # its other sources have no layers here
            yield from work.work_through(run, [r for r in run.pending if r.video_id == source_id])

        self._queue("Resuming", resume(), scene, kept)

    def save(self, maps: MapSet, parent: Path) -> None:
        """Write a run that could not be saved where it was meant to be, and go on there."""
        scene = self.state.require_scene()
        kept = self._kept_for(scene, maps)
        if kept is None:
            raise bad_setting("Those maps belong to a dock that has been closed.")

        def save() -> work.Work:
            yield Progress("saving", 0)
            assert kept.slot.run is not None
            kept.slot.run.save_in(parent / kept.slot.run.name)
            yield work.Said(f"Saved in {kept.slot.run.folder}.")

        def go_on_there(maps: MapSet) -> None:
            if not maps.has_unsaved:
                self.state.chosen_runs_folder = parent
                runs = self._runs[scene]
                for key in [key for key, one in runs.items() if one is kept]:
                    runs[(*key[:-1], parent)] = runs.pop(key)  # type: ignore[index]

        self._queue("Saving", save(), scene, kept, go_on_there)

    def _kept_for(self, scene: Scene, maps: MapSet) -> _Kept | None:
        return next((one for one in self._runs.get(scene, {}).values() if one.maps is maps), None)

    def _queue(
        self,
        title: str,
        steps: work.Work,
        scene: Scene,
        kept: _Kept,
        then: Callable[[MapSet], object] | None = None,
        is_shown: bool = True,
    ) -> None:
        on_result = partial(self._on_result, scene, kept, is_shown)
        self.workers.queue(Job(title, steps, on_result, partial(self._on_end, scene, kept, then)))

    def _on_result(self, scene: Scene, kept: _Kept, is_shown: bool, result: object) -> None:
        match result:
            case work.RunOpened(header, record, folder):
                if kept.maps is None or kept.maps.header.manifest.uid != header.manifest.uid:
                    kept.maps = MapSet(header, record, folder)
                for step in self.actions.canvas.steps_to_show(scene, kept.maps) if is_shown else ():
                    self.workers.soon(step)
            case work.MapGrew(partial_map, asked) if kept.maps is not None:
                scene.show_partial(kept.maps, partial_map, asked)
            case work.EventFinished(event, asked, planes) if kept.maps is not None:
                self._time(kept.maps, event)
                scene.add_event(kept.maps, event, asked, planes)
            case work.NotSaved(reason):
                self.not_saved.emit(kept.maps, reason)
            case work.Said(text):
                self.state.said.emit(text)

    def _on_end(self, scene: Scene, kept: _Kept, then: Callable[[MapSet], object] | None) -> None:
        """Show the run as its store has it now, with whatever was saved while it was cancelled."""
        run, maps = kept.slot.run, kept.maps
        if run is None or maps is None or run.header.manifest.uid != maps.header.manifest.uid:
            return
        maps.header, maps.folder = run.header, run.folder
        maps.has_unsaved = bool(run.store.unsaved)
        own = (event for event in run.events if event.row.video_id == maps.record.source_id)
        scene.set_events(maps, own)
        if then is not None:
            then(maps)
        self._let_go()

    def _on_model(self) -> None:
        self._seconds_per_patch = {}
        self._let_go()

    def _let_go(self) -> None:
        """Of the runs of other models than the chosen one, unless they have maps to be saved."""
        for runs in self._runs.values():
            for key, kept in list(runs.items()):
                if kept.model is not self.state.model and not (kept.maps and kept.maps.has_unsaved):
                    del runs[key]

    def _time(self, maps: MapSet, event: Event) -> None:
        row = event.row
        if event.ok and row.elapsed_s and not row.cached_from:
            seconds = row.elapsed_s / (row.n_perturbations or 1)
            self._seconds_per_patch[maps.header.settings] = seconds

    def seconds(self, targets: Targets) -> float | None:
        """Roughly how long these would take. None until the model has been timed."""
        scene, detector, speed = self.state.scene, self.state.detector, self.state.speed
        if not (scene and detector and speed and targets):
            return None
        settings = detector.complete_settings(self.state.settings.options())
        each, patches = 3 * speed.seconds_per_pass, 1.0
        if settings.hides_patches:
            sample = targets[:: max(len(targets) // 10, 1)]
            tilings = (Tiling.of(one, scene.frames.shape_of(i), settings) for i, one in sample)
            is_fast = (
                speed.has_fast_engine and settings.engine == "auto" and settings.batch_size == 1
            )
            each = speed.seconds_per_pass * (FAST_SHARE if is_fast else 1)
            patches = float(np.mean([len(tiling) for tiling in tilings]))
        return len(targets) * (patches * self._seconds_per_patch.get(settings, each) + 0.1)
