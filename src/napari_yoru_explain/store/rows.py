"""What is asked of a run, and the row of results.csv that answers it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, get_args, get_type_hints

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection

SCHEMA_VERSION = "0.3.0"
_OBB_COLUMNS = tuple(f"obb_{name}" for name in RotatedBox._fields)


class Row(Mapping[str, Any]):
    """A dataclass whose fields are a table's columns. It can be read by column name too."""

    __slots__ = ()
    __dataclass_fields__: dict[str, Any]

    @classmethod
    def columns(cls) -> dict[str, type]:
        """Each column with the type that its cells are read as."""
        hints = get_type_hints(cls)
        kinds = {field.name: hints[field.name] for field in fields(cls)}  # type: ignore[arg-type]
        return {name: (get_args(kind) or (kind,))[0] for name, kind in kinds.items()}

    def __getitem__(self, column: str) -> Any:
        if column not in self.__dataclass_fields__:
            raise KeyError(column)
        return getattr(self, column)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__dataclass_fields__)

    def __len__(self) -> int:
        return len(self.__dataclass_fields__)


def without_missing(cells: Mapping[str, Any]) -> dict[str, Any]:
    """The cells with None for NaN and for empty text, as they read back from a table."""

    def is_missing(value: Any) -> bool:
        return value == "" or (isinstance(value, float) and math.isnan(value))

    return {name: None if is_missing(value) else value for name, value in cells.items()}


@dataclass(frozen=True, slots=True, kw_only=True)
class ResultRow(Row):
    """One event's cells of results.csv. What is missing is None, and never 0."""

    # Which detection.
    schema_version: str | None = SCHEMA_VERSION
    run_id: str | None = None
    event_id: str
    video_id: str
    source_path: str | None = None
    frame_index: int
    timestamp_ms: float | None = None
    frame_sha1: str | None = None
    detection_id: int | None = None
    candidate_index: int | None = None
    track_id: int | str | None = None
    """YORU-Explain lets its user write any text here."""
    behavior_class: str | None = None
    class_id: int | None = None
    target_class: int | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    obb_cx: float | None = None
    obb_cy: float | None = None
    obb_w: float | None = None
    obb_h: float | None = None
    obb_angle: float | None = None
    stored_score: float | None = None
    reproduction: str | None = None
    reproduction_iou: float | None = None
    # How it was measured.
    method: str
    method_kind: str | None = None
    score_type: str | None = None
    identity_mode: str | None = None
    baseline: str | None = None
    patch_height_px: int | None = None
    patch_width_px: int | None = None
    stride_y_px: int | None = None
    stride_x_px: int | None = None
    target_size_px: float | None = None
    # The scores of the followed target.
    original_score: float | None = None
    reference_score: float | None = None
    perturbed_score: float | None = None
    delta_score: float | None = None
    max_delta_patch_id: int | None = None
    delta_min: float | None = None
    delta_mean: float | None = None
    in_box_mean_delta: float | None = None
    out_box_mean_delta: float | None = None
    noop_delta: float | None = None
    full_region_score: float | None = None
    full_region_status: str | None = None
    matching_status: str | None = None
    # Counts of patches.
    n_perturbations: int | None = None
    n_counted: int | None = None
    n_ok: int | None = None
    n_matched: int | None = None
    n_ambiguous: int | None = None
    n_class_changed: int | None = None
    n_unmatched: int | None = None
    n_disappeared: int | None = None
    n_non_finite: int | None = None
    n_error: int | None = None
    n_candidate_dropped: int | None = None
    # Gradient maps.
    gradcam_layer: str | None = None
    gradcam_stride: float | None = None
    gradient_support: int | None = None
    gradient_score: float | None = None
    cam_max: float | None = None
    cam_in_box_fraction: float | None = None
    # The outcome.
    status: str
    error_code: str | None = None
    message: str | None = None
    map_file: str | None = None
    preview_file: str | None = None
    cache_key: str | None = None
    cached_from: str | None = None
    elapsed_s: float | None = None
    # The columns from here on are not YORU-Explain's.
    candidate_locator: str | None = None
    engine: str | None = None
    audit_max_abs_diff: float | None = None
    n_fallback: int | None = None
    confidence: float | None = None
    baseline_detail: str | None = None
    map_limit: float | None = None
    against_class: int | None = None
    candidate_fate: str | None = None
    candidate_reason: str | None = None
    image_name: str | None = None
    reported_delta_score: float | None = None
    reported_delta_min: float | None = None
    in_box_mean_reported_delta: float | None = None
    out_box_mean_reported_delta: float | None = None
    reported_map_limit: float | None = None
    n_handed_over: int | None = None
    box_hidden_score: float | None = None
    baseline_removes: bool | None = None
    removing_fill: str | None = None
    # The baseline arena, and the silhouette that is found with it.
    arena_kind: str | None = None
    arena_note: str | None = None
    arena_file: str | None = None
    silhouette_px: int | None = None
    on_animal_mean_delta: float | None = None
    off_animal_mean_delta: float | None = None
    on_animal_mean_reported_delta: float | None = None
    off_animal_mean_reported_delta: float | None = None


@dataclass(frozen=True)
class Request:
    """One detection on one frame that is to be explained."""

    event_id: str
    video_id: str
    frame_index: int
    detection: Detection
    image_name: str | None = None
    image_id: str | None = None
    """For an image, its name and its file's id. Its number changes when others come or go."""

    def cells(self) -> dict[str, Any]:
        """Its columns of results.csv."""
        return {
            "event_id": self.event_id,
            "video_id": self.video_id,
            "frame_index": self.frame_index,
            "image_name": self.image_name,
            **detection_cells(self.detection),
        }

    @property
    def identity(self) -> tuple[object, ...]:
        """It is equal for two requests that ask for the same thing."""
        one = self.detection
        place = (self.image_name, self.image_id) if self.image_name else self.frame_index
        confidence = None if one.is_sought else one.confidence
        return self.video_id, place, one.box, one.obb, one.class_id, confidence


def detection_cells(detection: Detection) -> dict[str, Any]:
    return {
        "behavior_class": detection.class_name,
        "class_id": detection.class_id,
        "confidence": None if detection.is_sought else detection.confidence,
        **detection.box._asdict(),
        **dict(zip(_OBB_COLUMNS, detection.obb or (), strict=False)),
        "candidate_index": detection.candidate,
        "track_id": detection.track_id,
    }


def detection_of(cells: Mapping[str, Any]) -> Detection:
    """The detection that `detection_cells` describes."""

    def numbers(*names: str) -> list[float]:
        return [math.nan if cells.get(name) is None else cells[name] for name in names]

    obb, (confidence,), track = numbers(*_OBB_COLUMNS), numbers("confidence"), cells.get("track_id")
    return Detection(
        Box(*numbers(*Box._fields)),
        confidence,
        cells.get("class_id") or 0,
        cells.get("behavior_class") or "",
        RotatedBox(*obb) if math.isfinite(sum(obb)) else None,
        cells.get("candidate_index"),
        track_id=track if isinstance(track, int) else None,
    )
