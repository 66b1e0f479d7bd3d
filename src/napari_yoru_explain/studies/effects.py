"""What one map measured on the animal, and what it measured around it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Rect, contains, inside_mask
from napari_yoru_explain.core.outcomes import tolerance_of
from napari_yoru_explain.store.event import Event

BACKGROUND_SHARE = 0.5
_LEAST_DROP = 0.01  # of the score; a share of less than that is a share of noise


class Zone(NamedTuple):
    """The patches on the animal, or those around it. With no such patch, both are None."""

    mean_delta: float | None
    """Over the patches that have a score."""
    lost_share: float | None


def zones(event: Event) -> tuple[Zone, Zone]:
    """The patches whose centre lies in the box, and those that do not touch it."""
    rects, deltas = event.array("patch_xyxy"), event.patch_delta
    if rects is None or deltas is None:
        return Zone(None, None), Zone(None, None)

    def zone(own: NDArray[np.float64]) -> Zone:
        lost = np.isnan(own)
        mean = None if lost.all() else float(own[~lost].mean())
        return Zone(mean, float(lost.mean()) if len(own) else None)

    centres = (rects[:, :2] + rects[:, 2:]) / 2
    on_animal = contains(event.detection.outline, *centres.T)
    return zone(deltas[on_animal]), zone(deltas[_outside_box(event, rects)])


def _outside_box(event: Event, rects: NDArray[Any]) -> NDArray[np.bool_]:
    area = Rect(*rects[:, :2].min(0).tolist(), *rects[:, 2:].max(0).tolist())
    return _untouched(inside_mask(event.detection.outline, area), rects - area[:2] * 2)


def outside_effect(event: Event) -> dict[str, Any]:
    """The cells of `AcrossRow` that say what was measured outside the box.

    They count patches and not pixels, since a patch on the animal spreads its Δ over the
    background beside it.
    """
    rects, deltas, row = event.array("patch_xyxy"), event.patch_delta, event.row
    if rects is None or deltas is None:  # a gradient map measures no effect of the background
        inside = row.cam_in_box_fraction
        return {"outside_share": None if inside is None else 1 - inside}
    outside = _outside_box(event, rects)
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
