"""The command line. Heavy libraries are imported inside the commands, so that --help is quick."""

import atexit
import gc
import io
import logging
import os
import sys
import traceback

# Importing these modules adds their commands.
from napari_yoru_explain.cli import commands, doctor, improving, report, scene, studies  # noqa: F401
from napari_yoru_explain.cli.arguments import app, expand_wildcards
from napari_yoru_explain.core.errors import ErrorCode, as_explain_error


def main() -> None:
    # Going through torch's objects again and again would take a quarter of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a file or a pipe would get Windows' code page
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # It is taken here, so that it may stand before the command or after it.
    debug, arguments = "--debug" in sys.argv[1:], [one for one in sys.argv[1:] if one != "--debug"]
    handler = logging.StreamHandler() if debug else logging.NullHandler()
    logger = logging.getLogger("napari_yoru_explain")
    logger.addHandler(handler)
    try:
        app(expand_wildcards(arguments) if os.name == "nt" else arguments)
    except Exception as error:
        known = as_explain_error(error)
        if debug:
            traceback.print_exc()
        is_unexpected = known.code is ErrorCode.INTERNAL_ERROR and not debug
        hint = " Add --debug to see where." if is_unexpected else ""
        print(f"Error: {known}{hint}", file=sys.stderr)
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
