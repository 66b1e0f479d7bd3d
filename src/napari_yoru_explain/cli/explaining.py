"""Plan a run, and work through it with a progress bar."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import typer

from napari_yoru_explain.cli.console import progress_bar, say, stopping_like_ctrl_c, with_bar
from napari_yoru_explain.cli.detecting import Choice, load, open_as, targets
from napari_yoru_explain.core.errors import ExplainError, bad_setting
from napari_yoru_explain.core.settings import DetectorOptions, Settings, SourceOptions
from napari_yoru_explain.export.wording import counted, one_line
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import runs_folder
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import read_detections
from napari_yoru_explain.store.event import State
from napari_yoru_explain.store.header import RESULT_OPTIONS
from napari_yoru_explain.store.paths import refuse_occupied
from napari_yoru_explain.store.reading import load_header, refuse_network_picture

if TYPE_CHECKING:
    from napari_yoru_explain.runs.executing import Executor
    from napari_yoru_explain.runs.running import Run


class Planned(NamedTuple):
    run: "Run"
    folder: Path
    left_out: bool
    """Whether some of the chosen frames could not be read."""


def configured(
    config: Path, settings: Settings, options: DetectorOptions, reading: SourceOptions
) -> tuple[Settings, DetectorOptions, SourceOptions]:
    """How that run was made, except for what the command line gives itself."""
    header = load_header(config)
    if settings.arena_picture is None:
        refuse_network_picture(header.settings, config)
    given = reading.model_dump(exclude_unset=True)
    ways = {record.options.but(**given) for record in header.manifest.inputs} or {reading}
    if len(ways) > 1:
        raise bad_setting(
            f"The sources of {config} were read in different ways: say which with --v-flip or "
            "--no-v-flip, --h-flip or --no-h-flip, and so on."
        )
    saved = header.model.options.model_dump(include=set(RESULT_OPTIONS))
    return (
        header.settings.but(**settings.model_dump(exclude_unset=True)),
        DetectorOptions(**saved | options.model_dump(exclude_unset=True)),
        ways.pop(),
    )


def plan(
    sources: Sequence[Path],
    files: Sequence[Path],
    model: Path,
    out: Path | None,
    choice: Choice,
    settings: Settings,
    options: DetectorOptions,
    reading: SourceOptions,
) -> Planned:
    """Everything that can be refused is, before a folder is made."""
    if out is not None:
        refuse_occupied(out)
    if files and len(files) != len(sources):
        raise bad_setting(
            f"Give --detections once for each of the {len(sources)} sources, in order."
        )
    opened = [open_as(source, reading) for source in sources]
    numbers = [parse_frames(choice.frames, len(frames), choice.every) for frames in opened]
    tables = [
        read_detections(file, frames, reading.encoding) if file else None
        for file, frames in zip_longest(files, opened)
    ]
    detector = load(model, options, reading.encoding)

    from napari_yoru_explain.runs.agreement import agreement
    from napari_yoru_explain.runs.running import Run

    run, unreadable = Run(detector, settings), list[ExplainError]()
    sampled = _units_and_sample(run, opened, numbers, tables, choice, reading.encoding)
    for frames, chosen, table in zip(opened, numbers, tables, strict=True):
        if not sampled:
            run.add(frames, targets(detector, frames, chosen, table, choice, unreadable))
        if table is not None and (compared := agreement(detector, frames, table)):
            run.record_agreement(frames, compared._asdict())
            say(f"{compared.message} {table.note}".strip())
        frames.close()
    if unreadable and not run.pending:
        raise unreadable[0]
    for error in unreadable:
        say(f"Left out: {error}")
    return Planned(run, out or runs_folder(opened[0]) / run.name, bool(unreadable))


def _units_and_sample(
    run: "Run",
    opened: Sequence[Frames],
    numbers: Sequence[Sequence[int]],
    tables: Sequence[DetectionTable | None],
    choice: Choice,
    encoding: str,
) -> bool:
    """Record the units, and add a sample to the run if one is asked for. Tell whether it was."""
    options, per_unit = choice.sampling, choice.sampling.per_unit
    if per_unit is None and options.model_fields_set & {"min_gap", "search"}:
        raise bad_setting("--min-gap and --search go with --per-unit.")
    if per_unit is not None and (choice.number is not None or choice.box is not None):
        raise bad_setting("--per-unit goes without --detection and --box.")
    if per_unit is None and choice.units is None and not options.each_image:
        return False
    from napari_yoru_explain.studies.sampling import Pool, sample_steps
    from napari_yoru_explain.studies.units import assign_units, image_names

    ids = [run.describe_source(frames).source_id for frames in opened]
    pools = {pool.source_id: pool for pool in map(Pool, ids, opened, tables, numbers)}
    images = image_names({name: pool.frames for name, pool in pools.items()})
    records = run.header.manifest.inputs
    units = assign_units(records, images, choice.units, encoding, each_image=options.each_image)
    say(" ".join(units.notes))
    for name, pool in pools.items():
        run.describe_source(pool.frames, **units.cells(name))
    if per_unit is None:
        return False
    seed, listed = run.header.settings.seed, list(pools.values())
    sample = with_bar(
        sample_steps(run.detector, listed, units, per_unit, options, choice.wanted, seed)
    )
    say(" ".join(sample.notes))
    for name, pool in pools.items():
        run.add(pool.frames, sample.targets[name])
    run.store.header = run.header.but(sampling=options.model_dump() | {"seed": seed})
    return True


def work_through(
    run: "Run", jobs: int | None = None, scheduler: str | None = None, folder: Path | None = None
) -> None:
    """Explain all that is pending. With `folder`, the run is first saved there."""
    from napari_yoru_explain.runs.processes import chosen_executor

    total = len(run.pending)
    try:
        with stopping_like_ctrl_c(), chosen_executor(run, jobs, scheduler) as executor:
            if folder is not None:
                run.save_in(folder)
            say(f"Explaining {counted(total, 'detection')}.")
            _show_steps(run, executor, total)
    except KeyboardInterrupt:
        say(f'Cancelled. To go on: napari-yoru-explain resume "{run.folder}"' if run.folder else "")
        raise typer.Exit(130) from None
    # Without a YORU to compare with it is skipped, which is usual, and which the manifest records.
    if total and (check := run.header.manifest.identity_check).status != "skipped":
        say(f"Identity check: {check.status}. {check.message}")
    print(run.folder)
    states = [event.state for event in run.events]
    if failed := states.count(State.FAILED) + states.count(State.FAULT):
        say(f"{counted(failed, 'event')} failed: see the column message of results.csv.")
        if State.FAULT in states:
            say(f'If the cause has passed, try again: napari-yoru-explain resume "{run.folder}"')
        raise typer.Exit(1)


def _show_steps(run: "Run", executor: "Executor", total: int) -> None:
    from napari_yoru_explain.runs.executing import Waiting

    done, waiting_for = 0, ""
    with progress_bar() as bar, closing(run.steps(executor=executor)) as steps:
        task = bar.add_task("", total=total)
        write = partial(
            bar.console.print, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        for step in steps:
            if step.event is not None:
                done, waiting_for = done + 1, ""
                write(f"[{done}/{total}] {one_line(step.event)}")
            elif isinstance(step.progress, Waiting):
                if step.progress.stage != waiting_for:
                    write(waiting_for := step.progress.stage)
            elif step.progress is not None and step.request is not None:
                description = f"{step.request.event_id} {step.progress.stage}"
                bar.update(task, completed=done + step.progress.fraction, description=description)
