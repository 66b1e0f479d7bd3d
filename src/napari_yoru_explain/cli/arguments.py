"""The program, and the arguments that its commands share."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="See which pixels a YORU behaviour detection depends on.",
    epilog="With --debug, a command prints the traceback of every failure.",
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
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Processes that explain at once. Default: by cores, cards, memory and size.",
    ),
]
DetectionFiles = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE.csv", help="Take the detections from YORU's file; once for each source."
    ),
]
UnitsTable = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.csv",
        help="Which animal, pair or cage each video shows: the columns video and unit_id.",
    ),
]
OrientationsTable = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.csv",
        help="Which way each animal faces: event_id, cx, cy, angle_deg, length and directed.",
    ),
]
Videos = Annotated[
    list[Path] | None,
    typer.Option(
        "--video",
        metavar="PATH",
        help="Where a video of the run is now, if it cannot be found; may be repeated.",
    ),
]
MovedModel = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Where the run's model is now, if it cannot be found."),
]
AllowNetwork = Annotated[
    bool,
    typer.Option("--allow-network", help="Look for the run's files on the share that it names."),
]


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Do what Windows' shells leave to a program. As there, brackets are part of a name."""
    expanded = []
    for argument in arguments:
        path = os.path.expanduser(argument)  # noqa: PTH111
        is_pattern = "*" in path or "?" in path
        found = glob.glob(path.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(found) or [path]
    return expanded
