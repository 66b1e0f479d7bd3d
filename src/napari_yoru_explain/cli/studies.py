"""The commands that ask the questions behind a map."""

from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import Events, Model, NewRun, RunFolder, Video, app
from napari_yoru_explain.cli.console import say, with_bar
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import (
    CheckOptions,
    DetectorOptions,
    Filter,
    Installation,
    RegionOptions,
    Settings,
)


@app.command()
@with_options
def check(
    folder: RunFolder,
    *,
    event: Events = None,
    again: Annotated[bool, typer.Option("--again", help="Replace earlier checks.")] = False,
    video: Video = None,
    options: CheckOptions,
    yoru: Installation,
) -> None:
    """Check a run's maps against random order and other baselines, into validity.csv."""
    from napari_yoru_explain.studies.checking import TABLE, check_events
    from napari_yoru_explain.studies.revisit import Revisit

    visit = Revisit(folder, video=video, **yoru.model_dump())
    rows = with_bar(check_events(visit, event, options, again=again))
    for row in rows:
        say(f"{row['event_id']}: {row.get('verdict') or row['message']}")
    print(visit.folder / TABLE)
    raise typer.Exit(int(any(row["status"] == "failed" for row in rows)))


@app.command()
@with_options
def regions(
    folder: RunFolder,
    *,
    masks: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A PNG or TIFF of labels, or a run's regions/….npz."),
    ],
    names: Annotated[
        str, typer.Option(metavar="LIST", help="Names of labels 1, 2…, as in wing,head.")
    ] = "",
    event: Annotated[
        str | None, typer.Option(metavar="ID", help="Which event, if the run has several.")
    ] = None,
    video: Video = None,
    options: RegionOptions,
    yoru: Installation,
) -> None:
    """Hide named regions, and compare each with the same shape at random places."""
    from napari_yoru_explain.studies.regions import TABLE, measure_steps, read_masks, region_line
    from napari_yoru_explain.studies.revisit import Revisit

    visit = Revisit(folder, video=video, **yoru.model_dump())
    named = read_masks(masks, [name.strip() for name in names.split(",")])
    for row in with_bar(measure_steps(visit, visit.event(event), named, options)).rows:
        say(region_line(row))
    print(visit.folder / TABLE)


@app.command()
@with_options
def mistakes(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A YORU project.")],
    *,
    model: Model,
    out: NewRun = None,
    explain: Annotated[int, typer.Option(min=0, metavar="N", help="Explain the worst N.")] = 5,
    settings: Settings,
    options: DetectorOptions,
) -> None:
    """List misses, false alarms and wrong classes on labelled frames, and explain the worst."""
    from napari_yoru_explain.cli.detecting import load
    from napari_yoru_explain.cli.explaining import work_through
    from napari_yoru_explain.runs.running import Run
    from napari_yoru_explain.runs.writing import refuse_occupied
    from napari_yoru_explain.sources.opening import runs_folder
    from napari_yoru_explain.studies.mistakes import labelled_frames, mistake_steps, save_mistakes

    frames, labels = labelled_frames(project)
    run = Run(load(model, options), settings)
    folder = out or runs_folder(frames) / run.name
    refuse_occupied(folder)
    found = with_bar(mistake_steps(run.detector, frames, labels, settings))
    run.add(frames, [(one.frame_index, one.target) for one in found[:explain]])
    run.save_in(folder)
    listed = save_mistakes(folder.absolute(), found, frames).plot.with_suffix(".csv")
    say(f"{len(found)} mistakes on {len(labels.labelled)} labelled frames are listed in {listed}.")
    work_through(run, None)


@app.command()
@with_options
def across(folder: RunFolder, *, video: Video = None, wanted: Filter) -> None:
    """Average a run's maps around the animal, and list those that rest on the background."""
    from napari_yoru_explain.studies.across import across_steps, background_line
    from napari_yoru_explain.studies.revisit import Revisit

    finding = with_bar(across_steps(Revisit(folder, video=video), wanted))
    say(background_line(finding.rows))
    print(finding.plot)
