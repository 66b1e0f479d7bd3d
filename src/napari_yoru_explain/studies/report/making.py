"""Make a report, or go on with one that was stopped."""

import os
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_hex

from napari_yoru_explain.core.errors import bad_setting, explained_errors, writing
from napari_yoru_explain.core.files import replace_patiently
from napari_yoru_explain.core.progress import Progress, between, finish, mapped
from napari_yoru_explain.core.settings import (
    Filter,
    Installation,
    ReportOptions,
    SceneOptions,
    SourceOptions,
)
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.runs.executing import Executor, Waiting
from napari_yoru_explain.runs.processes import chosen_executor
from napari_yoru_explain.runs.running import Run
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.kinds import REPORT_RECORD, is_report
from napari_yoru_explain.sources.opening import runs_folder
from napari_yoru_explain.store.header import now
from napari_yoru_explain.store.locating import AS_RECORDED, PathLike, RunSource, Whereabouts
from napari_yoru_explain.store.reading import open_run
from napari_yoru_explain.studies.orientations import Head, read_heads
from napari_yoru_explain.studies.report.inputs import AnySources, open_sources, result_files
from napari_yoru_explain.studies.report.planning import Plan
from napari_yoru_explain.studies.report.record import RUNS, SCENE, ReportRecord
from napari_yoru_explain.studies.report.scorecards import scoring_steps
from napari_yoru_explain.studies.report.writing import Report, writing_steps
from napari_yoru_explain.studies.saving import locked
from napari_yoru_explain.studies.scene.steps import scene_steps

Executors = Callable[[Run], AbstractContextManager[Executor]]
"""Gives whoever is to compute a run's maps."""
_DEFAULTS = ReportOptions()
_HERE: Executors = partial(chosen_executor, jobs=1, scheduler=None)


@dataclass(frozen=True)
class Begun:
    """The report has its folder, and can be resumed from now on."""

    folder: Path


News = Progress | Begun | str
"""Text is a message for the user."""


def report_steps(
    plan: Plan, out: Path | None = None, runs: Path | None = None, executors: Executors = _HERE
) -> Generator[News, None, Report]:
    """The first thing that it yields says how long it will take.

    Without `out`, the report gets a folder among `runs`. If the same report was begun there and
    not finished, it goes on with that.
    """
    with explained_errors():
        runs = runs or runs_folder(plan.sources[0])
        folder = plan.folder(out, runs)
        if is_report(folder):
            given = Whereabouts.of([one.path for one in plan.sources if one.path])
            yield f"Going on with the unfinished report in {folder}."
            return (yield from resume_steps(folder, given, plan.detector, executors=executors))
        yield plan.forecast()
        yield from plan.units.notes
        record, started = yield from between(0, 0.06, plan.steps(folder))
        for run in started:
            run.also_reuse = _folders_of_runs(folder.parent, runs)
        return (yield from _measure_and_write(folder, record, started, plan.frames, executors))


def resume_steps(
    folder: Path,
    where: Whereabouts = AS_RECORDED,
    detector: Detector | None = None,
    installation: Installation | None = None,
    executors: Executors = _HERE,
) -> Generator[News, None, Report]:
    """Finish the runs and the scene test of a stopped report, and write its files."""
    with explained_errors():
        folder = folder.absolute()
        record, runs = ReportRecord.read(folder), []
        if record.finished is not None:
            raise bad_setting(f"{folder} is finished, and is kept as it is.")
        places = list(record.run_folders(folder).values())
        for place in places:
            run = Run.resume(
                place,
                video=where.videos,
                model=where.model,
                allow_network=where.allow_network,
                detector=detector,
                **(installation or Installation()).model_dump(),
            )
            run.also_reuse, detector = _folders_of_runs(folder.parent), run.detector
            runs.append(run)
        saved = open_run(places[0])
        frames = {name: RunSource.find(saved, name, where).frames for name in saved.header.sources}
        return (yield from _measure_and_write(folder, record, runs, frames, executors))


def _folders_of_runs(*homes: Path) -> list[Path]:
    """These folders, and those in which the reports among them keep their runs."""
    reports = (file.parent for home in homes for file in home.glob(f"*/{REPORT_RECORD}"))
    return [*homes, *(folder / RUNS for folder in reports)]


def _measure_and_write(
    folder: Path,
    record: ReportRecord,
    runs: Sequence[Run],
    frames: Mapping[str, Frames],
    executors: Executors,
) -> Generator[News, None, Report]:
    with locked(folder):
        yield Begun(folder)
        share = 0.6 / len(runs)
        for place, (fill, run) in enumerate(zip(record.fills, runs, strict=True)):
            start = 0.06 + place * share
            yield from _map_steps(run, f"maps under {fill}", executors, start, share)
        if record.options.scene_animals and not (folder / SCENE).exists():
            testing = _scene_steps(folder, record.options, runs[0].detector, frames)
            yield from between(0.66, 0.92, testing)
        scoring = scoring_steps(folder, runs[0].detector, frames, record.encoding)
        yield from between(0.92, 0.95, scoring)
        report = yield from between(0.95, 1, writing_steps(folder, record, frames))
        if not any(run.pending for run in runs):  # otherwise a fault may pass, so it can be resumed
            record.but(finished=now()).write(folder)
    return report


