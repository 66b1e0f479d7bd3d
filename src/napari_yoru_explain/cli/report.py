"""The command that makes a report."""

import os
import sys
import webbrowser
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_yoru_explain.cli.arguments import (
    DetectionFiles,
    Jobs,
    Model,
    OrientationsTable,
    Scheduler,
    UnitsTable,
    app,
)
from napari_yoru_explain.cli.console import progress_bar, say, stopping_like_ctrl_c
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.progress import Progress, finish, mapped
from napari_yoru_explain.core.settings import (
    DetectorOptions,
    Filter,
    Installation,
    ReportOptions,
    SourceOptions,
)

if TYPE_CHECKING:
    from napari_yoru_explain.store.locating import Whereabouts
    from napari_yoru_explain.studies.report.making import News
    from napari_yoru_explain.studies.report.writing import Report


@app.command()
@with_options
def report(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...", help="Videos, folders of videos or images, or YORU projects."
        ),
    ],
    *,
    model: Model,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A new folder, or that of this same report if it was stopped. Default: under "
            "runs/ in the YORU project or beside the source.",
        ),
    ] = None,
    units: UnitsTable = None,
    orientations: OrientationsTable = None,
    heads: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.csv",
            help="A point on the head, once for each track: video, frame_index, x and y.",
        ),
    ] = None,
    detections: DetectionFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    asked: ReportOptions,
    wanted: Filter,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Sample, measure and write a page, a figure, tables and a methods paragraph."""
    from napari_yoru_explain.cli.detecting import load
    from napari_yoru_explain.runs.processes import chosen_executor, refuse_both
    from napari_yoru_explain.studies.report.making import plan_report, report_steps

    refuse_both(jobs, scheduler)
    plan = plan_report(
        load(model, options, reading.encoding),
        sources,
        asked,
        wanted,
        reading,
        units=units,
        orientations=orientations,
        heads=heads,
        detections=detections or (),
    )
    executors = partial(chosen_executor, jobs=jobs, scheduler=scheduler)
    show_report(report_steps(plan, out, executors=executors))


def resume_report(
    folder: Path, where: "Whereabouts", yoru: Installation, jobs: int | None, scheduler: str | None
) -> None:
    from napari_yoru_explain.runs.processes import chosen_executor
    from napari_yoru_explain.studies.report.making import resume_steps

    executors = partial(chosen_executor, jobs=jobs, scheduler=scheduler)
    show_report(resume_steps(folder, where, installation=yoru, executors=executors))


def demo_report(out: Path | None, *, show: bool) -> None:
    """With `show`, the page is opened in the browser if there is a screen."""
    from napari_yoru_explain.cli.detecting import load
    from napari_yoru_explain.sample.recordings import sample_recordings
    from napari_yoru_explain.sample.video import MODEL, sample_video
    from napari_yoru_explain.studies.report.making import plan_report, report_steps

    videos, units = sample_recordings()
    detector = load(sample_video().with_name(MODEL.name), DetectorOptions(), "utf-8")
    options = ReportOptions(per_unit=2)
    plan = plan_report(detector, videos, options, Filter(), SourceOptions(), units=units)
    page = show_report(report_steps(plan, out))
    if show and (sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        webbrowser.open(page.as_uri())


def show_report(work: Generator["News", None, "Report"]) -> Path:
    """Work through a report under a progress bar, and print its answers and its page's path."""
    folders: list[Path] = []

    def show(news: "News") -> None:
        if isinstance(news, Progress):
            bar.update(task, completed=news.fraction, description=news.stage)
        elif isinstance(news, str):
            bar.console.print(news, markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            folders.append(news.folder)

    try:
        with stopping_like_ctrl_c(), progress_bar() as bar, closing(work):
            task = bar.add_task("", total=1)
            made = finish(mapped(work, show))
    except KeyboardInterrupt:
        how = f' To go on: napari-yoru-explain resume "{folders[0]}"' if folders else ""
        say(f"Cancelled.{how}")
        raise typer.Exit(130) from None
    say(f"\n{made.text}\n")
    print(made.page)
    if any(row.status != "ok" for row in made.events):
        raise typer.Exit(1)
    return made.page
