"""Hide named regions of any shape, and compare each with copies of it that lie elsewhere."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.baselines import baseline
from napari_yoru_explain.core.boxes import Floats, Rect
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Status
from napari_yoru_explain.core.settings import MAX_REGIONS
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.methods.progress import Progress, part_of
from napari_yoru_explain.methods.scoring import counted_scores, plain_outcomes
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import region_of

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class RegionEffect:
    name: str
    mask: Mask
    status: Status
    score: float
    delta: float
    random_deltas: Floats
    """One for each random place, NaN where the detection was lost. Empty if it cannot be moved."""

    def summary(self) -> dict[str, Any]:
        """The percentile is among the random places that have a score; a tie counts half."""
        area, scored = int(self.mask.sum()), self.random_deltas[np.isfinite(self.random_deltas)]
        return {
            "region": self.name,
            "area": area,
            "status": self.status.word,
            "perturbed_score": self.score,
            "delta": self.delta,
            "delta_per_pixel": self.delta / area,
            "percentile": 50 + 50 * np.sign(self.delta - scored).mean()
            if len(scored)
            else math.nan,
            "random_mean": scored.mean() if len(scored) else math.nan,
            "random_sd": scored.std(ddof=1) if len(scored) > 1 else math.nan,
            "n_random": len(self.random_deltas),
            "n_random_lost": len(self.random_deltas) - len(scored),
        }


def region_steps(
    detector: Detector, frame: Frame, subject: Subject, masks: Mapping[str, Any], places: int
) -> Generator[Progress, None, list[RegionEffect]]:
    if not 0 < len(masks) <= MAX_REGIONS:
        raise bad_data(f"There are {len(masks)} regions, and there must be 1 to {MAX_REGIONS}.")
    for name, mask in masks.items():
        if np.shape(mask) != subject.frame_shape:
            raise bad_data(
                f"The region {name} has the shape {np.shape(mask)}, and the frame "
                f"{subject.frame_shape}."
            )
        if not np.any(mask):
            raise bad_data(f"The region {name} has no pixel in the frame.")
    effects = []
    for done, (name, mask) in enumerate(masks.items()):
        work = _effect(detector, frame, subject, name, np.asarray(mask, bool), places)
        effects.append((yield from part_of(work, name, done, len(masks))))
    return effects


def _effect(
    detector: Detector, frame: Frame, subject: Subject, name: str, mask: Mask, places: int
) -> Generator[Progress, None, RegionEffect]:
    y, x = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    own = Rect(int(x[0]), int(y[0]), int(x[-1]) + 1, int(y[-1]) + 1)
    rects = np.vstack([own, _random_places(own, subject, places)]).astype(np.int32)
    shape, fill = mask[own.slices], baseline(frame, subject.settings)

    def pixels(index: int) -> Frame:
        rect = Rect(*rects[index].tolist())
        before = frame[rect.slices]
        return np.where(shape[..., None], fill(rect, index, shape), before)

    outcomes = yield from plain_outcomes(
        detector, frame, subject.target, Edits(rects, pixels), name
    )
    scores = counted_scores(outcomes, subject)
    deltas = subject.original_score - scores
    return RegionEffect(name, mask, outcomes[0].status, scores[0], deltas[0], deltas[1:])


def _random_places(own: Rect, subject: Subject, count: int) -> NDArray[Any]:
    """Shifted copies in the region that a map tiles; along an axis too short, in the frame."""
    region = np.array(region_of(subject.detection.box, subject.frame_shape, subject.settings))
    size = np.array(own.shape[::-1])
    fits = region[2:] - region[:2] > size
    low = np.where(fits, region[:2], 0)
    high = np.where(fits, region[2:], subject.frame_shape[::-1]) - size
    if (low == high).all():
        return np.zeros((0, 4), int)
    rng = np.random.default_rng(subject.settings.seed)
    corners = rng.integers(low, high, (count, 2), endpoint=True)
    return np.hstack([corners, corners + size])