def _map_steps(
    run: Run, stage: str, executors: Executors, start: float, share: float
) -> Generator[News, None, None]:
    total, done, told = len(run.pending), 0, ""
    if not total:
        return
    with executors(run) as executor, closing(run.steps(executor=executor)) as steps:
        for step in steps:
            done += step.event is not None
            if isinstance(step.progress, Waiting) and step.progress.stage != told:
                yield (told := step.progress.stage)
            part = step.progress.fraction if step.progress else 0
            yield Progress(stage, start + share * min((done + part) / total, 1))


def _scene_steps(
    folder: Path, options: ReportOptions, detector: Detector, frames: Mapping[str, Frames]
) -> Generator[Progress, None, None]:
    """The test's folder gets its name only when it is complete."""
    sampling = SceneOptions(animals=options.scene_animals, seed=options.seed)
    sampling = sampling.but(search=max(sampling.search, options.search or 0))
    draft = folder / f".draft-{token_hex(4)}"
    work = scene_steps(detector, list(frames.values()), sampling, out=draft)
    yield from mapped(work, lambda step: Progress(f"scene test: {step.stage}", step.fraction))
    with writing(folder / SCENE):
        replace_patiently(draft, folder / SCENE)


def plan_report(
    detector: Detector,
    sources: AnySources,
    options: ReportOptions,
    wanted: Filter,
    reading: SourceOptions,
    *,
    units: PathLike | None = None,
    orientations: PathLike | None = None,
    heads: PathLike | Sequence[Head] | None = None,
    detections: Sequence[PathLike] = (),
) -> Plan:
    """Open the sources, and find the files that belong to them."""
    opened, notes = open_sources(sources, reading)
    if isinstance(heads, str | os.PathLike):
        heads = read_heads(Path(heads), reading.encoding)
    return Plan(
        detector,
        opened,
        result_files(opened, detections),
        options,
        wanted,
        are_files_given=bool(detections),
        units_table=None if units is None else Path(units),
        orientations_table=None if orientations is None else Path(orientations),
        heads=[Head(*head) for head in heads or ()],
        encoding=reading.encoding,
        notes=notes,
    )


def _print(message: str) -> None:
    print(message, file=sys.stderr)


def report(
    detector: Detector,
    sources: AnySources,
    *,
    out: PathLike | None = None,
    units: PathLike | None = None,
    orientations: PathLike | None = None,
    heads: PathLike | Sequence[Head] | None = None,
    detections: Sequence[PathLike] = (),
    jobs: int = 1,
    scheduler: str | None = None,
    tell: Callable[[str], object] = _print,
    per_unit: int | None = None,
    min_gap: float = _DEFAULTS.min_gap,
    search: int | None = None,
    each_image: bool = False,
    seed: int = _DEFAULTS.seed,
    fills: str | None = None,
    patch_fraction: float = _DEFAULTS.patch_fraction,
    context_scale: float = _DEFAULTS.context_scale,
    scene_animals: int = _DEFAULTS.scene_animals,
    class_name: str | int | None = None,
    track: int | None = None,
    min_confidence: float = 0.0,
    max_confidence: float = 1.0,
    v_flip: bool = False,
    h_flip: bool = False,
    follow_colour_tags: bool = False,
    scale_to_8_bit: bool = False,
    encoding: str = "utf-8",
) -> Report:
    """Sample, measure and write a report. The same call goes on with one that was stopped.

    `tell` is given the messages, the first of which says how long it will take. `ReportOptions`,
    `Filter` and `SourceOptions` describe the keywords after it.
    """
    options = ReportOptions(
        per_unit=per_unit,
        min_gap=min_gap,
        search=search,
        each_image=each_image,
        seed=seed,
        fills=fills,
        patch_fraction=patch_fraction,
        context_scale=context_scale,
        scene_animals=scene_animals,
    )
    wanted = Filter(
        class_name=class_name,
        track=track,
        min_confidence=min_confidence,
        max_confidence=max_confidence,
    )
    reading = SourceOptions(
        v_flip=v_flip,
        h_flip=h_flip,
        follow_colour_tags=follow_colour_tags,
        scale_to_8_bit=scale_to_8_bit,
        encoding=encoding,
    )
    plan = plan_report(
        detector,
        sources,
        options,
        wanted,
        reading,
        units=units,
        orientations=orientations,
        heads=heads,
        detections=detections,
    )
    executors = partial(chosen_executor, jobs=None if scheduler else jobs, scheduler=scheduler)
    work = report_steps(plan, None if out is None else Path(out), executors=executors)
    return finish(mapped(work, lambda news: isinstance(news, str) and tell(news)))
