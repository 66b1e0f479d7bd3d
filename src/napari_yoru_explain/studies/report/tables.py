"""The report's tidy tables, and the dictionary of their columns. What is missing is never 0."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_yoru_explain.sources.delimited import column_name, csv_lines
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row


@dataclass(frozen=True, kw_only=True)
class Measures:
    score: float | None = None
    animal_delta: float | None = None
    surroundings_delta: float | None = None
    difference: float | None = None
    largest_outside_drop: float | None = None
    outside_share: float | None = None
    animal_lost: float | None = None
    surroundings_lost: float | None = None


@dataclass(frozen=True, kw_only=True)
class _OfUnit:
    unit_id: str
    behavior_class: str
    baseline: str


@dataclass(frozen=True, kw_only=True)
class _OfEvent:
    event_id: str
    model: str
    file: str
    frame_index: int
    status: str
    fill_removes: bool | None = None
    mostly_outside: bool | None = None


@dataclass(frozen=True, kw_only=True)
class EventRow(Measures, _OfEvent, _OfUnit, Row):
    """One detection under one fill."""

    groups: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class UnitRow(Measures, _OfUnit, Row):
    """The means of one unit's detections of one class under one fill."""

    n_events: int
    n_failed: int
    groups: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class SummaryRow(Row):
    analysis: str
    behavior_class: str
    baseline: str | None = None
    measure: str
    group: str | None = None
    estimate: float | None
    low: float | None
    high: float | None
    n_units: int
    n_events: int
    p_value: float | None = None
    p_adjusted: float | None = None
    method: str


COLUMNS = {
    "unit_id": "The animal, pair or cage. Statistics are over these.",
    "behavior_class": "The detection's class. In the scene test, all means every class together.",
    "baseline": "The fill that replaced a hidden patch. a - b is one fill minus another.",
    "event_id": "The detection. It has the same id in each run under runs/.",
    "model": "The model's file. Its hash is in methods.txt.",
    "file": "The video or the image.",
    "frame_index": "The frame, or the image's place in its folder, from 0.",
    "status": "ok, or the code of the reason why there is no map.",
    "fill_removes": "Whether the detection was gone when this fill hid its whole box.",
    "mostly_outside": "True where most of a clear effect lay outside the box. Otherwise empty, "
    "since hiding patches cannot show it false.",
    "score": "The detector's confidence on the unchanged frame.",
    "animal_delta": "Mean Δ of the patches whose centre lies in the box. Δ is the score minus the "
    "score that the detector reports with the patch hidden.",
    "surroundings_delta": "Mean Δ of the patches of the region that do not touch the box.",
    "difference": "animal_delta minus surroundings_delta.",
    "largest_outside_drop": "The largest Δ of a patch that does not touch the box, or 0 if none "
    "of them lowered the score.",
    "outside_share": "The share of all drops that came from patches which do not touch the box. "
    "Empty with no drop, or with lost patches.",
    "animal_lost": "The share of the patches on the animal that have no score, because the "
    "detection was lost. They are not in animal_delta.",
    "surroundings_lost": "The same for the patches around the animal.",
    "n_events": "The detections with a value. In the scene test, the animals that were moved.",
    "n_failed": "The detections that have no map.",
    "analysis": "mean, animal_vs_surroundings, fill_vs_fill, group_mean, group_vs_group or scene.",
    "measure": "A column of events.csv. In the scene test, what was changed (arena, place, company "
    "or host), and the estimate is how much more often the class was kept with like hosts than "
    "with unlike ones.",
    "group": "A column of the units table, and its value. a - b is one group minus another.",
    "estimate": "The mean of the units' means, or a difference of two such means. In the scene "
    "test, each moved animal has the same weight.",
    "low": "The lower end of the 95% interval over units. If it is empty, method says why.",
    "high": "Its upper end. Intervals are not adjusted for the number of comparisons.",
    "n_units": "The units with a value.",
    "p_value": "Two-sided, against no difference.",
    "p_adjusted": "Adjusted over all p-values of the table (Benjamini and Hochberg).",
    "method": "How the interval was made, or why there is none.",
}
_TABLES: dict[str, type[Row]] = {
    "events.csv": EventRow,
    "units.csv": UnitRow,
    "summary.csv": SummaryRow,
}


def _group_columns(titles: Sequence[str]) -> dict[str, str]:
    """The users' columns keep their titles, unless one is a name of ours."""
    ours = {"schema_version", *COLUMNS}
    return {title: f"group_{title}" if column_name(title) in ours else title for title in titles}


def table_files(
    events: Sequence[EventRow],
    units: Sequence[UnitRow],
    summary: Sequence[SummaryRow],
    titles: Sequence[str],
) -> dict[str, bytes]:
    """The content of the three tables and of dictionary.csv, by file name."""
    files: dict[str, bytes] = {}
    dictionary: list[Sequence[str]] = [("schema_version", "table", "column", "description")]
    tables: tuple[Sequence[Any], ...] = events, units, summary
    for (name, kind), rows in zip(_TABLES.items(), tables, strict=True):
        own = [column for column in kind.columns() if column != "groups"]
        groups = _group_columns(titles) if "groups" in kind.columns() else {}
        lines = [
            [SCHEMA_VERSION, *(row[one] for one in own), *(row.groups.get(one) for one in groups)]
            for row in rows
        ]
        files[name] = csv_lines([["schema_version", *own, *groups.values()], *lines])
        described = {"schema_version": "The version of this layout."}
        described |= {column: COLUMNS[column] for column in own}
        described |= dict.fromkeys(
            groups.values(), "From the units table. In units.csv, empty if it varies in the unit."
        )
        dictionary += [(SCHEMA_VERSION, name, *entry) for entry in described.items()]
    return files | {"dictionary.csv": csv_lines(dictionary)}
