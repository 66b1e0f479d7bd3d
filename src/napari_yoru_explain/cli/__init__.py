"""The command line. Heavy libraries are imported inside the commands, so that --help is quick."""

import atexit
import gc
import logging
import sys

from napari_yoru_explain.cli import commands, doctor, studies  # noqa: F401  (they add the commands)
from napari_yoru_explain.cli.arguments import app
from napari_yoru_explain.core.errors import as_explain_error


def main() -> None:
    # Going through torch's objects again and again would take a quarter of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.getLogger("napari_yoru_explain").addHandler(logging.NullHandler())
    for stream in (sys.stdout, sys.stderr):  # a console's code page may have no Δ
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        print(f"Error: {as_explain_error(error)}", file=sys.stderr)
        sys.exit(1)
