"""From events to each unit's means, and from those to estimates and comparisons."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import combinations
from typing import NamedTuple, TypeVar

from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.studies.effects import outside_effect, zones
from napari_yoru_explain.studies.report.tables import EventRow, Measures, SummaryRow, UnitRow
from napari_yoru_explain.studies.statistics import (
    Estimate,
    Observations,
    adjusted,
    between_groups,
    difference,
    over_units,
    paired,
    unit_means,
)
from napari_yoru_explain.studies.units import Units

MOST_GROUPS = 8
"""A column with more values than this, such as a note or a weight, is not compared."""
_MEASURES = [field.name for field in fields(Measures)]
LOST = ("animal_lost", "surroundings_lost")
_SHARES = ("score", "outside_share", *LOST)
Key = TypeVar("Key", bound=Hashable)


class Topic(NamedTuple):
    """What one row of the summary is about."""

    analysis: str
    behavior_class: str
    baseline: str | None
    measure: str
    column: str | None = None
    groups: tuple[str, ...] = ()
    """One value of that column of the units table, or the two that are compared."""

    @property
    def group(self) -> str | None:
        return self.column and f"{self.column}: {' - '.join(self.groups)}"


Summary = dict[Topic, Estimate]


def event_row(event: Event, fill: str, header: Header, units: Units) -> EventRow:
    row = event.row
    member, source = units.of(row.video_id, row.image_name), header.sources[row.video_id]
    measured = {}
    if event.ok:
        (animal, around), outside = zones(event), outside_effect(event)
        measured = {
            "score": row.original_score,
            "animal_delta": animal.mean_delta,
            "surroundings_delta": around.mean_delta,
            "difference": difference(animal.mean_delta, around.mean_delta),
            "largest_outside_drop": outside.get("largest_outside_drop"),
            "outside_share": outside.get("outside_share"),
            "animal_lost": animal.lost_share,
            "surroundings_lost": around.lost_share,
            "fill_removes": row.baseline_removes,
            "mostly_outside": outside.get("background"),
        }
    # A result file may name a class otherwise than the model does, or not at all.
    name = header.model.class_names.get(str(row.class_id), row.behavior_class)
    return EventRow(
        unit_id=member.unit_id,
        behavior_class=name or str(row.class_id),
        baseline=fill,
        event_id=event.event_id,
        model=header.model_name,
        file=row.image_name or source.label,
        frame_index=row.frame_index,
        status="ok" if event.ok else row.error_code or event.state.value,
        groups=member.groups,
        **measured,  # type: ignore[arg-type]
    )


def grouped(rows: Iterable[EventRow], key: Callable[[EventRow], Key]) -> dict[Key, list[EventRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def observed(rows: Iterable[EventRow], measure: str) -> Observations:
    return [(row.unit_id, row[measure]) for row in rows]


def unit_rows(events: Sequence[EventRow]) -> list[UnitRow]:
    rows = []
    cells = grouped(events, lambda row: (row.unit_id, row.behavior_class, row.baseline))
    for (unit_id, name, fill), own in cells.items():
        n_ok = sum(row.status == "ok" for row in own)
        constant = set.intersection(*(set(row.groups.items()) for row in own))
        rows.append(
            UnitRow(
                unit_id=unit_id,
                behavior_class=name,
                baseline=fill,
                n_events=n_ok,
                n_failed=len(own) - n_ok,
                groups=dict(constant),
                **{one: unit_means(observed(own, one)).get(unit_id) for one in _MEASURES},
            )
        )
    return rows


def group_values(events: Iterable[EventRow], column: str) -> list[str]:
    """The values of a column of the units table, in the order in which they first appear."""
    return list(dict.fromkeys(row.groups[column] for row in events if column in row.groups))


def summarise(events: Sequence[EventRow], columns: Sequence[str]) -> Summary:
    """Classes and fills are never pooled."""
    summary: Summary = {}
    levels = {column: group_values(events, column) for column in columns}
    compared = {column: own for column, own in levels.items() if 1 < len(own) <= MOST_GROUPS}
    for name, of_class in sorted(grouped(events, lambda row: row.behavior_class).items()):
        by_fill = grouped(of_class, lambda row: row.baseline)
        for fill, rows in by_fill.items():
            summary.update(_of_fill(name, fill, rows))
        for first, second in combinations(by_fill, 2):
            others = {row.event_id: row for row in by_fill[second]}
            for measure in ("animal_delta", "surroundings_delta"):
                topic = Topic("fill_vs_fill", name, f"{first} - {second}", measure)
                summary[topic] = paired(
                    (row.unit_id, difference(row[measure], others[row.event_id][measure]))
                    for row in by_fill[first]
                    if row.event_id in others
                )
        for column, values in compared.items():
            for fill, rows in by_fill.items():
                summary.update(_of_groups(name, fill, rows, column, values))
    return summary


def _of_fill(name: str, fill: str, rows: Sequence[EventRow]) -> Iterator[tuple[Topic, Estimate]]:
    has_lost = any(row[measure] for row in rows for measure in LOST)
    for measure in _MEASURES:
        if measure == "difference":
            topic = Topic("animal_vs_surroundings", name, fill, measure)
            yield topic, paired(observed(rows, measure))
        elif has_lost or measure not in LOST:
            found = over_units(observed(rows, measure))
            if measure in _SHARES and found.low is not None and found.high is not None:
                found = found._replace(low=max(found.low, 0.0), high=min(found.high, 1.0))
            yield Topic("mean", name, fill, measure), found._replace(p_value=None)
    if has_lost:
        lost = ((row.unit_id, difference(row.animal_lost, row.surroundings_lost)) for row in rows)
        yield Topic("animal_vs_surroundings", name, fill, "animal_lost"), paired(lost)


def _of_groups(
    name: str, fill: str, rows: Sequence[EventRow], column: str, values: Sequence[str]
) -> Iterator[tuple[Topic, Estimate]]:
    by_value = grouped(rows, lambda row: row.groups.get(column))
    own = {value: observed(by_value[value], "difference") for value in values if value in by_value}
    for value, seen in own.items():
        topic = Topic("group_mean", name, fill, "difference", column, (value,))
        yield topic, over_units(seen)._replace(p_value=None)
    for pair in combinations(own, 2):
        topic = Topic("group_vs_group", name, fill, "difference", column, pair)
        yield topic, between_groups(own[pair[0]], own[pair[1]])


def adjusted_p_values(summary: Summary) -> dict[Topic, float | None]:
    return dict(zip(summary, adjusted([one.p_value for one in summary.values()]), strict=True))


def summary_rows(summary: Summary) -> list[SummaryRow]:
    corrected = adjusted_p_values(summary)
    return [
        SummaryRow(
            analysis=topic.analysis,
            behavior_class=topic.behavior_class,
            baseline=topic.baseline,
            measure=topic.measure,
            group=topic.group,
            p_adjusted=corrected[topic],
            **found._asdict(),
        )
        for topic, found in summary.items()
    ]
