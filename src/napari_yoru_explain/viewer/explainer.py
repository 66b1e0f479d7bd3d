"""Explain detections in the background, into one run for each source, model and settings."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from psygnal import Signal

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data, bad_setting
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.methods.tiling import Tiling
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.reading import SavedRun
from napari_yoru_explain.runs.wording import counted
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import runs_folder
from napari_yoru_explain.viewer.filling import Filling
from napari_yoru_explain.viewer.jobs import Work
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.model import Model
from napari_yoru_explain.viewer.scene import Scene
from napari_yoru_explain.viewer.session import Session

if TYPE_CHECKING:
    from napari_yoru_explain.runs.running import Run

Targets = Sequence[tuple[int, Detection]]
_FAST_SHARE = 0.3  # of a plain pass for each patch, until a map has been timed


@dataclass(eq=False)
class _Entry:
    run: "Run"
    frames: Frames
    maps: MapSet


class Explainer:
    unsaved = Signal(MapSet, str)
    """Finished maps could not be written, and why."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.folder: Path | None = None
        """Where new runs go, if the user has chosen."""
        self._entries: dict[Any, _Entry] = {}
        self._timed: dict[Any, float] = {}
        session.jobs.ended.connect(self._drop_partial_maps)

    def runs_folder(self, scene: Scene) -> Path:
        return self.folder or runs_folder(scene.frames)

    def explain_selected(self) -> None:
        self.explain([self.session.need_selected()])

    def explain(self, targets: Targets) -> None:
        scene, model = self.session.need_scene(), self.session.need_model()
        work = self.work(scene, model, self.session.settings(), targets)
        self.session.jobs.queue("Explaining", work)

    def work(self, scene: Scene, model: Model, settings: Settings, targets: Targets) -> Work:
        """Returns the run's maps. What it has explained before is not explained again."""
        from napari_yoru_explain.runs.running import Run

        detector, folder, frames = model.get(), self.runs_folder(scene), self.session.frames(scene)
        settings, info, flip = detector.complete_settings(settings), detector.info, frames.flip
        key = (scene, flip, info.sha256, info.options, settings, folder)
        if (entry := self._entries.get(key)) is None:
            run = Run(detector, settings)
            entry = self._entries[key] = _Entry(run, frames, MapSet(run.header, flip))
        run, maps = entry.run, entry.maps
        yield from self.session.stage.way_to(scene, maps)
        run.pending.clear()  # what was cancelled stays planned, for Resume
        run.add(entry.frames, [one for one in targets if not _is_done(maps, *one)])
        if targets and not run.pending:
            yield partial(self.session.said.emit, "That is explained already with these settings.")
        if run.writer is None and not run.unsaved:
            try:
                run.save_in(folder / run.name)
            except ExplainError as error:
                yield partial(self.unsaved.emit, maps, str(error))
        yield from self._steps(scene, entry)
        return maps

    def _steps(self, scene: Scene, entry: _Entry) -> Work:
        from napari_yoru_explain.runs.running import work_here

        run, maps, total = entry.run, entry.maps, len(entry.run.pending)
        maps.folder, maps.header = run.writer.folder if run.writer else None, run.header
        failures, filling = [], Filling()
        try:
            with closing(run.steps(partial(work_here, map_first=total == 1))) as steps:
                for step in steps:
                    done, progress, event = total - len(run.pending), step.progress, step.event
                    add = partial(scene.add_event, maps, asked=step.request.detection)
                    if event is not None:
                        failures += [] if event.ok else [event.row["message"]]
                        if total > 1:  # a single map is made in two passes, and drawn as it grows
                            self._time(run, event)
                        yield partial(add, event)
                    elif step.request.frame_index == scene.index:
                        yield from filling.picture(step, add)
                    stage = progress.stage if progress else "saved"
                    counter = f"{min(done + 1, total)} of {total}: " * (total > 1)
                    yield Progress(
                        counter + stage, (done + (progress.fraction if progress else 0)) / total
                    )
        except ExplainError as error:
            if error.code is not ErrorCode.OUTPUT_FAILED:
                raise
            for event in run.unsaved:
                yield partial(scene.add_event, maps, event, event.detection)
            yield partial(self.unsaved.emit, maps, str(error))
            return
        if failures:
            raise bad_data(f"{len(failures)} of {total} failed. " * (total > 1) + failures[0])
        check = run.header.part("identity_check").get("status")
        done_text = f"Explained {counted(total, 'detection')}; identity check {check}."
        if run.writer is not None and total:
            yield partial(self.session.said.emit, done_text)

    def _drop_partial_maps(self) -> None:
        for (scene, *_), entry in list(self._entries.items()):
            if entry.maps.live is not None:
                entry.maps.live = None
                scene.changed.emit()

    def _entry_of(self, maps: MapSet) -> _Entry | None:
        return next((one for one in list(self._entries.values()) if one.maps is maps), None)

    def is_unsaved(self, maps: MapSet) -> bool:
        entry = self._entry_of(maps)
        return entry is not None and bool(entry.run.unsaved)

    def save(self, maps: MapSet, parent: Path) -> None:
        """Write a run that could not be saved where it was meant to be, and go on there."""
        scene, entry = self.session.need_scene(), self._entry_of(maps)
        assert entry is not None

        def work() -> Work:
            yield Progress("saving", 0)
            run = entry.run
            saved = run.save_in(parent / run.name, [e for e in maps.events if e not in run.unsaved])
            maps.folder, maps.header, self.folder = parent / run.name, run.header, parent
            self._entries = {
                (*key[:-1], parent) if one is entry else key: one
                for key, one in self._entries.items()
            }
            yield partial(self._show_saved, scene, maps, saved)
            yield partial(self.session.said.emit, f"Saved in {maps.folder}.")

        self.session.jobs.queue("Saving", work())

    @staticmethod
    def _show_saved(scene: Scene, maps: MapSet, events: Sequence[Event]) -> None:
        maps.replace(events)
        scene.add_maps(maps)

    def resume(self) -> None:
        scene = self.session.need_scene()
        maps = scene.active
        if maps is None or maps.folder is None:
            raise bad_setting("There is no saved run to resume.")
        folder, entry, yoru = maps.folder, self._entry_of(maps), self.session.installation()

        def work() -> Work:
            from napari_yoru_explain.runs.running import Run

            yield Progress("opening the run", 0)
            if entry is not None:
                run = entry.run
                run.take_up(SavedRun.open(folder))
            else:
                run = Run.resume(folder, video=scene.located, **yoru)
            name = next(
                (n for n, one in run.sources.items() if one.path == scene.frames.path), None
            )
            events = run.taken_up
            if len(run.sources) > 1:  # the others have no layers here
                run.pending = deque(r for r in run.pending if r.video_id == name)
                events = [event for event in events if event.row["video_id"] == name]
            yield partial(self._show_saved, scene, maps, events)
            yield from self._steps(scene, entry or _Entry(run, scene.frames, maps))

        self.session.jobs.queue("Resuming", work())

    def _time(self, run: "Run", event: Event) -> None:
        if event.ok and not event.row.get("cached_from"):
            key = run.detector.info.sha256, run.header.settings
            self._timed[key] = event.row["elapsed_s"] / (event.row.get("n_perturbations") or 1)

    def seconds(self, targets: Targets) -> float | None:
        """Roughly how long these would take. None until the model has been timed."""
        scene, model, settings = self.session.scene, self.session.model, self.session.settings()
        if not (scene and model and model.detector and targets and model.seconds_per_pass < np.inf):
            return None
        settings, each, patches = (
            model.detector.complete_settings(settings),
            3 * model.seconds_per_pass,
            1.0,
        )
        if settings.method == "occlusion":
            sample = targets[:: max(len(targets) // 10, 1)]
            tilings = (Tiling.of(one, scene.frames.shape_of(i), settings) for i, one in sample)
            fast = model.is_fast and settings.engine == "auto" and settings.batch_size == 1
            each = model.seconds_per_pass * (_FAST_SHARE if fast else 1)
            patches = float(np.mean([len(tiling) for tiling in tilings]))
        each = self._timed.get((model.detector.info.sha256, settings), each)
        return len(targets) * (patches * each + 0.2)


def _is_done(maps: MapSet, frame: int, asked: Detection) -> bool:
    done = [event.detection for event in maps.by_frame.get(frame, ()) if event.ok]
    return not asked.is_sought and same_detection(asked, done) is not None
