"""Many maps at once: their mean around the animal, and how much lies outside the box."""

import math
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np

from napari_yoru_explain.core.boxes import Box, Rect, inside_mask
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import Filter
from napari_yoru_explain.methods.alignment import EXTENT, Moments, aligned, body_of, both_ways
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.selection import passing
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.studies.plots import across_figure
from napari_yoru_explain.studies.revisit import Finding, Revisit
from napari_yoru_explain.studies.saving import free_name, locked, save_files, write_rows

BACKGROUND_SHARE = 0.5
_LEAST_DROP = 0.01  # of the score; a share of less than that is a share of noise
_WHICH = ("event_id", "video_id", "frame_index", "timestamp_ms", "track_id", "behavior_class")
_COLUMNS = (*_WHICH, "outside_share", "largest_outside_drop", "n_lost_outside", "background")


def outside_effect(event: Event) -> dict[str, Any]:
    """The share of all drops that comes from patches which do not touch the box.

    Pixels would not do: a patch on the animal spreads its Δ over the background beside it.
    """
    rects, deltas = event.array("patch_xyxy"), event.array("patch_delta")
    if rects is None or deltas is None:
        inside = event.row.get("cam_in_box_fraction")
        share = math.nan if inside is None else 1 - inside
        return {"outside_share": share, "background": share > BACKGROUND_SHARE}
    area = Rect(*rects[:, :2].min(0).tolist(), *rects[:, 2:].max(0).tolist())
    in_box = np.pad(inside_mask(event.detection.outline, area).cumsum(0).cumsum(1), (1, 0))
    x0, y0, x1, y1 = (rects - area[:2] * 2).T
    outside = in_box[y1, x1] - in_box[y0, x1] - in_box[y1, x0] + in_box[y0, x0] == 0
    lost = np.isnan(deltas)
    drops = deltas[outside & ~lost].clip(0)
    total = deltas[~lost].clip(0).sum()
    share = drops.sum() / total if len(drops) and total else math.nan
    largest = drops.max() if len(drops) else math.nan
    lost_outside, lost_inside = int(lost[outside].sum()), int(lost[~outside].sum())
    noticeable = largest >= _LEAST_DROP * abs(event.row.get("reference_score") or 0)
    # A lost patch has no Δ to add up, but it did more than any that has one.
    carried = lost_outside > lost_inside if lost.any() else share > BACKGROUND_SHARE and noticeable
    return {
        "outside_share": share,
        "largest_outside_drop": largest,
        "n_lost_outside": lost_outside,
        "background": bool(carried),
    }


def across_steps(visit: Revisit, wanted: Filter) -> Generator[Progress, None, Finding]:
    """Frames are averaged within each animal (each track, or else each video) first."""
    events = visit.run.finished()
    table = DetectionTable.of("", enumerate(event.detection for event in events))
    events = [event for event, on in zip(events, passing(wanted, table), strict=True) if on]
    if not events:
        raise bad_data(f"{visit.folder} has no finished map of that class or track.")
    animals: dict[Any, list[Event]] = defaultdict(list)
    for event in events:
        animals[event.row["video_id"], event.row.get("track_id")].append(event)
    between, within, pictures = Moments(), Moments(), Moments()
    frames = np.zeros_like(between.count)
    rows: list[dict[str, Any]] = []
    for own in animals.values():
        maps, grey = Moments(), Moments()
        for event in own:
            yield Progress("aligning", len(rows) / len(events))
            frame = visit.frame(event)
            body = body_of(frame, event.detection)
            maps.add(both_ways(aligned(event.map(event.map_names[0]), body)))
            grey.add(both_ways(aligned(frame[..., 1], body)))
            rows.append({name: event.row.get(name) for name in _WHICH} | outside_effect(event))
        between.add(maps.mean)
        within.add(maps.spread)
        pictures.add(grey.mean)
        frames += maps.count
    arrays = {
        "mean": between.mean,
        "spread": between.spread,
        "count": between.count,
        "spread_within": within.mean,
        "count_frames": frames,
        "mean_picture": pictures.mean,
        "extent": np.array(Box(-EXTENT, -EXTENT, EXTENT, EXTENT)),
    }
    figure = across_figure(events[0].map_names[0], visit.header, arrays, rows)
    with locked(visit.folder):
        stem = free_name(visit.folder, "across/across")
        plot = save_files(visit.folder, stem, figure, arrays)
        write_rows(visit.folder, f"{stem}.csv", _COLUMNS, rows)
    return Finding(rows, figure, plot, arrays)


def average_maps(folder: Any, **wanted: Any) -> Finding:
    """The mean of a run's maps around the animal, saved in the run. Keywords are a `Filter`'s."""
    return finish(across_steps(Revisit(folder), Filter(**wanted)))


def background_line(rows: Sequence[Mapping[str, Any]]) -> str:
    flagged = [
        f"{row['event_id']} (frame {row['frame_index']})" for row in rows if row["background"]
    ]
    listed = f": {', '.join(flagged[:20])}{', …' * (len(flagged) > 20)}" if flagged else ""
    return f"The background carries the score in {len(flagged)} of {len(rows)} maps{listed}."
