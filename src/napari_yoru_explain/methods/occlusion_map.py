"""The result of occlusion: a table of patches, painted into maps when they are asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats, inside_mask
from napari_yoru_explain.core.outcomes import STATUSES, Outcome, Status, is_counted
from napari_yoru_explain.core.vocabulary import DeltaKind
from napari_yoru_explain.engines.evaluate import Evaluation
from napari_yoru_explain.methods.controls import BoxHidden, fill_warning
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling

Map = NDArray[np.float32]


class Controls(NamedTuple):
    """The changed frames that say whether the patches' scores can be trusted."""

    noop: Outcome = Outcome(Status.PENDING)
    full_region: Outcome = Outcome(Status.PENDING)
    box_hidden: BoxHidden = BoxHidden(None, None)
    removing_fill: str | None = None
    """Another fill that removes the detection, if this one does not."""


@dataclass(frozen=True, eq=False)
class OcclusionMap:
    """Names without `reported` are those of the followed target: in `fixed_candidate` mode the
    candidate's own, which can fall although the detector reports the animal as before."""

    subject: Subject
    tiling: Tiling
    reference_score: float
    """The score on the unchanged frame at the run's batch size. Δ is measured from it."""
    evaluation: Evaluation
    controls: Controls = Controls()  # noqa: RUF009
    pixel_change: Floats | None = None
    """For each patch, and last for the whole region. A partial map has none."""

    @property
    def outcomes(self) -> NDArray[Any]:
        """A record for each patch, with the fields of `Outcome`."""
        return self.evaluation.outcomes

    @property
    def engine(self) -> str:
        return self.evaluation.engine

    @property
    def audit_max_abs_diff(self) -> float | None:
        return self.evaluation.audit_max_abs_diff

    @property
    def n_fallback(self) -> int | None:
        return self.evaluation.n_fallback

    @property
    def delta_kind(self) -> DeltaKind:
        """Which Δ is shown by default."""
        if not self.subject.target.fixed:
            return "redetect"
        return "candidate" if self.subject.settings.skip_nms else "reported"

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
    def patch_reported_score(self) -> Floats | None:
        """None without a reported Δ: in `redetect` mode, and with `skip_nms`."""
        return self.outcomes["reported_score"] if self.delta_kind == "reported" else None

    @property
    def patch_handed_over(self) -> NDArray[np.bool_] | None:
        return self.outcomes["handed_over"] == 1 if self.delta_kind == "reported" else None

    @property
    def default_patch_delta(self) -> Floats:
        """The reported Δ of each patch if there is one, and else `patch_delta`."""
        reported = self.patch_reported_score
        return self.patch_delta if reported is None else self.reference_score - reported

    @property
    def noop_delta(self) -> float:
        return self.reference_score - self.controls.noop.perturbed_score

    @cached_property
    def _mean_delta(self) -> Floats:
        return self.tiling.mean(self.patch_delta)

    @cached_property
    def _mean_reported_delta(self) -> Floats:
        return self.tiling.mean(self.default_patch_delta)

    def _on_frame(self, values: Floats) -> Map:
        return self.tiling.on_frame(values, np.nan, np.float32)

    @property
    def delta_map(self) -> Map:
        """Each pixel's mean Δ over its counted patches; NaN where it has none."""
        return self._on_frame(self._mean_delta)

    @property
    def reported_delta_map(self) -> Map | None:
        """The same for the score that the detector reports. It is None if that was not measured."""
        return self._on_frame(self._mean_reported_delta) if self.delta_kind == "reported" else None

    @property
    def lost_fraction(self) -> Map:
        """The share of each pixel's patches that are not counted; NaN where no patch lies."""
        lost = np.where(self.evaluation.is_pending, np.nan, ~self.patch_counted)
        return self._on_frame(self.tiling.mean(lost))

    @property
    def default_map(self) -> Map:
        reported = self.reported_delta_map
        return self.delta_map if reported is None else reported

    def maps(self) -> dict[str, Map]:
        maps = {"delta_map": self.delta_map, "lost_fraction": self.lost_fraction}
        if (reported := self.reported_delta_map) is not None:
            handed_over = self._on_frame(self.tiling.mean(self.outcomes["handed_over"]))
            maps |= {"reported_delta_map": reported, "handed_over_fraction": handed_over}
        return maps

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays of a map file that are particular to occlusion."""
        assert self.pixel_change is not None
        counted, finished = (
            self.tiling.on_frame(self.tiling.total(patches), 0, np.uint16)
            for patches in (self.patch_counted, ~self.evaluation.is_pending)
        )
        arrays = {
            **self.maps(),
            "coverage": counted,
            "coverage_all": finished,
            "patch_id": np.arange(len(self.tiling), dtype=np.int32),
            "patch_xyxy": self.tiling.rects,
            "patch_score": self.patch_score,
            "patch_delta": self.patch_delta,
            "patch_reported_score": self.patch_reported_score,
            "patch_handed_over": self.patch_handed_over,
            "patch_counted": self.patch_counted,
            "patch_status": self.outcomes["status"],
            "patch_pixel_change": self.pixel_change[:-1].astype(np.float32),
            "patch_size_px": np.array(self.tiling.patch_size, np.int32),
            "stride_px": np.array(self.tiling.stride, np.int32),
            "silhouette": self.subject.silhouette,
            "roi": np.array(self.tiling.region, np.int32),
        }
        return {name: values for name, values in arrays.items() if values is not None}

    def summary(self) -> dict[str, Any]:
        """Its columns of results.csv. What is missing is NaN or None."""
        settings, tiling, status = self.subject.settings, self.tiling, self.outcomes["status"]
        kept = self.outcomes["candidate_kept"]
        return {
            **self.subject.summary(),
            "identity_mode": settings.identity_mode,
            "baseline": settings.baseline,
            "baseline_detail": settings.baseline_text,
            **dict(zip(("patch_height_px", "patch_width_px"), tiling.patch_size, strict=True)),
            **dict(zip(("stride_y_px", "stride_x_px"), tiling.stride, strict=True)),
            "engine": self.engine,
            "audit_max_abs_diff": self.audit_max_abs_diff,
            "n_fallback": self.n_fallback,
            "reference_score": self.reference_score,
            **self._effect_columns(),
            **self._reported_columns(),
            **self._control_columns(),
            **self._arena_columns(),
            "n_perturbations": len(status),
            "n_counted": int(self.patch_counted.sum()),
            **{f"n_{one.word}": int((status == one).sum()) for one in STATUSES},
            "n_candidate_dropped": int((kept == 0).sum())
            if self.delta_kind == "reported"
            else None,
            "message": " ".join([*self._warnings(), *self.evaluation.notes]),
        }

    def _effect_columns(self) -> dict[str, Any]:
        deltas = self.patch_delta[self.patch_counted]
        best = int(np.nanargmax(self.patch_delta)) if len(deltas) else None
        inside, outside, limit = self._over_pixels(self._mean_delta)
        return {
            "perturbed_score": None if best is None else float(self.patch_score[best]),
            "delta_score": None if best is None else float(deltas.max()),
            "max_delta_patch_id": best,
            "matching_status": None if best is None else Status(self.outcomes["status"][best]).word,
            "delta_min": None if best is None else float(deltas.min()),
            "delta_mean": _mean(deltas),
            "in_box_mean_delta": inside,
            "out_box_mean_delta": outside,
            "map_limit": limit,
        }

    def _reported_columns(self) -> dict[str, Any]:
        if self.patch_handed_over is None:
            return {}
        deltas = self.default_patch_delta[self.patch_counted]
        inside, outside, limit = self._over_pixels(self._mean_reported_delta)
        return {
            "reported_delta_score": float(deltas.max()) if len(deltas) else None,
            "reported_delta_min": float(deltas.min()) if len(deltas) else None,
            "in_box_mean_reported_delta": inside,
            "out_box_mean_reported_delta": outside,
            "reported_map_limit": limit,
            "n_handed_over": int(self.patch_handed_over.sum()),
        }

    def _over_pixels(self, values: Floats) -> tuple[float | None, float | None, float | None]:
        """A map's mean inside the box and outside it, and the largest size of a value."""
        inside = inside_mask(self.subject.detection.outline, self.tiling.area)
        defined = np.isfinite(values)
        limit = float(np.abs(values[defined]).max()) if defined.any() else None
        return _mean(values[defined & inside]), _mean(values[defined & ~inside]), limit

    def _arena_columns(self) -> dict[str, Any]:
        arena, silhouette = self.subject.arena, self.subject.silhouette
        if arena is None:
            return {}
        note = f"{arena.text} This baseline says nothing about the floor."
        columns: dict[str, Any] = {"arena_kind": arena.kind, "arena_note": note}
        if silhouette is not None:
            on_animal, maps = silhouette[self.tiling.area.slices], {"delta": self._mean_delta}
            if self.delta_kind == "reported":
                maps["reported_delta"] = self._mean_reported_delta
            columns["silhouette_px"] = int(silhouette.sum())
            for name, values in maps.items():
                columns[f"on_animal_mean_{name}"] = _mean(values[np.isfinite(values) & on_animal])
                columns[f"off_animal_mean_{name}"] = _mean(values[np.isfinite(values) & ~on_animal])
        return columns

    def _control_columns(self) -> dict[str, Any]:
        _, full, box_hidden, other = self.controls
        return {
            "noop_delta": self.noop_delta,
            "full_region_score": full.perturbed_score if self.counts(full.status) else None,
            "full_region_status": full.status.word,
            "box_hidden_score": box_hidden.score,
            "baseline_removes": box_hidden.removes,
            "removing_fill": other,
        }

    def _warnings(self) -> list[str]:
        noop, _, box_hidden, other = self.controls
        warnings = []
        if noop.status is not Status.PENDING and self.noop_delta != 0:
            warnings.append(f"The noop control failed: its Δ is {self.noop_delta:.3g}, not 0.")
        if box_hidden.removes is False:
            settings, is_miss = self.subject.settings, not self.subject.target.is_reported
            warnings.append(fill_warning(settings, box_hidden, other, is_miss=is_miss))
        return warnings


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
