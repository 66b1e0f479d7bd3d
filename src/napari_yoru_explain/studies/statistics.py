"""Estimates with 95% intervals over units. The values of a unit are averaged first."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

FEWEST_UNITS = 3
TOO_FEW = f"too few units for an interval, which needs {FEWEST_UNITS}"
_NO_SPREAD = "no interval, because the units do not vary"
_PAIRED = "paired t over units"
_ROUNDING = 1e-12

Observations = Iterable[tuple[Hashable, float | None]]
"""Each value with its unit. One that is missing is left out, and never taken for 0."""


class Estimate(NamedTuple):
    estimate: float | None
    n_units: int
    n_events: int
    method: str
    """How the interval was made, or why there is none."""
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    """Two-sided, against 0."""

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of 0, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > 0) - (self.high < 0)

    def text(self, form: str = "z.3f") -> str:
        if self.estimate is None:
            return "not measured"
        if self.low is None:
            return f"{self.estimate:{form}}"
        return f"{self.estimate:{form}} (95% interval {self.low:{form}} to {self.high:{form}})"


def difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second


def _by_unit(observations: Observations) -> dict[Hashable, list[float]]:
    values = defaultdict(list)
    for unit, value in observations:
        if value is not None:
            values[unit].append(value)
    return values


def unit_means(observations: Observations) -> dict[Hashable, float]:
    return {unit: fmean(values) for unit, values in _by_unit(observations).items()}


def over_units(observations: Observations, method: str = "t over units") -> Estimate:
    """The mean of the units' means."""
    values = _by_unit(observations).values()
    return _one_sample([fmean(own) for own in values], sum(map(len, values)), method)


def paired(differences: Observations) -> Estimate:
    """Compare two things that were measured on the same detections, given their differences."""
    return over_units(differences, _PAIRED)


def _one_sample(means: Sequence[float], n_events: int, method: str) -> Estimate:
    if len(means) < FEWEST_UNITS:
        return Estimate(fmean(means) if means else None, len(means), n_events, TOO_FEW)
    if np.ptp(means) < _ROUNDING:
        return Estimate(fmean(means), len(means), n_events, _NO_SPREAD)
    test = stats.ttest_1samp(means, 0)
    numbers = map(float, (*test.confidence_interval(), test.pvalue))
    return Estimate(fmean(means), len(means), n_events, method, *numbers)


def between_groups(first: Observations, second: Observations) -> Estimate:
    """The first group's mean minus the second's. No unit counts twice.

    Where the same units were in both groups, as on two days, the comparison is paired and uses
    only those. Otherwise it is Welch's, and uses only the units that were in one.
    """
    a, b = _by_unit(first), _by_unit(second)
    shared = [unit for unit in a if unit in b]
    apart = [[own for unit, own in side.items() if unit not in shared] for side in (a, b)]
    if shared and len(shared) >= min(map(len, apart)):
        method = _PAIRED
        if left_out := sum(map(len, apart)):
            method += f", without the {left_out} in only one group"
        differences = [fmean(a[unit]) - fmean(b[unit]) for unit in shared]
        return _one_sample(differences, sum(len(a[unit] + b[unit]) for unit in shared), method)

    x, y = (np.array([fmean(own) for own in side]) for side in apart)
    counts = len(x) + len(y), sum(len(own) for side in apart for own in side)
    gap = float(x.mean() - y.mean()) if len(x) and len(y) else None
    if min(len(x), len(y)) < FEWEST_UNITS:
        return Estimate(gap, *counts, f"{TOO_FEW} in each group")
    if max(np.ptp(x), np.ptp(y)) < _ROUNDING:
        return Estimate(gap, *counts, _NO_SPREAD)
    test = stats.ttest_ind(x, y, equal_var=False)
    method = "Welch's t over units" + (f", without the {len(shared)} in both" if shared else "")
    numbers = map(float, (*test.confidence_interval(), test.pvalue))
    return Estimate(gap, *counts, method, *numbers)


def adjusted(p_values: Sequence[float | None]) -> list[float | None]:
    """Benjamini and Hochberg's adjustment, over the tests that could be made."""
    made = [p for p in p_values if p is not None]
    corrected = iter(stats.false_discovery_control(made).tolist() if made else ())
    return [None if p is None else next(corrected) for p in p_values]
