"""Many maps at once: their mean around the animal, and how much of their effect lies outside it."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import Filter, SourceOptions
from napari_yoru_explain.core.vocabulary import DeltaKind
from napari_yoru_explain.export.wording import CANDIDATE_ONLY, counted
from napari_yoru_explain.methods.alignment import EXTENT
from napari_yoru_explain.runs.selection import passing
from napari_yoru_explain.sources.kinds import in_natural_order
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import PathLike, Whereabouts
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row
from napari_yoru_explain.studies.effects import outside_effect, zones
from napari_yoru_explain.studies.means import MeanMap, directions_text
from napari_yoru_explain.studies.orientations import Orientations, read_orientations
from napari_yoru_explain.studies.plots import across_figure
from napari_yoru_explain.studies.reopened import ReopenedRun
from napari_yoru_explain.studies.saving import (
    Finding,
    free_name,
    locked,
    read_rows,
    save_files,
    write_rows,
)
from napari_yoru_explain.studies.statistics import difference, paired
from napari_yoru_explain.studies.units import Units, assign_units

_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class AcrossRow(Row):
    """One event's cells of the table that goes with a mean map."""

    schema_version: str = SCHEMA_VERSION
    event_id: str
    video_id: str
    frame_index: int
    timestamp_ms: float | None
    track_id: int | str | None
    behavior_class: str | None
    outside_share: float | None = None
    """The share of all drops that comes from patches which do not touch the box."""
    largest_outside_drop: float | None = None
    n_lost_outside: int | None = None
    background: bool | None = None
    """True where most of a clear effect lies outside the box. Occlusion cannot show it false."""
    n_patches_outside: int | None = None
    delta_kind: str | None
    baseline_removes: bool | None
    off_animal_share: float | None = None
    """As `outside_share`, for patches that do not touch the silhouette, where there is one."""
    unit_id: str | None = None


class Group(NamedTuple):
    """Maps that may share a mean."""

    class_name: str
    delta_kind: DeltaKind | None


def across_steps(
    run: ReopenedRun,
    wanted: Filter,
    *,
    event_ids: Sequence[str] | None = None,
    pool_classes: bool = False,
    units: Path | None = None,
    orientations: Path | None = None,
    encoding: str = "utf-8",
) -> Generator[Progress, None, Finding[AcrossRow]]:
    """A mean for each class, unless they are to be pooled. A run has one model and one fill."""
    events = run.saved.finished(event_ids)
    table = DetectionTable.of("", enumerate(event.detection for event in events))
    events = [event for event, on in zip(events, passing(wanted, table), strict=True) if on]
    if not events:
        raise bad_data(f"{run.folder} has no finished map of that class or track.")
    known, given = _units_of(run, units, encoding), Orientations()
    if orientations is not None:
        detections = {event.event_id: event.detection for event in run.saved.events}
        given = read_orientations(orientations, detections, encoding)
    groups: dict[Group, list[Event]] = defaultdict(list)
    for event in events:
        name = event.detection.class_text
        groups[Group("all classes" if pool_classes else name, event.delta_kind)].append(event)

    def unit_of(event: Event) -> str:
        if known is None:
            return f"{event.row.video_id} {event.row.track_id}"
        return known.of(event.row.video_id, event.row.image_name).unit_id

    means, done = {group: MeanMap(own, given.by_event) for group, own in groups.items()}, 0
    for group, own in groups.items():
        for event in sorted(own, key=unit_of):
            yield Progress("aligning", (done := done + 1) / len(events))
            means[group].add(unit_of(event), event, run.frame_of(event))

    rows = [_row(event, unit_of(event) if known else None) for event in events]
    sentences = [describe(rows), run.saved.missing_maps, *given.notes]
    if known is not None:
        sentences += [_compared(group, own, unit_of) for group, own in groups.items()]
        sentences += known.notes
    text = " ".join(filter(None, sentences))
    panels = [(group, mean.n_maps, mean.arrays()) for group, mean in means.items()]
    directions = {group.class_name: mean.direction_text for group, mean in means.items()}
    figure = across_figure(run.header, panels, rows, text, directions_text(directions))
    arrays = _file_arrays(panels)
    with locked(run.folder):
        stem = free_name(run.folder, "across/across")
        plot = save_files(run.folder, stem, figure, arrays)
        write_rows(run.folder, f"{stem}.csv", AcrossRow, rows)
    return Finding(rows, figure, plot, text, arrays)


def _units_of(run: ReopenedRun, table: Path | None, encoding: str) -> Units | None:
    """None if neither a table nor the run names any. A track or a source then stands for one."""
    records = run.header.manifest.inputs
    if table is None and not any(record.unit_id or record.image_units for record in records):
        return None
    images: dict[str, dict[str, None]] = defaultdict(dict)
    for row in (event.row for event in run.saved.events):
        if row.image_name is not None:
            images[row.video_id][row.image_name] = None
    names = {source_id: list(own) for source_id, own in images.items()}
    return assign_units(records, names, table, encoding)


