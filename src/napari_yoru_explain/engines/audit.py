"""Check a fast engine against the plain pass, every time that it is used."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_yoru_explain.core.outcomes import OUTCOME_DTYPE, Outcome, Status
from napari_yoru_explain.engines.edits import Edits, FastEngine
from napari_yoru_explain.engines.plain import PlainEngine

SEEDED_EDITS = 2
FURTHER_EDITS = 24
# A sample misses the largest difference, often by several times. So one that comes within sight
# of the tolerance widens the sample, and one of half the tolerance fails the audit.
SUSPICIOUS_SHARE = 0.2
FAILING_SHARE = 0.5

_SCORES = ("perturbed_score", "reported_score")
_KINDS = ("status", "candidate_kept", "handed_over", "redetected")
_IDENTICAL = (*_KINDS, "candidate_index", "candidate_class", "n_overlapping")
_ALL_BUT_SCORES = tuple(name for name in Outcome._fields if name not in _SCORES)


class Audit:
    """Runs again, on the plain engine, the edits on which a fault would matter or show most."""

    def __init__(
        self,
        fast: FastEngine,
        plain: PlainEngine,
        edits: Edits,
        outcomes: NDArray[Any],
        seed: int,
        *,
        nms: bool,
    ) -> None:
        self.fast, self.plain, self.edits, self.nms = fast, plain, edits, nms
        self.outcomes = outcomes
        proved = np.flatnonzero(outcomes["status"] != Status.PENDING)
        self.shuffled = np.random.default_rng(seed).permutation(proved)
        self.largest_difference = 0.0
        """Infinity if two outcomes differ in kind, or only one of them has a score."""

    @property
    def passed(self) -> bool:
        return self.largest_difference <= FAILING_SHARE * self.fast.tolerance

    def run(self) -> Iterator[None]:
        """Yields after each plain pass, so that the audit can be cancelled."""
        if not len(self.shuffled):
            return
        first = list(dict.fromkeys([*self._telling(), *self.shuffled[:SEEDED_EDITS].tolist()]))
        yield from self._compare(first)
        self._compare_unchanged(first[0])
        if self.passed and self.largest_difference > SUSPICIOUS_SHARE * self.fast.tolerance:
            others = [index for index in self.shuffled.tolist() if index not in first]
            yield from self._compare(others[:FURTHER_EDITS])

    def _telling(self) -> list[int]:
        """The edits with the largest effects and a middling score, and one of each kind."""
        indices, outcomes = self.shuffled, self.outcomes[self.shuffled]
        chosen = []
        for name in _SCORES:
            drops = self.plain.target.original_score - outcomes[name]
            if np.isfinite(drops).any():
                chosen += [np.nanargmax(abs(drops)), np.nanargmax(drops)]
        if chosen and self.fast.tolerance:  # a probability errs most where the sigmoid is steepest
            chosen.append(np.nanargmin(abs(outcomes["perturbed_score"] - 0.5)))
        kinds = np.nan_to_num(np.column_stack([outcomes[name] for name in _KINDS]), nan=-1)
        seen = {tuple(kinds[place]) for place in chosen}
        examples = np.unique(kinds, axis=0, return_index=True)[1]
        chosen += [place for place in examples if tuple(kinds[place]) not in seen]
        return [int(indices[place]) for place in chosen]

    def _compare(self, indices: list[int]) -> Iterator[None]:
        for finished in self.plain.run(self.edits, indices, nms=self.nms):
            for index, outcome in finished:
                pair = self.outcomes[[index]], np.array([outcome], OUTCOME_DTYPE)
                self._note(largest_difference(*pair, every_field=not self.fast.tolerance))
            yield

    def _compare_unchanged(self, index: int) -> None:
        """A rectangle that is painted with its own pixels must give the original score."""
        rect, target = self.edits.rect(index), self.plain.target
        unchanged = Edits.single(rect, self.plain.scratch[0][rect.slices].copy())
        for finished in self.fast.run(unchanged, [0], nms=not target.fixed):
            for _, outcome in finished:
                self._note(_difference(outcome.perturbed_score, target.original_score))

    def _note(self, difference: float) -> None:
        self.largest_difference = max(self.largest_difference, difference)


def largest_difference(fast: NDArray[Any], plain: NDArray[Any], *, every_field: bool) -> float:
    """Between the scores of two tables of outcomes. It is infinite if two differ in kind.

    With `every_field`, boxes and overlaps that differ in any bit count as another kind.
    """
    if any(
        _difference(fast[n], plain[n]) for n in (_ALL_BUT_SCORES if every_field else _IDENTICAL)
    ):
        return math.inf
    return max(_difference(fast[name], plain[name]) for name in _SCORES)


def _difference(first: ArrayLike, second: ArrayLike) -> float:
    """Two unknown numbers are equal, and an unknown one is infinitely far from any other."""
    if (np.isnan(first) != np.isnan(second)).any():
        return math.inf
    return float(np.nan_to_num(abs(np.subtract(first, second, dtype=float))).max())
