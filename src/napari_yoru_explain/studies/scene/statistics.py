"""From trials to a gap, its 95% interval and a verdict."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.studies.scene.rows import (
    ALL,
    HOST_KINDS,
    TESTS,
    AnimalRow,
    SummaryRow,
    TrialRow,
)

LEAST_GAP = 0.1
FEWEST_UNITS = 3
_TAIL = 0.025
_ROUNDING = 1e-9

UnitOf = Callable[[str, int], Hashable]
"""From a `video_id` and a frame number to what counts as one independent observation."""


def each_frame(video_id: str, frame_index: int) -> Hashable:
    return video_id, frame_index


class Gap(NamedTuple):
    kept_like: float
    kept_unlike: float
    gap: float
    gap_low: float
    gap_high: float

    @property
    def verdict(self) -> str:
        if self.gap_low > 0 and self.gap >= LEAST_GAP - _ROUNDING:
            return "depends"
        return "no_sign" if self.gap_high < LEAST_GAP else "unclear"


class _Trials(NamedTuple):
    """A number for each trial in every column. Animals and hosts share the units' numbers."""

    animal: NDArray[np.intp]
    unit: NDArray[np.intp]
    host_unit: NDArray[np.intp]
    is_unlike: NDArray[np.bool_]
    kept: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: Sequence[TrialRow], unit_of: UnitOf) -> "_Trials":
        def numbered(names: Sequence[Hashable]) -> NDArray[np.intp]:
            known: dict[Hashable, int] = {}
            return np.array([known.setdefault(name, len(known)) for name in names], np.intp)

        own = [unit_of(row.video_id, row.frame_index) for row in rows]
        hosts = [unit_of(row.host_video_id, row.host_frame_index) for row in rows]
        units = numbered(own + hosts)
        return cls(
            numbered([row.animal_id for row in rows]),
            units[: len(rows)],
            units[len(rows) :],
            np.array([row.host_kind == "unlike" for row in rows], bool),
            np.array([row.kept for row in rows], bool),
        )

    def where(self, mask: NDArray[np.bool_]) -> "_Trials":
        return _Trials(*(column[mask] for column in self))  # type: ignore[arg-type]

    def paired(self) -> "_Trials":
        """The trials of the animals that met both kinds of host."""
        both = np.intersect1d(self.animal[self.is_unlike], self.animal[~self.is_unlike])
        return self.where(np.isin(self.animal, both))

    def weights(self) -> Floats:
        """Each animal counts once among the like trials, and once among the unlike ones."""
        names, animals = np.unique(self.animal, return_inverse=True)
        cells = 2 * animals + self.is_unlike
        return np.asarray(1 / (np.bincount(cells)[cells] * len(names)))

    def shares(self) -> Floats:
        """How often the class was kept with like and with unlike hosts."""
        return np.asarray(np.bincount(self.is_unlike, self.weights() * self.kept).round(12))

    def variance(self) -> float:
        """That of the gap, if any two trials that share a unit may vary together.

        This is the cluster-robust variance for pairs. It can come out too small by chance, so it
        is never less than clustering by the animals alone, or by the hosts alone, would give.
        """
        expected = self.shares()[self.is_unlike.astype(int)]
        errors = np.where(self.is_unlike, -1, 1) * self.weights() * (self.kept - expected)
        count = max(self.unit.max(), self.host_unit.max()) + 1
        of_two = errors * (self.unit != self.host_unit)
        ends = np.sort([self.unit, self.host_unit], 0)
        _, pairs = np.unique(ends[0] * count + ends[1], return_inverse=True)
        as_animal = np.bincount(self.unit, errors, count)
        as_either = as_animal + np.bincount(self.host_unit, of_two, count)
        sums = as_either, np.bincount(pairs, of_two), as_animal, np.bincount(self.host_unit, errors)
        by_unit, counted_twice, by_animal, by_host = (float(one @ one) for one in sums)
        return max(by_unit - counted_twice, by_animal, by_host)

    def n_units(self) -> int:
        return len(np.unique(self.unit))

    def n_hosts(self, *, unlike: bool) -> int:
        return len(np.unique(self.host_unit[self.is_unlike == unlike]))


