"""The program, and the arguments that its commands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="See which pixels a YORU behaviour detection depends on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SOURCE = "A video, an image, a folder of images or a YORU project."
Model = Annotated[
    Path,
    typer.Option(
        metavar="FILE", help="Trained weights, an ONNX export, or a real-time condition file."
    ),
]
FrameList = Annotated[
    str | None, typer.Option(metavar="LIST", help="Frames from 0, as in 0,5,10-20. Default: all.")
]
Every = Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth frame of each range.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
NewRun = Annotated[
    Path | None,
    typer.Option(
        metavar="RUN",
        help="A new run folder. Default: under runs/ in the YORU project or beside the source.",
    ),
]
Events = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Only this event, as in ev-0001; may be repeated."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send events to this dask scheduler.")
]
Video = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Where the run's video is now, if it cannot be found."),
]
