"""Check a run's maps, into validity.csv."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, as_explain_error, bad_data
from napari_yoru_explain.core.progress import Progress, finish, part_of
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.schema import typed_columns
from napari_yoru_explain.studies.plots import check_figure
from napari_yoru_explain.studies.revisit import Finding, Revisit
from napari_yoru_explain.studies.saving import Row, locked, read_rows, save_files, write_rows

TABLE = "validity.csv"
_CURVES = " ".join(
    f"{name}_{measure} random_{name}_{measure} random_{name}_{measure}_sd"
    for measure in ("auc", "found")
    for name in ("deletion", "insertion")
)
COLUMNS = typed_columns(
    which="event_id$ frame_index# behavior_class$ method$ steps# orders# curve_mode$",
    curves=_CURVES,
    baselines="baselines$ baseline_agreement top_overlap",
    outcome="beats_random# verdict$ status$ error_code$ message$ check_file$ plot_file$",
)


def check_event(
    visit: Revisit, event: Event, options: CheckOptions
) -> Generator[Progress, None, Finding]:
    """Check one map, and put its row in place of any that it had."""
    from napari_yoru_explain.methods.validity import MapToCheck, check_steps

    frame = visit.frame(event)
    subject, values = visit.subject(event, frame), event.map(event.map_names[0])
    patches = event.array("patch_delta")
    result = yield from check_steps(
        visit.detector,
        frame,
        subject,
        MapToCheck(values, patches, None if patches is None else "candidate"),
        options,
    )
    curves, compared = result.curves, result.consensus
    arrays: dict[str, Any] = {
        name: getattr(curves, name) for name in ("fractions", "deletion", "insertion")
    }
    if compared is not None:
        arrays["baselines"] = np.array(compared.baselines)
        arrays |= {"patch_deltas": compared.patch_deltas, "consensus": compared.consensus}
    stem = f"checks/{event.row['event_id']}"
    files = {"check_file": f"{stem}.npz", "plot_file": f"{stem}.png"}
    row = _first_cells(event, options) | result.summary() | {"status": "ok", **files}
    figure = check_figure(event, frame, visit.header, arrays, row)
    with locked(visit.folder):
        plot = save_files(visit.folder, stem, figure, arrays)
        _put(visit, row)
    return Finding([row], figure, plot, arrays)


def _first_cells(event: Event, options: CheckOptions) -> Row:
    return {name: event.row.get(name) for name in list(COLUMNS)[:4]} | options.model_dump()


def _put(visit: Revisit, row: Row) -> None:
    rows = {one["event_id"]: one for one in (*read_rows(visit.folder, TABLE, COLUMNS), row)}
    names = dict.fromkeys([*(event.row["event_id"] for event in visit.run.events), *rows])
    write_rows(visit.folder, TABLE, COLUMNS, [rows[name] for name in names if name in rows])


def check_events(
    visit: Revisit, names: Sequence[str] | None, options: CheckOptions, *, again: bool = False
) -> Generator[Progress, None, list[Row]]:
    """Events that have been checked keep their rows, so a stopped check goes on where it was."""
    events = visit.run.finished(names) if names else visit.run.events
    if not any(event.ok for event in events):
        raise bad_data(f"{visit.folder} has no finished map to check.")
    rows = {row["event_id"]: row for row in read_rows(visit.folder, TABLE, COLUMNS)}
    for done, event in enumerate(events):
        name, first = event.row["event_id"], _first_cells(event, options)
        if not again and (row := rows.get(name, {})).get("status") == "ok":
            if (row["steps"], row["orders"]) != (options.steps, options.orders):
                raise bad_data(
                    f"{name} was checked with other options: add --again to replace that check."
                )
            continue
        if not event.ok:
            rows[name] = first | {"status": "skipped", "message": "The event has no map."}
        else:
            visit.detector  # noqa: B018  (a model that cannot be loaded stops the whole check)
            try:
                work = part_of(check_event(visit, event, options), name, done, len(events))
                rows[name] = (yield from work).rows[0]
                continue
            except Exception as error:
                known: ExplainError = as_explain_error(error)
                if known.code is ErrorCode.OUTPUT_FAILED:
                    raise
                failure = {"error_code": known.code.value, "message": str(known)}
                rows[name] = first | {"status": "failed", **failure}
        with locked(visit.folder):
            _put(visit, rows[name])
    return [rows[event.row["event_id"]] for event in events]


def check_run(
    folder: Any, events: Sequence[str] | None = None, *, detector: Any = None, **options: Any
) -> list[Row]:
    """Check a run's maps and give the rows of its validity.csv. Keywords are `CheckOptions`."""
    again = options.pop("again", False)
    visit = Revisit(folder, detector=detector)
    return finish(check_events(visit, events, CheckOptions(**options), again=again))
