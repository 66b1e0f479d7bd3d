"""Many maps at once: their mean around the animal, and how much of their effect lies outside it."""

import statistics
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Box, Rect, inside_mask
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.outcomes import tolerance_of
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import Filter
from napari_yoru_explain.core.vocabulary import DeltaKind
from napari_yoru_explain.export.wording import CANDIDATE_ONLY, counted
from napari_yoru_explain.methods.alignment import EXTENT, Moments, aligned, body_of, both_ways
from napari_yoru_explain.runs.selection import passing
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import PathLike, Whereabouts
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row
from napari_yoru_explain.studies.plots import across_figure
from napari_yoru_explain.studies.reopened import ReopenedRun
from napari_yoru_explain.studies.saving import Finding, free_name, locked, save_files, write_rows

BACKGROUND_SHARE = 0.5
_LEAST_DROP = 0.01  # of the score; a share of less than that is a share of noise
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


class Group(NamedTuple):
    """Maps that may share a mean."""

    class_name: str
    delta_kind: DeltaKind | None


def outside_effect(event: Event) -> dict[str, Any]:
    """The cells of `AcrossRow` that say what was measured outside the box.

    They count patches and not pixels, since a patch on the animal spreads its Δ over the
    background beside it.
    """
    rects, deltas, row = event.array("patch_xyxy"), event.patch_delta, event.row
    if rects is None or deltas is None:  # a gradient map measures no effect of the background
        inside = row.cam_in_box_fraction
        return {"outside_share": None if inside is None else 1 - inside}
    area = Rect(*rects[:, :2].min(0).tolist(), *rects[:, 2:].max(0).tolist())
    outside = _untouched(inside_mask(event.detection.outline, area), rects - area[:2] * 2)
    lost = np.isnan(deltas)
    drops = np.where(deltas > tolerance_of(row.score_type or ""), deltas, 0)

    def share_of(patches: NDArray[np.bool_]) -> float | None:
        # A lost patch has no Δ to add up, and it did more than any that has one.
        is_defined = patches.any() and drops.any() and not lost.any()
        return float(drops[patches].sum() / drops.sum()) if is_defined else None

    silhouette = event.array("silhouette") if row.silhouette_px else None
    off_animal = None if silhouette is None else share_of(_untouched(silhouette, rects))
    if not outside.any():
        return {"n_patches_outside": 0, "off_animal_share": off_animal}
    largest = float(drops[outside].max()) if (outside & ~lost).any() else None
    share = share_of(outside)
    if lost.any():
        is_carried = lost[outside].sum() > lost[~outside].sum()
    else:
        is_clear = drops[outside].max() >= _LEAST_DROP * abs(row.reference_score or 0)
        is_carried = is_clear and (share or 0) > BACKGROUND_SHARE
    # A drop outside may be a hand-over, and a fill that leaves the animal hides its share.
    is_trusted = event.delta_kind != "candidate" and row.baseline_removes is not False
    return {
        "outside_share": share,
        "largest_outside_drop": largest,
        "n_lost_outside": int(lost[outside].sum()),
        "background": True if is_carried and is_trusted else None,
        "n_patches_outside": int(outside.sum()),
        "off_animal_share": off_animal,
    }


def _untouched(mask: NDArray[Any], rects: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of the rectangles hold no pixel of the mask."""
    total, (x0, y0, x1, y1) = np.pad(mask.cumsum(0).cumsum(1), (1, 0)), rects.T
    return np.asarray(total[y1, x1] - total[y0, x1] - total[y1, x0] + total[y0, x0] == 0)


def across_steps(
    run: ReopenedRun, wanted: Filter, *, pool_classes: bool = False
) -> Generator[Progress, None, Finding[AcrossRow]]:
    """A mean for each class, unless they are to be pooled. A run has one model and one fill."""
    events = run.saved.finished()
    table = DetectionTable.of("", enumerate(event.detection for event in events))
    events = [event for event, on in zip(events, passing(wanted, table), strict=True) if on]
    if not events:
        raise bad_data(f"{run.folder} has no finished map of that class or track.")
    groups: dict[Group, list[Event]] = defaultdict(list)
    for event in events:
        name = event.detection.class_name or str(event.detection.class_id)
        groups[Group("all classes" if pool_classes else name, event.delta_kind)].append(event)

    means, done = {group: _Mean() for group in groups}, 0
    for group, own in groups.items():
        for animal in _by_animal(own):
            maps, pictures = Moments(), Moments()
            for event in animal:
                yield Progress("aligning", (done := done + 1) / len(events))
                frame = run.frame_of(event)
                body = body_of(frame, event.detection)
                maps.add(both_ways(aligned(event.map(), body)))
                pictures.add(both_ways(aligned(frame[..., 1], body)))
            means[group].add_animal(maps, pictures)

    rows = [_row(event) for event in events]
    text = " ".join(filter(None, [describe(rows), run.saved.missing_maps]))
    panels = [(group, len(groups[group]), means[group].arrays()) for group in groups]
    figure, arrays = across_figure(run.header, panels, rows, text), _file_arrays(panels)
    with locked(run.folder):
        stem = free_name(run.folder, "across/across")
        plot = save_files(run.folder, stem, figure, arrays)
        write_rows(run.folder, f"{stem}.csv", AcrossRow, rows)
    return Finding(rows, figure, plot, text, arrays)


def _by_animal(events: Iterable[Event]) -> list[list[Event]]:
    """An animal is a track, or without tracks a source. Its frames are not independent."""
    animals: dict[object, list[Event]] = defaultdict(list)
    for event in events:
        animals[event.row.video_id, event.row.track_id].append(event)
    return list(animals.values())


class _Mean:
    """The mean over animals of each one's own mean."""

    def __init__(self) -> None:
        self.between, self.within, self.pictures = Moments(), Moments(), Moments()
        self.frames = np.zeros_like(self.between.count)

    def add_animal(self, maps: Moments, pictures: Moments) -> None:
        self.between.add(maps.mean)
        self.within.add(maps.spread)
        self.pictures.add(pictures.mean)
        self.frames += maps.count

    def arrays(self) -> dict[str, Any]:
        return {
            "mean": self.between.mean,
            "spread": self.between.spread,
            "count": self.between.count,
            "spread_within": self.within.mean,
            "count_frames": self.frames,
            "mean_picture": self.pictures.mean,
        }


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


def _row(event: Event) -> AcrossRow:
    which = ("event_id", "video_id", "frame_index", "timestamp_ms", "track_id", "behavior_class")
    return AcrossRow(
        **{name: event.row[name] for name in which},
        **outside_effect(event),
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


def average_maps(
    folder: PathLike,
    *,
    class_name: str | int | None = None,
    track: int | None = None,
    min_confidence: float = 0.0,
    max_confidence: float = 1.0,
    pool_classes: bool = False,
    video: PathLike | Sequence[PathLike] | None = None,
    allow_network: bool = False,
) -> Finding[AcrossRow]:
    """The mean of a run's maps around the animal, for each class, saved in the run."""
    limits = {"min_confidence": min_confidence, "max_confidence": max_confidence}
    wanted = Filter(class_name=class_name, track=track, **limits)
    run = ReopenedRun(folder, Whereabouts.of(video, allow_network=allow_network))
    return finish(across_steps(run, wanted, pool_classes=pool_classes))
