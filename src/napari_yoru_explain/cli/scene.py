"""The command of the scene test."""

from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import SOURCE, Model, app
from napari_yoru_explain.cli.console import say, with_bar
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import DetectorOptions, SceneOptions, SourceOptions


@app.command()
@with_options
def scene(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help=SOURCE)],
    *,
    model: Model,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A new folder. Default: under runs/ in the YORU project or beside the source.",
        ),
    ] = None,
    sampling: SceneOptions,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Test whether the class comes from the animal, or from its arena, place or company."""
    from napari_yoru_explain.cli.detecting import load, open_as
    from napari_yoru_explain.sources.opening import runs_folder
    from napari_yoru_explain.store.paths import refuse_occupied
    from napari_yoru_explain.studies.scene.files import new_folder_in
    from napari_yoru_explain.studies.scene.steps import scene_steps

    if out is not None:
        refuse_occupied(out)
    opened = [open_as(source, reading) for source in sources]
    detector = load(model, options, reading.encoding)
    folder = out or new_folder_in(runs_folder(opened[0]))
    try:
        result = with_bar(scene_steps(detector, opened, sampling, out=folder))
    except KeyboardInterrupt:
        say("Cancelled.")
        raise typer.Exit(130) from None
    say(result.text)
    print(result.folder)
