"""An event is one detection on one frame: its row of results, its state and its maps."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, bad_data
from napari_yoru_explain.core.frames import Frame, frame_sha1
from napari_yoru_explain.core.vocabulary import METHODS, DeltaKind, Method, MethodName
from napari_yoru_explain.store.arrays import read_array, read_png
from napari_yoru_explain.store.rows import ResultRow, detection_of

LEAST_SCALE = 0.2
# These come from the machine and its files, and not from the detection, so they may pass.
_PASSING_FAULTS = (
    ErrorCode.CUDA_OOM,
    ErrorCode.MISSING_DATA,
    ErrorCode.FRAME_MISMATCH,
    ErrorCode.MODEL_LOAD_FAILED,
    ErrorCode.OUTPUT_FAILED,
    ErrorCode.INTERNAL_ERROR,
)


class State(StrEnum):
    PENDING = auto()
    """It is asked for, and has no row yet."""
    DONE = auto()
    FAILED = auto()
    """It cannot be explained with this model and these settings."""
    FAULT = auto()
    """It failed for a reason that may pass, such as too little memory or an absent drive."""
    CANCELLED = auto()
    MAP_MISSING = auto()
    """Its row says ok, but its map file is gone or damaged."""

    @property
    def is_final(self) -> bool:
        """Whether resuming the run leaves it as it is."""
        return self in (State.DONE, State.FAILED)


@dataclass(frozen=True, eq=False)
class Event:
    row: ResultRow
    content: Path | bytes | Mapping[str, NDArray[Any]] | None = field(default=None, repr=False)
    """Its map file on disk, that file's bytes while it is not saved, or its arrays."""
    preview: Path | bytes | None = field(default=None, repr=False)
    arena: Path | bytes | None = field(default=None, repr=False)
    """The PNG that its patches were filled from, under the baseline of that name."""

    @property
    def state(self) -> State:
        if self.row.status == "ok":
            return State.MAP_MISSING if self.content is None else State.DONE
        if self.row.status != "failed":
            return State.CANCELLED
        return State.FAULT if self.row.error_code in _PASSING_FAULTS else State.FAILED

    @property
    def ok(self) -> bool:
        """Whether it has a map."""
        return self.state is State.DONE

    @property
    def event_id(self) -> str:
        return self.row.event_id

    @property
    def frame_index(self) -> int:
        return self.row.frame_index

    @property
    def method(self) -> Method:
        return METHODS[cast(MethodName, self.row.method)]

    @cached_property
    def detection(self) -> Detection:
        return detection_of(self.row)

    @property
    def is_miss(self) -> bool:
        """Whether it explains a candidate that the model does not report."""
        return self.row.candidate_fate not in (None, "reported")

    @property
    def asked(self) -> Detection:
        """What to ask a model for, to explain the same candidate again."""
        return replace(self.detection, confidence=math.nan) if self.is_miss else self.detection

    @property
    def n_lost(self) -> int:
        """How many of its patches have no score."""
        return (self.row.n_perturbations or 0) - (self.row.n_counted or 0)

    @property
    def delta_kind(self) -> DeltaKind | None:
        """Which Δ its default map shows. A gradient map has none."""
        if not self.method.hides_patches:
            return None
        if self.row.identity_mode == "redetect":
            return "redetect"
        return "candidate" if self.row.n_handed_over is None else "reported"

    @property
    def map_names(self) -> tuple[str, ...]:
        """The maps that it has, the default first."""
        return map_names(self.delta_kind)

    def array(self, name: str) -> NDArray[Any] | None:
        """None if the map file has no such array."""
        content = self.content
        if isinstance(content, Path | bytes):
            return read_array(content if isinstance(content, Path) else io.BytesIO(content), name)
        return None if content is None else content.get(name)

    def arena_picture(self) -> Frame | None:
        """None under any other baseline than the arena."""
        if self.row.arena_file is None:
            return None
        picture = None if self.arena is None else read_png(self.arena)
        if picture is None or arena_file_name(picture) != self.row.arena_file:
            raise bad_data(
                f"{self.row.arena_file}, the empty arena of {self.event_id}, is missing from its "
                "run or has been changed."
            )
        return picture

    def map(self, name: str | None = None) -> NDArray[np.float32]:
        """The named map. By default, the one that is shown by default."""
        name = name or self.map_names[0]
        values = self.array(name)
        if values is None or values.ndim != 2 or values.dtype.kind != "f":
            raise bad_data(f"The event {self.event_id} has no map {name}.")
        return values.astype(np.float32, copy=False)

    @property
    def patch_delta(self) -> NDArray[np.float64] | None:
        """Each patch's Δ in the default map. A gradient map has no patches."""
        if self.delta_kind != "reported":
            return self.array("patch_delta")
        scores, reference = self.array("patch_reported_score"), self.row.reference_score
        return None if scores is None or reference is None else reference - scores

    @property
    def largest_drop(self) -> float | None:
        """The largest Δ of a patch in the default map."""
        reported = self.delta_kind == "reported"
        return self.row.reported_delta_score if reported else self.row.delta_score

    def limit(self, name: str | None = None) -> float:
        """Where that map's colour scale ends by default."""
        reference = self.row.reference_score if self.method.hides_patches else None
        return scale_end(self.largest(name), reference)

    def largest(self, name: str | None = None) -> float:
        """The largest size of a value in that map."""
        is_reported = (name or self.map_names[0]) == "reported_delta_map"
        known = self.row.reported_map_limit if is_reported else self.row.map_limit
        return self._measured_limit if known is None else known

    @cached_property
    def _measured_limit(self) -> float:
        return largest_size(self.map())


def arena_file_name(picture: Frame) -> str:
    """It is named by its pixels, so that the events of a video share one file."""
    return f"arenas/{frame_sha1(picture)[:16]}.png"


def map_names(kind: DeltaKind | None) -> tuple[str, ...]:
    """The maps of an event with this kind of Δ, or of a gradient map, the default first."""
    if kind is None:
        return ("cam",)
    if kind == "reported":
        return "reported_delta_map", "lost_fraction", "delta_map", "handed_over_fraction"
    return "delta_map", "lost_fraction"


def scale_end(largest: float, reference_score: float | None) -> float:
    """A scale of Δ spans at least a share of the score, so that a slight effect looks slight."""
    return max(largest, LEAST_SCALE * abs(reference_score or 0))


def largest_size(values: NDArray[Any]) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