def _gap(trials: _Trials) -> Gap | None:
    """The gap with its interval, or None with too few units.

    The interval combines Jeffreys' limits of the two shares, and so has a width even when all
    trials agree. They count units and not trials, and fewer still if the cluster-robust variance
    shows that these vary together.
    """
    hosts = [trials.n_hosts(unlike=unlike) for unlike in (False, True)]
    fewest = min(trials.n_units(), *hosts)
    if fewest < FEWEST_UNITS:
        return None
    like, unlike = shares = trials.shares()
    # The mean has used up a degree of freedom among the animals, and one among the hosts.
    error = math.sqrt(trials.variance() * fewest / (fewest - 2))
    spread = error * special.stdtrit(fewest - 1, 1 - _TAIL)

    counts = np.minimum(trials.n_units() + np.array(hosts), np.bincount(trials.is_unlike))
    if spread > _ROUNDING:
        if_independent = special.ndtri(1 - _TAIL) ** 2 * (shares * (1 - shares) / counts).sum()
        counts = counts * min(if_independent / spread**2, 1)
    beta = shares * counts + 0.5, (1 - shares) * counts + 0.5
    below = (shares - special.betaincinv(*beta, _TAIL)).clip(0)
    above = (special.betaincinv(*beta, 1 - _TAIL) - shares).clip(0)
    gap = like - unlike
    low = max(gap - math.hypot(below[0], above[1]), -1)
    high = min(gap + math.hypot(above[0], below[1]), 1)
    return Gap(*map(float, (like, unlike, gap, low, high)))


def summarise(
    trials: Sequence[TrialRow],
    animals: Sequence[AnimalRow],
    untested: Mapping[str, str],
    unit_of: UnitOf = each_frame,
) -> list[SummaryRow]:
    """A row for each test, for all classes and for each. `untested` gives reasons by test."""
    names = {row.class_id: row.behavior_class for row in animals}
    groups = [(ALL, animals)] + [
        (name, [row for row in animals if row.class_id == class_id])
        for class_id, name in sorted(names.items())
    ]
    rows = []
    for test in TESTS:
        for name, own in groups:
            ids = {row.animal_id for row in own}
            made = [row for row in trials if row.test == test and row.animal_id in ids]
            cells = _counts(made, own) | _estimate(made, own, untested.get(test), unit_of)
            rows.append(SummaryRow(test=test, behavior_class=name, **cells))
    return rows


def _counts(trials: Sequence[TrialRow], animals: Sequence[AnimalRow]) -> dict[str, Any]:
    fates = Counter((row.host_kind, row.outcome) for row in trials)
    cells = {
        "n_animals": len({row.animal_id for row in trials}),
        "n_left_out": sum(row.left_out is not None for row in animals),
        "n_frames": len({(row.video_id, row.frame_index) for row in trials}),
        "n_hosts": len({row.host_id for row in trials}),
        "n_failed": sum(fates[kind, "failed"] for kind in HOST_KINDS),
    }
    for kind in HOST_KINDS:
        own = {fate: fates[kind, fate] for fate in ("kept", "class_changed", "not_detected")}
        cells |= {f"n_{kind}_{fate}": count for fate, count in own.items()}
        cells[f"n_{kind}"] = sum(own.values())
    return cells


def _estimate(
    trials: Sequence[TrialRow], animals: Sequence[AnimalRow], reason: str | None, unit_of: UnitOf
) -> dict[str, Any]:
    answered = _Trials.of([row for row in trials if row.kept is not None], unit_of)
    if reason is None and (gap := _gap(answered.paired())):
        return {**gap._asdict(), "verdict": gap.verdict}
    if reason is None and all(row.left_out for row in animals):
        reason = "No animal of this class passed the controls."
    few = "frames" if unit_of is each_frame else "units"
    cells: dict[str, Any] = {
        "verdict": "not_tested",
        "reason": reason
        or f"Too few trials could be made: the animals, the like hosts and the unlike hosts must "
        f"each come from {FEWEST_UNITS} {few} or more, and have room to be pasted.",
    }
    for kind in HOST_KINDS:
        own = answered.where(answered.is_unlike == (kind == "unlike"))
        by_animal = [own.kept[own.animal == animal].mean() for animal in np.unique(own.animal)]
        cells[f"kept_{kind}"] = float(np.mean(by_animal)) if by_animal else None
    return cells
