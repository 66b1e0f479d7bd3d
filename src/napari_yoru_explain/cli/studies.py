"""The commands that ask the questions behind a map."""

from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import (
    AllowNetwork,
    Events,
    Model,
    MovedModel,
    NewRun,
    OrientationsTable,
    RunFolder,
    UnitsTable,
    Videos,
    app,
)
from napari_yoru_explain.cli.console import say, with_bar
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import (
    CheckOptions,
    DetectorOptions,
    Filter,
    Installation,
    RegionOptions,
    Settings,
    SourceOptions,
)


@app.command()
@with_options
def check(
    folder: RunFolder,
    *,
    event: Events = None,
    again: Annotated[bool, typer.Option("--again", help="Replace earlier checks.")] = False,
    video: Videos = None,
    model: MovedModel = None,
    allow_network: AllowNetwork = False,
    options: CheckOptions,
    yoru: Installation,
) -> None:
    """Check a run's maps against random order and other baselines, into validity.csv."""
    from napari_yoru_explain.store.locating import Whereabouts
    from napari_yoru_explain.studies.checking import TABLE, check_events
    from napari_yoru_explain.studies.reopened import ReopenedRun

    run = ReopenedRun(folder, Whereabouts.of(video, model, allow_network), installation=yoru)
    rows = with_bar(check_events(run, event, options, again=again))
    for row in rows:
        say(f"{row.event_id}: {row.verdict or row.message}")
    print(run.folder / TABLE)
    raise typer.Exit(int(any(row.status == "failed" for row in rows)))


@app.command()
@with_options
def regions(
    folder: RunFolder,
    *,
    masks: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="A PNG or TIFF of labels over the unflipped video, or a run's regions/….npz.",
        ),
    ],
    names: Annotated[
        str, typer.Option(metavar="LIST", help="Names of labels 1, 2…, as in wing,head.")
    ] = "",
    event: Annotated[
        str | None, typer.Option(metavar="ID", help="Which event, if the run has several.")
    ] = None,
    video: Videos = None,
    model: MovedModel = None,
    allow_network: AllowNetwork = False,
    options: RegionOptions,
    yoru: Installation,
) -> None:
    """Hide named regions, and compare each with the same shape at random places."""
    from napari_yoru_explain.store.locating import Whereabouts
    from napari_yoru_explain.studies.regions import TABLE, measure_steps, read_masks
    from napari_yoru_explain.studies.reopened import ReopenedRun

    run = ReopenedRun(folder, Whereabouts.of(video, model, allow_network), installation=yoru)
    chosen = run.event(event)
    flip = run.header.sources[chosen.row.video_id].flip
    named = read_masks(masks, [name.strip() for name in names.split(",")], flip)
    say(with_bar(measure_steps(run, chosen, named, options)).text)
    print(run.folder / TABLE)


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
    reading: SourceOptions,
) -> None:
    """List the model's mistakes on labelled frames by their kind, and explain the worst."""
    import math

    from napari_yoru_explain.cli.detecting import load
    from napari_yoru_explain.cli.explaining import work_through
    from napari_yoru_explain.runs.running import Run
    from napari_yoru_explain.sources.opening import runs_folder
    from napari_yoru_explain.store.paths import refuse_occupied
    from napari_yoru_explain.studies.mistakes import labelled_frames, mistake_steps, save_mistakes

    frames, labels = labelled_frames(project, reading.encoding)
    frames = frames.read_as(reading)
    say(f"{frames.note} {labels.note}".strip())
    run = Run(load(model, options, reading.encoding), settings)
    folder = out or runs_folder(frames) / run.name
    refuse_occupied(folder)
    found = with_bar(mistake_steps(run.detector, frames, labels, settings))
    with_candidates = [one for one in found if not math.isnan(one.severity)]
    run.add(frames, [(one.frame_index, one.target) for one in with_candidates[:explain]])
    run.save_in(folder)
    finding = save_mistakes(folder.absolute(), found, frames, labels)
    say(f"{finding.text} They are listed in {finding.plot.with_suffix('.csv')}.")
    work_through(run)


@app.command()
@with_options
def across(
    folder: RunFolder,
    *,
    pool_classes: Annotated[
        bool, typer.Option("--pool-classes", help="Make one mean of all classes, not one for each.")
    ] = False,
    units: UnitsTable = None,
    orientations: OrientationsTable = None,
    encoding: Annotated[str, typer.Option(help="Text encoding of those two tables.")] = "utf-8",
    video: Videos = None,
    allow_network: AllowNetwork = False,
    wanted: Filter,
) -> None:
    """Average a run's maps around the animal, and say how much of their effect lies outside it."""
    from napari_yoru_explain.store.locating import Whereabouts
    from napari_yoru_explain.studies.across import across_steps
    from napari_yoru_explain.studies.reopened import ReopenedRun

    run = ReopenedRun(folder, Whereabouts.of(video, allow_network=allow_network))
    work = across_steps(
        run,
        wanted,
        pool_classes=pool_classes,
        units=units,
        orientations=orientations,
        encoding=SourceOptions(encoding=encoding).encoding,
    )
    finding = with_bar(work)
    say(finding.text)
    print(finding.plot)
