"""The result of occlusion: a table of patches, painted into maps when they are asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats, inside_mask
from napari_yoru_explain.core.outcomes import STATUSES, Outcome, Status, is_counted
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling


@dataclass(frozen=True, eq=False)
class OcclusionMap:
    subject: Subject
    tiling: Tiling
    reference_score: float
    """The score on the unchanged frame at the run's batch size. Δ is measured from it."""
    outcomes: NDArray[Any]
    """A record for each patch, with the fields of `Outcome`."""
    pixel_change: Floats
    """For each patch, and last for the whole region."""
    engine: str = "exact"
    noop: Outcome = Outcome(Status.PENDING)  # noqa: RUF009
    full_region: Outcome = Outcome(Status.PENDING)  # noqa: RUF009
    audit_max_abs_diff: float | None = None
    n_fallback: int | None = None
    """How many patches the incremental engine left to the plain pass."""
    note: str = ""

    def counts(self, status: Any) -> Any:
        """Whether patches with this status, or these, have a score that enters the map."""
        return is_counted(status, self.subject.settings.include_ambiguous)

    @cached_property
    def patch_counted(self) -> NDArray[np.bool_]:
        return np.asarray(self.counts(self.outcomes["status"]))

    @cached_property
    def patch_score(self) -> Floats:
        """NaN where the patch is not counted."""
        return np.where(self.patch_counted, self.outcomes["perturbed_score"], np.nan)

    @property
    def patch_delta(self) -> Floats:
        """Positive where hiding the patch lowers the score."""
        return self.reference_score - self.patch_score

    @property
    def noop_delta(self) -> float:
        return self.reference_score - self.noop.perturbed_score

    @property
    def strongest(self) -> int | None:
        """The counted patch with the largest Δ."""
        return int(np.nanargmax(self.patch_delta)) if self.patch_counted.any() else None

    @cached_property
    def _mean_delta(self) -> Floats:
        return self.tiling.mean(self.patch_delta)

    @property
    def delta_map(self) -> NDArray[np.float32]:
        """Each pixel's mean Δ over its counted patches; NaN where it has none."""
        return self.tiling.on_frame(self._mean_delta, np.nan, np.float32)

    @property
    def lost_fraction(self) -> NDArray[np.float32]:
        """The share of each pixel's patches that are not counted; NaN where no patch lies."""
        lost = np.where(self.outcomes["status"] == Status.PENDING, np.nan, ~self.patch_counted)
        return self.tiling.on_frame(self.tiling.mean(lost), np.nan, np.float32)

    def maps(self) -> dict[str, NDArray[np.float32]]:
        return {"delta_map": self.delta_map, "lost_fraction": self.lost_fraction}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays of a map file that are particular to occlusion."""
        counted, finished = (
            self.tiling.on_frame(self.tiling.total(patches), 0, np.uint16)
            for patches in (self.patch_counted, self.outcomes["status"] != Status.PENDING)
        )
        return {
            **self.maps(),
            "coverage": counted,
            "coverage_all": finished,
            "patch_id": np.arange(len(self.tiling), dtype=np.int32),
            "patch_xyxy": self.tiling.rects,
            "patch_score": self.patch_score,
            "patch_delta": self.patch_delta,
            "patch_counted": self.patch_counted,
            "patch_status": self.outcomes["status"],
            "patch_pixel_change": self.pixel_change[:-1].astype(np.float32),
            "roi": np.array(self.tiling.region, np.int32),
        }

    def summary(self) -> dict[str, Any]:
        """Its columns of results.csv. What is missing is NaN or None."""
        settings, status, best = self.subject.settings, self.outcomes["status"], self.strongest
        deltas, kept = self.patch_delta[self.patch_counted], self.outcomes["candidate_kept"]
        inside = inside_mask(self.subject.detection.outline, self.tiling.area)
        defined, full = np.isfinite(self._mean_delta), self.full_region
        judged = np.isfinite(kept[status == Status.OK]).all() and self.subject.target.fixed
        failed = self.noop.status is not Status.PENDING and self.noop_delta != 0
        warning = f"The noop control failed: its Δ is {self.noop_delta:.3g}, not 0." * failed
        return {
            **self.subject.summary(),
            "method_kind": "perturbation_effect",
            "identity_mode": settings.identity_mode,
            "baseline": settings.baseline,
            "baseline_detail": settings.baseline_text,
            "engine": self.engine,
            "audit_max_abs_diff": self.audit_max_abs_diff,
            "n_fallback": self.n_fallback,
            "reference_score": self.reference_score,
            "perturbed_score": None if best is None else float(self.patch_score[best]),
            "delta_score": None if best is None else float(deltas.max()),
            "max_delta_patch_id": best,
            "delta_min": None if best is None else float(deltas.min()),
            "delta_mean": _mean(deltas),
            "in_box_mean_delta": _mean(self._mean_delta[defined & inside]),
            "out_box_mean_delta": _mean(self._mean_delta[defined & ~inside]),
            "noop_delta": self.noop_delta,
            "full_region_score": full.perturbed_score if self.counts(full.status) else None,
            "full_region_status": full.status.word,
            "matching_status": None if best is None else Status(status[best]).word,
            "n_perturbations": len(status),
            "n_counted": len(deltas),
            **{f"n_{one.word}": int((status == one).sum()) for one in STATUSES},
            "n_candidate_dropped": int((kept == 0).sum()) if judged else None,
            "map_limit": float(np.abs(self._mean_delta[defined]).max()) if defined.any() else None,
            "message": f"{warning} {self.note}".strip(),
        }


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
