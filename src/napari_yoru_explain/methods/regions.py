"""Hide named regions of any shape, and compare each with copies of it that lie elsewhere."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats, Rect
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Outcome, Status, tolerance_of
from napari_yoru_explain.core.progress import Progress, part_of
from napari_yoru_explain.core.settings import MAX_REGIONS
from napari_yoru_explain.core.vocabulary import DeltaKind
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.methods.controls import hide_box
from napari_yoru_explain.methods.scoring import score_edits
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import region_of

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class RegionEffect:
    name: str
    mask: Mask
    subject: Subject
    outcome: Outcome
    """What became of the target with the region hidden."""
    score: float
    """The reported score, or re-detection's if no candidate is followed. NaN if it was lost."""
    random_deltas: Floats
    """One for each random place, NaN where the detection was lost. Empty if it cannot be moved."""
    baseline_removes: bool | None
    """Whether the fill removes the detection when it hides the whole box."""

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def delta(self) -> float:
        return self.subject.original_score - self.score

    @property
    def delta_kind(self) -> DeltaKind:
        return "reported" if self.subject.target.fixed else "redetect"

    def summary(self) -> dict[str, Any]:
        """The percentile is among the random places that have a score; a tie counts half.

        Two Δ that differ by no more than rounding are a tie.
        """
        area, scored = int(self.mask.sum()), self.random_deltas[np.isfinite(self.random_deltas)]
        leads = self.delta - scored
        leads[abs(leads) <= tolerance_of(self.subject.target.score_type)] = 0
        is_fixed = self.subject.target.fixed and self.status is Status.OK
        own_delta = self.subject.original_score - self.outcome.perturbed_score
        return {
            "region": self.name,
            "area": area,
            "status": self.status.word,
            "perturbed_score": self.score,
            "delta": self.delta,
            "delta_per_pixel": self.delta / area,
            "percentile": 50 + 50 * np.sign(leads).mean() if len(scored) else math.nan,
            "random_mean": scored.mean() if len(scored) else math.nan,
            "random_sd": scored.std(ddof=1) if len(scored) > 1 else math.nan,
            "n_random": len(self.random_deltas),
            "n_random_lost": len(self.random_deltas) - len(scored),
            "delta_kind": self.delta_kind,
            "candidate_delta": own_delta if is_fixed else math.nan,
            "handed_over": bool(self.outcome.handed_over) if is_fixed else None,
            "baseline_removes": self.baseline_removes,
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
    effects, removes = [], hide_box(detector, frame, subject, subject.settings).removes
    for done, (name, mask) in enumerate(masks.items()):
        pixels = np.asarray(mask, bool)
        work = score_edits(detector, frame, subject, _copies(frame, subject, pixels, places))
        scores, evaluation = yield from part_of(work, name, done, len(masks))
        outcome, chance = evaluation.outcome(0), subject.original_score - scores[1:]
        effects.append(RegionEffect(name, pixels, subject, outcome, scores[0], chance, removes))
    return effects


def _copies(frame: Frame, subject: Subject, mask: Mask, places: int) -> Edits:
    """The edits that hide the mask in its own place, and then at the random ones."""
    y, x = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    own = Rect(int(x[0]), int(y[0]), int(x[-1]) + 1, int(y[-1]) + 1)
    rects = np.vstack([own, _random_places(own, subject, places)]).astype(np.int32)
    shape, fill = mask[own.slices], subject.fill(frame)

    def pixels(index: int) -> Frame:
        rect = Rect(*rects[index].tolist())
        before = frame[rect.slices]
        return np.where(shape[..., None], fill(rect, index, shape), before)

    return Edits(rects, pixels)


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
