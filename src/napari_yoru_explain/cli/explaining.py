"""Plan a run, and work through it with a progress bar."""

import signal
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from napari_yoru_explain.cli.console import progress_bar, say
from napari_yoru_explain.cli.detecting import Choice, load, targets
from napari_yoru_explain.core.errors import ExplainError, bad_setting
from napari_yoru_explain.core.settings import DetectorOptions, Settings, SourceOptions
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.runs.wording import counted, one_line
from napari_yoru_explain.runs.writing import refuse_occupied
from napari_yoru_explain.sources.opening import open_frames, runs_folder
from napari_yoru_explain.sources.yoru_csv import read_detections

if TYPE_CHECKING:
    from napari_yoru_explain.runs.running import Run


def run(
    sources: Sequence[Path],
    files: Sequence[Path],
    model: Path,
    out: Path | None,
    choice: Choice,
    settings: Settings,
    options: DetectorOptions,
    reading: SourceOptions,
    scheduler: str | None,
) -> None:
    """Everything that can be refused is, before a folder is made."""
    if out is not None:
        refuse_occupied(out)
    if files and len(files) != len(sources):
        raise bad_setting(
            f"Give --detections once for each of the {len(sources)} sources, in order."
        )
    opened = [open_frames(source).flipped(reading.flip) for source in sources]
    numbers = [parse_frames(choice.frames, len(frames), choice.every) for frames in opened]
    tables = [
        read_detections(file, frames, reading.encoding) if file else None
        for file, frames in zip_longest(files, opened)
    ]
    detector = load(model, options)

    from napari_yoru_explain.runs.agreement import agreement
    from napari_yoru_explain.runs.running import Run

    planned, unreadable = Run(detector, settings), list[ExplainError]()
    for frames, chosen, table in zip(opened, numbers, tables, strict=True):
        planned.add(frames, list(targets(detector, frames, chosen, table, choice, unreadable)))
        if table is not None and (compared := agreement(detector, frames, table)):
            planned.header.manifest["inputs"][-1]["detections_file"] = compared
            say(f"{compared['message']} {table.note}".strip())
    if unreadable and not planned.pending:
        raise unreadable[0]
    for error in unreadable:
        say(f"Left out: {error}")
    work_through(planned, scheduler, out or runs_folder(opened[0]) / planned.name)
    if unreadable:
        raise typer.Exit(1)


def work_through(run: "Run", scheduler: str | None, folder: Path | None = None) -> None:
    with ExitStack() as stack:
        worker = None
        if scheduler is not None:
            from napari_yoru_explain.runs.cluster import connect, work_on_cluster

            worker = partial(work_on_cluster, stack.enter_context(connect(scheduler)))
        if folder is not None:
            run.save_in(folder)
        assert run.writer is not None
        folder, total = run.writer.folder, len(run.pending)
        say(f"Explaining {counted(total, 'detection')}.")
        # A batch system ends a job with SIGTERM: stop as cleanly as on Ctrl-C.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("", total=total)
        try:
            with closing(run.steps(worker)) as steps:
                for request, progress, event in steps:
                    done = total - len(run.pending)
                    if event is not None:
                        bar.console.print(
                            f"[{done}/{total}] {one_line(event)}",
                            markup=False,
                            highlight=False,
                            emoji=False,
                            soft_wrap=True,
                        )
                    elif progress is not None:
                        bar.update(
                            task,
                            completed=done + progress.fraction,
                            description=f"{request.event_id} {progress.stage}",
                        )
        except KeyboardInterrupt:
            say(f'Cancelled. To go on: napari-yoru-explain resume "{folder}"')
            raise typer.Exit(130) from None
    check = run.header.part("identity_check")
    say(f"Identity check: {check.get('status')}. {check.get('message')}" if total else "")
    print(folder)
    if failed := run.writer.statuses["failed"]:
        say(f"{counted(failed, 'event')} failed: see the column message of results.csv.")
        raise typer.Exit(1)
