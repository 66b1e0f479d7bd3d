"""The commands that make and export maps."""

from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import (
    SOURCE,
    Events,
    Every,
    FrameList,
    Model,
    NewRun,
    RunFolder,
    Scheduler,
    Video,
    app,
)
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import (
    DetectorOptions,
    Filter,
    Installation,
    Settings,
    SourceOptions,
)


@app.command()
@with_options
def detect(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help=SOURCE)],
    *,
    model: Model,
    out: Annotated[Path, typer.Option(help="The CSV file to write. It must not exist.")],
    frames: FrameList = None,
    every: Every = 1,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Write the model's detections in the columns of YORU's analysis."""
    from napari_yoru_explain.cli import detecting

    detecting.detect(source, model, out, frames, every, options, reading)


@app.command()
@with_options
def run(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help=SOURCE)],
    *,
    model: Model,
    frames: FrameList = None,
    every: Every = 1,
    detection: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="Only each frame's Nth detection, from 0. Default: all."
        ),
    ] = None,
    detections: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE.csv", help="Take the detections from YORU's file; once for each source."
        ),
    ] = None,
    box: Annotated[
        str | None,
        typer.Option(
            metavar="X1,Y1,X2,Y2",
            help="Why was this missed? Explain the best candidate of --class for this box.",
        ),
    ] = None,
    out: NewRun = None,
    config: Annotated[
        Path | None, typer.Option(help="Start from the settings of this run or config.json.")
    ] = None,
    scheduler: Scheduler = None,
    wanted: Filter,
    settings: Settings,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Explain detections and write a run folder."""
    from napari_yoru_explain.cli import explaining
    from napari_yoru_explain.cli.detecting import Choice

    if config is not None:
        from napari_yoru_explain.runs.header import load_settings

        settings = load_settings(config).but(**settings.model_dump(exclude_unset=True))
    choice = Choice(frames, every, detection, wanted, box)
    explaining.run(
        sources, detections or [], model, out, choice, settings, options, reading, scheduler
    )


@app.command()
@with_options
def resume(
    folder: RunFolder, *, video: Video = None, scheduler: Scheduler = None, yoru: Installation
) -> None:
    """Finish a run that was cancelled or stopped."""
    from napari_yoru_explain.cli.explaining import work_through
    from napari_yoru_explain.runs.running import Run

    work_through(Run.resume(folder, video=video, **yoru.model_dump()), scheduler)


@app.command()
def export(
    folder: RunFolder,
    out: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help="A new .tif or .npz (map stack), .csv (detections), .mp4 (overlay), "
            ".png, .svg or .pdf (figure), or a folder (a copy of the run).",
        ),
    ],
    event: Events = None,
    frames: FrameList = None,
    track: Annotated[int | None, typer.Option(help="Only this track.")] = None,
    source: Annotated[
        str | None, typer.Option(help="Which of a run's sources, as in src-0002.")
    ] = None,
    limit: Annotated[
        float | None,
        typer.Option(min=0, help="End of the colour scale. Default: the largest value."),
    ] = None,
    video: Video = None,
) -> None:
    """Write a run's maps as a stack, a video or a figure."""
    from napari_yoru_explain.cli.exporting import export_run

    export_run(folder, out, event, frames, track, source, limit, video)


@app.command()
def demo(
    viewer: Annotated[bool, typer.Option(help="Open napari, or only write the run.")] = True,
    out: Annotated[
        Path | None, typer.Option(help="A new run folder; with the viewer, the folder for runs.")
    ] = None,
) -> None:
    """Explain a detection in the built-in sample of drawn flies."""
    from napari_yoru_explain.sample.video import MODEL, PAIRED_FRAME, sample_video

    if viewer:
        from napari_yoru_explain.viewer.demo import show_demo

        show_demo(out)
        return
    from napari_yoru_explain.cli import explaining
    from napari_yoru_explain.cli.detecting import Choice

    video, choice = sample_video(), Choice(str(PAIRED_FRAME), 1, None, Filter(class_name="pair"))
    explaining.run(
        [video],
        [],
        video.with_name(MODEL.name),
        out,
        choice,
        Settings(),
        DetectorOptions(),
        SourceOptions(),
        None,
    )
