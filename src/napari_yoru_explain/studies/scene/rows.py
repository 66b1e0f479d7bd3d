"""The tables of the scene test. What is missing is None, and never 0."""

from dataclasses import dataclass
from typing import Literal

from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row

TestName = Literal["arena", "place", "company", "host"]
TESTS: dict[TestName, str] = {
    "arena": "on the host's empty arena",
    "place": "at the host's place",
    "company": "with the host's neighbours",
    "host": "in the host's stead",
}
"""Each test, with where it puts the animal."""
HOST_KINDS = ("like", "unlike")
ALL = "all"


@dataclass(frozen=True, kw_only=True)
class AnimalRow(Row):
    """One sampled animal's cells of scene_animals.csv."""

    schema_version: str = SCHEMA_VERSION
    animal_id: str
    video_id: str
    source_path: str | None
    frame_index: int
    image_name: str | None
    behavior_class: str
    class_id: int
    original_score: float
    x1: float
    y1: float
    x2: float
    y2: float
    n_neighbours: int
    arena_kind: str
    silhouette_px: int | None = None
    removed_outcome: str | None = None
    removed_score: float | None = None
    put_back_outcome: str | None = None
    put_back_score: float | None = None
    left_out: str | None = None
    """`no_silhouette`, `still_detected`, `not_restored` or `failed`. None if it takes part."""


@dataclass(frozen=True, kw_only=True)
class TrialRow(Row):
    """One trial's cells of scene.csv."""

    schema_version: str = SCHEMA_VERSION
    trial_id: str
    test: str
    host_kind: str
    animal_id: str
    video_id: str
    frame_index: int
    image_name: str | None
    behavior_class: str
    original_score: float
    host_id: str
    host_video_id: str
    host_frame_index: int
    host_class: str
    x1: float
    y1: float
    x2: float
    y2: float
    """This box is the animal's, where it was put."""
    n_neighbours: int
    outcome: str
    """`kept`, `class_changed`, `not_detected` or `failed`."""
    kept: bool | None
    reported_class: str | None = None
    reported_score: float | None = None
    message: str | None = None


@dataclass(frozen=True, kw_only=True)
class SummaryRow(Row):
    """The cells of scene_summary.csv for one test and one class, or all."""

    schema_version: str = SCHEMA_VERSION
    test: str
    behavior_class: str
    verdict: str
    """`depends`, `no_sign`, `unclear` or `not_tested`."""
    reason: str | None = None
    """Why it was not tested, or what limits the verdict."""
    kept_like: float | None = None
    kept_unlike: float | None = None
    gap: float | None = None
    gap_low: float | None = None
    gap_high: float | None = None
    n_animals: int
    n_left_out: int
    n_frames: int
    n_hosts: int
    n_like: int
    n_like_kept: int
    n_like_class_changed: int
    n_like_not_detected: int
    n_unlike: int
    n_unlike_kept: int
    n_unlike_class_changed: int
    n_unlike_not_detected: int
    n_failed: int


@dataclass(frozen=True, kw_only=True)
class PartRow(Row):
    """The cells of scene_map.csv for one part of the arena."""

    schema_version: str = SCHEMA_VERSION
    part: str
    """`cell`, or `around_animal`, which has no row and no column."""
    row: int | None
    column: int | None
    n_trials: int
    n_lost: int
    lost_share: float | None
    """How often the class was lost when this part alone came from the host."""
