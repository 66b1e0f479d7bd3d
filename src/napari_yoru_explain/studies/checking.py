"""Check a run's maps, into validity.csv."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, as_explain_error, bad_data
from napari_yoru_explain.core.progress import Progress, finish, part_of
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.export.wording import number
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import PathLike, Whereabouts
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row, without_missing
from napari_yoru_explain.store.table import Table
from napari_yoru_explain.studies.plots import check_figure
from napari_yoru_explain.studies.reopened import ReopenedRun
from napari_yoru_explain.studies.saving import Finding, locked, read_rows, save_files

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

TABLE = "validity.csv"
_DEFAULTS = CheckOptions()


@dataclass(frozen=True, kw_only=True)
class CheckRow(Row):
    """One event's cells of validity.csv."""

    schema_version: str | None = SCHEMA_VERSION
    event_id: str
    frame_index: int | None = None
    behavior_class: str | None = None
    method: str | None = None
    steps: int | None = None
    orders: int | None = None
    curve_mode: str | None = None
    deletion_auc: float | None = None
    random_deletion_auc: float | None = None
    random_deletion_auc_sd: float | None = None
    insertion_auc: float | None = None
    random_insertion_auc: float | None = None
    random_insertion_auc_sd: float | None = None
    deletion_found: float | None = None
    random_deletion_found: float | None = None
    random_deletion_found_sd: float | None = None
    insertion_found: float | None = None
    random_insertion_found: float | None = None
    random_insertion_found_sd: float | None = None
    baselines: str | None = None
    baseline_agreement: float | None = None
    top_overlap: float | None = None
    beats_random: int | None = None
    verdict: str | None = None
    status: str | None = None
    error_code: str | None = None
    message: str | None = None
    check_file: str | None = None
    plot_file: str | None = None
    endorsed: bool | None = None
    """It is empty in a check that was made before fills were tested."""
    delta_kind: str | None = None
    baseline_removes: bool | None = None
    curve_baseline: str | None = None
    baselines_left_out: str | None = None

    @property
    def is_current(self) -> bool:
        return self.status == "ok" and self.endorsed is not None

    @property
    def text(self) -> str:
        """The verdict, and the numbers that it rests on."""
        if not self.is_current:
            return self.message or "It was checked before fills were tested: check it again."
        lines = [self.verdict or ""]
        for name in ("deletion", "insertion") if self.beats_random is not None else ():
            own, chance = (number(self[f"{start}{name}_auc"], ".3f") for start in ("", "random_"))
            lines.append(f"{name.capitalize()} area {own}, at random {chance}")
        if self.baselines:
            lines.append(f"Baseline agreement {number(self.baseline_agreement, '.2f')}")
        return "\n".join(lines)


def check_event(
    run: ReopenedRun, event: Event, options: CheckOptions
) -> Generator[Progress, None, Finding[CheckRow]]:
    """Check one map, and put its row in place of any that it had."""
    from napari_yoru_explain.methods.validity import MapToCheck, check_steps

    frame = run.frame_of(event)
    checked = MapToCheck(
        event.map(), event.patch_delta, event.delta_kind, event.row.noop_delta or 0
    )
    subject = run.subject_of(event, frame)
    result = yield from check_steps(run.detector(), frame, subject, checked, options)
    curves, compared = result.curves, result.consensus
    arrays: dict[str, Any] = {
        "fractions": curves.fractions,
        "deletion": curves.deletion,
        "insertion": curves.insertion,
    }
    if compared is not None:
        arrays["baselines"] = np.array(compared.baselines)
        arrays |= {"patch_deltas": compared.patch_deltas, "consensus": compared.consensus}
    stem = f"checks/{event.event_id}"
    row = replace(
        _first_row(event, options, "ok"),
        **without_missing(result.summary()),
        check_file=f"{stem}.npz",
        plot_file=f"{stem}.png",
    )
    figure = check_figure(event, frame, run.header, arrays, row)
    with locked(run.folder):
        plot = save_files(run.folder, stem, figure, arrays)
        _save(run, row)
    return Finding([row], figure, plot, row.text, arrays)


def _first_row(event: Event, options: CheckOptions, status: str) -> CheckRow:
    return CheckRow(
        event_id=event.event_id,
        frame_index=event.frame_index,
        behavior_class=event.row.behavior_class,
        method=event.row.method,
        steps=options.steps,
        orders=options.orders,
        status=status,
    )


def _save(run: ReopenedRun, row: CheckRow) -> None:
    table = Table(inside(run.folder, TABLE), CheckRow.columns())
    table.rewrite(replace={row.event_id: row})
    table.sort([event.event_id for event in run.saved.events])


def saved_checks(folder: Path) -> dict[str, CheckRow]:
    return {row.event_id: row for row in read_rows(folder, TABLE, CheckRow)}


def check_events(
    run: ReopenedRun, names: Sequence[str] | None, options: CheckOptions, *, again: bool = False
) -> Generator[Progress, None, list[CheckRow]]:
    """Events that have been checked keep their rows, so a stopped check goes on where it was.

    A check that fails is returned as such, but never takes the place of one that succeeded.
    """
    events = run.saved.finished(names) if names else run.saved.events
    if not any(event.ok for event in events):
        raise bad_data(f"{run.folder} has no finished map to check.")
    earlier, rows = saved_checks(run.folder), []
    for done, event in enumerate(events):
        before = earlier.get(event.event_id)
        if before is not None and before.is_current and not again:
            if (before.steps, before.orders) != (options.steps, options.orders):
                raise bad_data(
                    f"{event.event_id} was checked with other options: add --again to replace "
                    "that check."
                )
            rows.append(before)
            continue
        row = yield from part_of(_attempt(run, event, options), event.event_id, done, len(events))
        if row.status != "ok" and (before is None or before.status != "ok"):
            with locked(run.folder):
                _save(run, row)
        rows.append(row)
    return rows


def _attempt(
    run: ReopenedRun, event: Event, options: CheckOptions
) -> Generator[Progress, None, CheckRow]:
    if not event.ok:
        return replace(_first_row(event, options, "skipped"), message="The event has no map.")
    run.detector()  # a model that cannot be loaded stops the whole check
    try:
        return (yield from check_event(run, event, options)).rows[0]
    except Exception as error:
        known: ExplainError = as_explain_error(error)
        if known.code is ErrorCode.OUTPUT_FAILED:
            raise
        row = _first_row(event, options, "failed")
        return replace(row, error_code=known.code.value, message=str(known))


def check_run(
    folder: PathLike,
    events: Sequence[str] | None = None,
    *,
    steps: int = _DEFAULTS.steps,
    orders: int = _DEFAULTS.orders,
    again: bool = False,
    detector: "Detector | None" = None,
    video: PathLike | Sequence[PathLike] | None = None,
    model: PathLike | None = None,
    allow_network: bool = False,
) -> list[CheckRow]:
    """Check a run's maps, or those of the named events, and give the rows of its validity.csv."""
    options = CheckOptions(steps=steps, orders=orders)
    run = ReopenedRun(folder, Whereabouts.of(video, model, allow_network), detector=detector)
    return finish(check_events(run, events, options, again=again))
