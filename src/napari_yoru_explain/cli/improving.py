"""The commands that lead back to YORU's training."""

import math
from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import SOURCE, NewRun, app
from napari_yoru_explain.cli.console import say, with_bar
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import (
    DetectorOptions,
    LabelNextOptions,
    Settings,
    SourceOptions,
)

Models = Annotated[
    list[Path],
    typer.Option(metavar="FILE", help="Trained weights. Give it twice to compare two models."),
]


@app.command()
@with_options
def mistakes(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A YORU project.")],
    *,
    model: Models,
    out: NewRun = None,
    explain: Annotated[
        int, typer.Option(min=0, metavar="N", help="Explain the first model's worst N.")
    ] = 5,
    settings: Settings,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Score a model, or two, on the labelled frames. List the mistakes, and explain the worst."""
    from napari_yoru_explain.cli.detecting import load
    from napari_yoru_explain.cli.explaining import work_through
    from napari_yoru_explain.runs.running import Run
    from napari_yoru_explain.sources.opening import runs_folder
    from napari_yoru_explain.store.paths import refuse_occupied
    from napari_yoru_explain.studies.improving import reviewing

    frames, labels = reviewing.labelled_frames(project, reading.encoding)
    say(frames.note)
    frames, detectors = (
        frames.read_as(reading),
        [load(one, options, reading.encoding) for one in model],
    )
    run = Run(detectors[0], settings)
    folder = out or runs_folder(frames) / run.name
    refuse_occupied(folder)
    found = with_bar(reviewing.assess_steps(detectors, frames, labels, settings))
    with_candidates = [one for one in found.reviews[0].mistakes if not math.isnan(one.severity)]
    run.add(frames, [(one.frame_index, one.target) for one in with_candidates[:explain]])
    run.save_in(folder)
    finding = reviewing.save_assessment(folder.absolute(), found)
    say(f"{finding.text}\nThe lists and the scorecard are in {finding.plot.parent}.")
    work_through(run)


@app.command()
@with_options
def label_next(
    sources: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help=SOURCE)],
    *,
    model: Models,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the frames.")],
    choice: LabelNextOptions,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Choose the frames that are most worth labelling, and write them with draft labels."""
    from napari_yoru_explain.cli.detecting import load, open_as
    from napari_yoru_explain.studies.improving.label_next import label_next_steps
    from napari_yoru_explain.studies.improving.training_frames import refuse_users_folder

    refuse_users_folder(out)
    opened = [open_as(source, reading) for source in sources]
    detectors = [load(one, options, reading.encoding) for one in model]
    chosen = with_bar(label_next_steps(detectors, opened, out, choice))
    for row in chosen.rows:
        say(f"{row.file_name}: {row.reason}.")
    say(chosen.text)
    print(chosen.folder)
