"""The table of an event's changed frames, as its map file and perturbations.csv hold it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import ErrorCode
from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE, Outcome, Status

if TYPE_CHECKING:
    from napari_yoru_explain.methods.occlusion_map import OcclusionMap

_OUTLINE = tuple(name for name in Outcome._fields if name.startswith("matched_"))[:9]
COLUMNS: dict[str, type] = {
    **dict.fromkeys(("schema_version", "run_id", "event_id"), str),
    "patch_id": int,
    "kind": str,
    **dict.fromkeys(("x0", "y0", "x1", "y1"), int),
    "pixel_change": float,
    "status": str,
    "perturbed_score": float,
    "delta_score": float,
    "counted": bool,
    "iou": float,
    "candidate_index": int,
    "candidate_kept": bool,
    "candidate_class": int,
    **dict.fromkeys(_OUTLINE, float),
    "matched_score": float,
    "matched_class": int,
    "n_overlapping": int,
    "error_code": str,
    "reported_score": float,
    "reported_delta": float,
    "handed_over": bool,
}
_TABLE = np.dtype(
    [
        *OUTCOME_DTYPE.descr,
        ("rect", "i4", 4),
        *((name, "f8") for name in ("pixel_change", "delta_score", "reported_delta")),
    ]
)
_ERRORS = {Status.NON_FINITE: ErrorCode.NON_FINITE, Status.ERROR: ErrorCode.INTERNAL_ERROR}
_ROWS_AT_ONCE = 4096


def perturbation_table(result: "OcclusionMap") -> NDArray[Any]:
    """A row for `noop`, then for each patch, then for `full_region`."""
    table, controls = np.zeros(len(result.tiling) + 2, _TABLE), result.controls
    outcomes = table[list(Outcome._fields)]
    outcomes[0], outcomes[1:-1], outcomes[-1] = controls.noop, result.outcomes, controls.full_region
    table["rect"][1:-1], table["rect"][[0, -1]] = result.tiling.rects, result.tiling.region
    table["pixel_change"][1:] = result.pixel_change
    uncounted = ~result.counts(table["status"])
    uncounted[0] = False  # the control is checked even if its match is ambiguous
    table["perturbed_score"][uncounted] = table["matched_score"][uncounted] = np.nan
    table["delta_score"] = result.reference_score - table["perturbed_score"]
    table["reported_delta"] = result.reference_score - table["reported_score"]
    return table


def outcome_in(table: NDArray[Any], patch_id: int) -> Outcome:
    """One patch's outcome. A field that the table is too old to have is unknown."""
    record, names = table[patch_id + 1], table.dtype.names or ()
    fields = {name: record[name].item() for name in Outcome._fields if name in names}
    return Outcome(**fields | {"status": Status(fields["status"])})


def perturbation_lines(table: NDArray[Any]) -> list[bytes]:
    """The lines of perturbations.csv from `patch_id` on. No cell of them needs quoting."""
    ids = np.arange(len(table)) - 1
    kinds = np.array(["noop", *["patch"] * (len(table) - 2), "full_region"])
    lines: list[bytes] = []
    for start in range(0, len(table), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        columns = _columns(table[part], ids[part], kinds[part])
        texts = [_texts(columns[name], COLUMNS[name]) for name in list(COLUMNS)[3:]]
        lines += [f"{','.join(cells)}\n".encode() for cells in zip(*texts, strict=True)]
    return lines


def _columns(part: NDArray[Any], ids: NDArray[Any], kinds: NDArray[Any]) -> dict[str, list[Any]]:
    statuses = [Status(code) for code in part["status"].tolist()]
    unknown = [math.nan] * len(part)
    return {
        **dict.fromkeys(COLUMNS, unknown),
        **{name: part[name].tolist() for name in part.dtype.names or () if name in COLUMNS},
        **dict(zip(("x0", "y0", "x1", "y1"), part["rect"].T.tolist(), strict=True)),
        "patch_id": ids.tolist(),
        "kind": kinds.tolist(),
        "status": [status.word for status in statuses],
        "counted": ((kinds == "patch") & np.isfinite(part["delta_score"])).tolist(),
        "error_code": [_ERRORS.get(status, "") for status in statuses],
    }


def _texts(values: list[Any], kind: type) -> list[str]:
    if kind is str:
        return values
    if kind is bool:
        return ["" if math.isnan(value) else "true" if value else "false" for value in values]
    texts = {value: repr(kind(value)) for value in set(values) if not math.isnan(value)}
    return [texts.get(value, "") for value in values]