def _compared(group: Group, events: Sequence[Event], unit_of: Callable[[Event], str]) -> str:
    """The animal against its surroundings, as the report compares them."""
    pairs = ((unit_of(event), *zones(event)) for event in events)
    whole = [(unit, on, off) for unit, on, off in pairs if on.lost_share == off.lost_share == 0]
    found = paired((unit, difference(on.mean_delta, off.mean_delta)) for unit, on, off in whole)
    if found.estimate is None:
        return ""
    return (
        f"For {group.class_name}, the mean Δ on the animal minus that around it is {found.text()}, "
        f"from {counted(found.n_events, 'map')} without lost patches in "
        f"{counted(found.n_units, 'unit')} ({found.method})."
    )


def _file_arrays(panels: Sequence[tuple[Group, int, dict[str, Any]]]) -> dict[str, Any]:
    """With several groups each name ends in its group's number, so no plain `mean` misleads."""
    arrays = {
        "extent": np.array(Box(-EXTENT, -EXTENT, EXTENT, EXTENT)),
        "classes": np.array([group.class_name for group, *_ in panels]),
        "delta_kinds": np.array([group.delta_kind or "" for group, *_ in panels]),
    }
    for place, (*_, own) in enumerate(panels):
        ending = f"_{place}" if len(panels) > 1 else ""
        arrays |= {name + ending: values for name, values in own.items()}
    return arrays


def _row(event: Event, unit_id: str | None) -> AcrossRow:
    which = ("event_id", "video_id", "frame_index", "timestamp_ms", "track_id", "behavior_class")
    return AcrossRow(
        **{name: event.row[name] for name in which},
        **outside_effect(event),
        unit_id=unit_id,
        delta_kind=event.delta_kind,
        baseline_removes=event.row.baseline_removes,
    )


def describe(rows: Sequence[AcrossRow]) -> str:
    """What these maps measured outside the box, and what they could not."""
    is_gradient = rows[0].delta_kind is None
    shares: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        if row.outside_share is not None:
            shares[row.behavior_class or "no class"].append(row.outside_share)
    medians = ", ".join(
        f"{statistics.median(own):.0%} for {name} ({counted(len(own), 'map')})"
        for name, own in shares.items()
    )
    sentences = []
    if medians and is_gradient:
        sentences.append(f"The median share of the map that lies outside the box is {medians}.")
    elif medians:
        sentences.append(
            "Within the region that was hidden, the median share of the drops that came from "
            f"patches outside the box is {medians}."
        )
    if off_animal := [row.off_animal_share for row in rows if row.off_animal_share is not None]:
        sentences.append(
            "The median share from patches that do not touch the silhouette is "
            f"{statistics.median(off_animal):.0%} ({counted(len(off_animal), 'map')}). "
            "The baseline arena says nothing about the floor."
        )
    if unhidden := sum(row.n_patches_outside == 0 for row in rows):
        sentences.append(f"In {counted(unhidden, 'map')} nothing outside the box was hidden.")
    if unshared := sum(bool(row.n_patches_outside) and row.outside_share is None for row in rows):
        sentences.append(
            f"There is no share for {counted(unshared, 'map')} with no drop or with lost patches."
        )
    if flagged := [row.event_id for row in rows if row.background]:
        listed = ", ".join(flagged[:_LISTED] + ["…"] * (len(flagged) > _LISTED))
        sentences.append(f"Most of the effect lies outside the box in {listed}.")
    if unremoved := sum(row.baseline_removes is False for row in rows):
        sentences.append(
            f"In {counted(unremoved, 'map')} the fill does not remove the detection, so the "
            "animal's own part may be missed."
        )
    if any(row.delta_kind == "candidate" for row in rows):
        sentences.append(CANDIDATE_ONLY)
    sentences.append("These maps cannot show that the score is independent of the scene.")
    return " ".join(sentences)


def last_average(folder: Path) -> str:
    """What the run's latest mean found, or nothing if it has none."""
    tables = in_natural_order(path.name for path in folder.glob("across/across-*.csv"))
    rows = read_rows(folder, f"across/{tables[-1]}", AcrossRow) if tables else []
    return describe(rows) if rows else ""


def average_maps(
    folder: PathLike,
    *,
    class_name: str | int | None = None,
    track: int | None = None,
    min_confidence: float = 0.0,
    max_confidence: float = 1.0,
    pool_classes: bool = False,
    units: PathLike | None = None,
    orientations: PathLike | None = None,
    encoding: str = "utf-8",
    video: PathLike | Sequence[PathLike] | None = None,
    allow_network: bool = False,
) -> Finding[AcrossRow]:
    """The mean of a run's maps around the animal, for each class, saved in the run."""
    limits = {"min_confidence": min_confidence, "max_confidence": max_confidence}
    wanted = Filter(class_name=class_name, track=track, **limits)
    run = ReopenedRun(folder, Whereabouts.of(video, allow_network=allow_network))
    work = across_steps(
        run,
        wanted,
        pool_classes=pool_classes,
        units=None if units is None else Path(units),
        orientations=None if orientations is None else Path(orientations),
        encoding=SourceOptions(encoding=encoding).encoding,
    )
    return finish(work)
