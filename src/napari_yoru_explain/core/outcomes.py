"""What became of the target on one changed frame."""

from enum import IntEnum
from math import nan
from typing import Any, NamedTuple

import numpy as np


class Status(IntEnum):
    """The numbers are those stored in map files."""

    PENDING = -1
    """Not run yet. Only a partial result holds it."""
    OK = 0
    MATCHED = 1
    AMBIGUOUS = 2
    CLASS_CHANGED = 3
    UNMATCHED = 4
    DISAPPEARED = 5
    NON_FINITE = 6
    ERROR = 7

    @property
    def word(self) -> str:
        return self.name.lower()


SCORE_TOLERANCE = 1e-5
LOGIT_TOLERANCE = 1e-4
"""How far a fast engine's probability, or its logit, may lie from the plain pass's."""

STATUSES = tuple(status for status in Status if status is not Status.PENDING)


def is_counted(status: Any, include_ambiguous: bool) -> Any:
    """Whether changed frames with this status, or these, have a score that may be used."""
    return np.isin(status, [Status.OK, Status.MATCHED] + [Status.AMBIGUOUS] * include_ambiguous)


class Outcome(NamedTuple):
    """Named as the columns of perturbations.csv. Whatever is unknown is NaN, never 0."""

    status: Status
    perturbed_score: float = nan
    iou: float = nan
    candidate_index: float = nan
    candidate_kept: float = nan
    candidate_class: float = nan
    matched_x1: float = nan
    matched_y1: float = nan
    matched_x2: float = nan
    matched_y2: float = nan
    matched_cx: float = nan
    matched_cy: float = nan
    matched_w: float = nan
    matched_h: float = nan
    matched_angle: float = nan
    matched_score: float = nan
    matched_class: float = nan
    n_overlapping: float = nan
    reported_score: float = nan
    """Re-detection's score where it finds the target, and else the fixed candidate's."""
    handed_over: float = nan
    """1 if the reported score comes from another candidate than the fixed one, and else 0."""
    redetected: float = nan
    """1 if re-detection finds a box of the target's class in its place, and else 0."""


def tolerance_of(score_type: str) -> float:
    """The size below which a change in this score may be rounding."""
    return LOGIT_TOLERANCE if "logit" in score_type else SCORE_TOLERANCE


OUTCOME_DTYPE = np.dtype([("status", "i1"), *((name, "f8") for name in Outcome._fields[1:])])
