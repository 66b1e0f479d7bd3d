"""The commands that ask the questions behind a map."""

from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import (
    AllowNetwork,
    Events,
    MovedModel,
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
    Filter,
    Installation,
    RegionOptions,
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
