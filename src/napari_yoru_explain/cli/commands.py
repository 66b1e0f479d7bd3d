"""The commands that make and export maps."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_yoru_explain.cli.arguments import (
    SOURCE,
    AllowNetwork,
    DetectionFiles,
    Events,
    Every,
    FrameList,
    Jobs,
    Model,
    MovedModel,
    NewRun,
    RunFolder,
    Scheduler,
    UnitsTable,
    Videos,
    app,
)
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import (
    FASTEST,
    SLOWEST,
    SPEED_HELP,
    DetectorOptions,
    Filter,
    Installation,
    SampleOptions,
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
    detections: DetectionFiles = None,
    units: UnitsTable = None,
    box: Annotated[
        str | None,
        typer.Option(
            metavar="X1,Y1,X2,Y2",
            help="Why was this missed? Explain the best candidate of --class for this box.",
        ),
    ] = None,
    out: NewRun = None,
    config: Annotated[
        Path | None,
        typer.Option(help="Start from the settings, model options and flips of this run or file."),
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    wanted: Filter,
    sampling: SampleOptions,
    settings: Settings,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Explain detections and write a run folder."""
    from napari_yoru_explain.cli import explaining
    from napari_yoru_explain.cli.detecting import Choice

    if config is not None:
        settings, options, reading = explaining.configured(config, settings, options, reading)
    choice = Choice(frames, every, detection, wanted, box, units, sampling)
    planned = explaining.plan(
        sources, detections or [], model, out, choice, settings, options, reading
    )
    explaining.work_through(planned.run, jobs, scheduler, planned.folder)
    raise typer.Exit(int(planned.left_out))


@app.command()
@with_options
def resume(
    folder: RunFolder,
    *,
    video: Videos = None,
    model: MovedModel = None,
    allow_network: AllowNetwork = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    yoru: Installation,
) -> None:
    """Finish a stopped run or report, and try again what met a fault or has lost its map."""
    from napari_yoru_explain.cli.explaining import work_through
    from napari_yoru_explain.runs.running import Run
    from napari_yoru_explain.sources.kinds import is_report
    from napari_yoru_explain.store.locating import Whereabouts

    if is_report(folder):
        from napari_yoru_explain.cli.report import resume_report

        resume_report(folder, Whereabouts.of(video, model, allow_network), yoru, jobs, scheduler)
        return
    stopped = Run.resume(
        folder, video=video, model=model, allow_network=allow_network, **yoru.model_dump()
    )
    work_through(stopped, jobs, scheduler)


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
        str | None, typer.Option(help="Which of a run's sources, as in src-002.")
    ] = None,
    limit: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="End of the colour scale. Default: the largest value, or a fifth of the score.",
        ),
    ] = None,
    map_name: Annotated[
        Literal["reported_delta_map", "delta_map", "cam"] | None,
        typer.Option(
            "--map",
            help="delta_map shows the fixed candidate's own Δ, with hand-overs marked. Default: "
            "the reported Δ, if the run has it.",
        ),
    ] = None,
    speed: Annotated[float, typer.Option(min=SLOWEST, max=FASTEST, help=SPEED_HELP)] = 1,
    video: Videos = None,
    allow_network: AllowNetwork = False,
) -> None:
    """Write a run's maps as a stack, a video or a figure."""
    from napari_yoru_explain.cli.exporting import Selection, export_run
    from napari_yoru_explain.store.locating import Whereabouts

    where = Whereabouts.of(video, allow_network=allow_network)
    export_run(folder, out, Selection(event, frames, track, source), map_name, limit, speed, where)


@app.command()
def demo(
    viewer: Annotated[bool, typer.Option(help="Open napari, or only write the run.")] = True,
    out: Annotated[
        Path | None, typer.Option(help="A new run folder; with the viewer, the folder for runs.")
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="Make a report on six drawn recordings, and show it.")
    ] = False,
) -> None:
    """Explain a detection in the built-in sample of drawn flies."""
    from napari_yoru_explain.sample.video import MODEL, PAIRED_FRAME, sample_video

    if report:
        from napari_yoru_explain.cli.report import demo_report

        demo_report(out, show=viewer)
        return
    if viewer:
        from napari_yoru_explain.viewer.demo import show_demo

        show_demo(out)
        return
    from napari_yoru_explain.cli import explaining
    from napari_yoru_explain.cli.detecting import Choice

    video, choice = sample_video(), Choice(str(PAIRED_FRAME), 1, None, Filter(class_name="pair"))
    model, defaults = video.with_name(MODEL.name), (Settings(), DetectorOptions(), SourceOptions())
    planned = explaining.plan([video], [], model, out, choice, *defaults)
    explaining.work_through(planned.run, folder=planned.folder)
