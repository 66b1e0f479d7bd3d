"""Call the command line in this process, or in one of its own."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

import pandas as pd

from napari_yoru_explain.cli import main

PROGRAM = [sys.executable, "-c", "from napari_yoru_explain.cli import main; main()"]
QUICK = ("--patch-size", 48, "--stride", 48, "--region", "box")


class Result(NamedTuple):
    code: int
    out: str
    err: str


def call(*words):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["napari-yoru-explain", *map(str, words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return Result(stop.code, out.getvalue(), err.getvalue())
    raise AssertionError("the program did not exit")


def succeed(*words):
    result = call(*words)
    assert result.code == 0, result.err
    return result


def tables(run):
    """Both tables as text, without the cells that differ between two equal runs."""
    own = ["run_id", "elapsed_s", "cached_from"]
    results = pd.read_csv(run / "results.csv", dtype=str).drop(columns=own)
    patches = pd.read_csv(run / "perturbations.csv", dtype=str).drop(columns="run_id")
    return results.to_csv(), patches.to_csv()
