"""The table of an event's changed frames, as its map file and perturbations.csv hold it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import ErrorCode
from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE, Outcome, Status
from napari_yoru_explain.runs.schema import SCHEMA_VERSION
from napari_yoru_explain.sources.delimited import csv_lines

if TYPE_CHECKING:
    from napari_yoru_explain.methods.occlusion_map import OcclusionMap

_TABLE = np.dtype(
    [*OUTCOME_DTYPE.descr, ("rect", "i4", 4), ("pixel_change", "f8"), ("delta_score", "f8")]
)
_WHOLE = ("candidate_index", "candidate_class", "matched_class", "n_overlapping")
_ERRORS = {Status.NON_FINITE: ErrorCode.NON_FINITE, Status.ERROR: ErrorCode.INTERNAL_ERROR}
_ROWS_AT_ONCE = 4096


def perturbation_table(result: "OcclusionMap") -> NDArray[Any]:
    """A row for `noop`, then for each patch, then for `full_region`."""
    table = np.zeros(len(result.tiling) + 2, _TABLE)
    outcomes = table[list(Outcome._fields)]
    outcomes[0], outcomes[1:-1], outcomes[-1] = (
        result.controls.noop,
        result.outcomes,
        result.controls.full_region,
    )
    table["rect"][1:-1], table["rect"][[0, -1]] = result.tiling.rects, result.tiling.region
    table["pixel_change"][1:] = result.pixel_change
    uncounted = ~result.counts(table["status"])
    uncounted[0] = False  # the control is checked even if its match is ambiguous
    table["perturbed_score"][uncounted] = table["matched_score"][uncounted] = np.nan
    table["delta_score"] = result.reference_score - table["perturbed_score"]
    return table


def perturbation_lines(event_id: str, table: NDArray[Any]) -> Iterator[bytes]:
    for start in range(0, len(table), _ROWS_AT_ONCE):
        yield csv_lines(_rows(event_id, table[start : start + _ROWS_AT_ONCE], start, len(table)))


def _rows(event_id: str, part: NDArray[Any], start: int, total: int) -> Iterator[list[Any]]:
    columns = {name: part[name].tolist() for name in _TABLE.names or ()}
    for name, kind in (*((name, int) for name in _WHOLE), ("candidate_kept", bool)):
        columns[name] = [kind(value) if value == value else None for value in columns[name]]
    for place, values in enumerate(zip(*columns.values(), strict=True), start):
        code, score, *rest, rect, change, delta = values
        kind_of_row = "noop" if place == 0 else "full_region" if place == total - 1 else "patch"
        status, counted = Status(code), kind_of_row == "patch" and delta == delta
        yield [
            *(SCHEMA_VERSION, event_id, place - 1, kind_of_row, *rect, change),
            *(status.word, score, delta, counted, *rest, _ERRORS.get(status)),
        ]
