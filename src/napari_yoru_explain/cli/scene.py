"""The command of the scene test."""

from pathlib import Path
from typing import Annotated

import typer

from napari_yoru_explain.cli.arguments import SOURCE, Model, app
from napari_yoru_explain.cli.console import say, with_bar
from napari_yoru_explain.cli.options import with_options
from napari_yoru_explain.core.settings import (
    CounterExampleOptions,
    DetectorOptions,
    SceneOptions,
    SourceOptions,
)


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
    counter_examples: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="If there is a dependence, write training frames that break it."
        ),
    ] = None,
    sampling: SceneOptions,
    examples: CounterExampleOptions,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    """Test whether the class comes from the animal, or from its arena, place or company."""
    from napari_yoru_explain.cli.detecting import load, open_as
    from napari_yoru_explain.sources.opening import runs_folder
    from napari_yoru_explain.store.paths import refuse_occupied
    from napari_yoru_explain.studies.improving.counter_examples import counter_example_steps
    from napari_yoru_explain.studies.improving.training_frames import refuse_users_folder
    from napari_yoru_explain.studies.scene.files import new_folder_in
    from napari_yoru_explain.studies.scene.steps import scene_steps

    if out is not None:
        refuse_occupied(out)
    if counter_examples is not None:
        refuse_users_folder(counter_examples)
    opened = [open_as(source, reading) for source in sources]
    detector = load(model, options, reading.encoding)
    folder = out or new_folder_in(runs_folder(opened[0]))
    try:
        result = with_bar(scene_steps(detector, opened, sampling, out=folder))
    except KeyboardInterrupt:
        say("Cancelled.")
        raise typer.Exit(130) from None
    say(result.text)
    if counter_examples is not None and result.dependences:
        made = with_bar(counter_example_steps(result, counter_examples, examples, reading.encoding))
        say(f"{made.text} They are in {made.folder}.")
    elif counter_examples is not None:
        say("No dependence was found, so no counter-examples were written.")
    print(result.folder)
