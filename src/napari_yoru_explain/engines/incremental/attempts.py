"""Which windows each edit is tried in: small ones are quick, and large ones prove more."""

from collections.abc import Iterator, Sequence

import numpy as np

from napari_yoru_explain.core.outcomes import Outcome
from napari_yoru_explain.engines.contenders import Flags
from napari_yoru_explain.engines.edits import Finished

_MAX_CHUNK = 512
# How often the smallest windows are expected to fail beside the target and on it, and how many
# tries that expectation counts for.
_EXPECTED_FAILURES = (0.02, 0.3)
_WEIGHT = 24


class Attempts:
    """The levels of windows cost these shares of a plain pass. The last is the widest.

    Edits on the target fail far more often than those beside it, so each kind has its own record.
    """

    def __init__(self, shares: Sequence[float], order: Sequence[int], on_target: Flags) -> None:
        self.shares, self.order, self.kinds = shares, order, on_target.astype(int)
        self.planned = self.decided = self.given_up = 0
        self.again: list[list[int]] = [[] for _ in shares]
        self.tries, self.failures = np.full((2, len(shares)), _WEIGHT), np.zeros((2, len(shares)))
        self.failures[:, 0] = np.multiply(_EXPECTED_FAILURES, _WEIGHT)

    @property
    def is_hopeless(self) -> bool:
        """Whether so few outcomes can be proved that trying costs more than it saves."""
        enough = self.decided >= len(self.order) / 16 + 4
        return enough and self.given_up / self.decided > 1 - self.shares[-1]

    @property
    def has_work(self) -> bool:
        return not self.is_hopeless and (self.planned < len(self.order) or any(self.again))

    def chunks(self) -> Iterator[tuple[list[int], int]]:
        """Edits with the level to try them at. Those that fail later wait for the next call."""
        while self.planned < len(self.order) and not self.is_hopeless:
            # Small at first, for an early picture; then large, to batch like windows.
            size = min(max(8, 4 * self.planned), _MAX_CHUNK)
            chunk = np.array(self.order[self.planned : self.planned + size])
            self.planned += len(chunk)
            levels = np.array([self._first_level(0), self._first_level(1)])[self.kinds[chunk]]
            for level in dict.fromkeys(levels.tolist()):
                yield chunk[levels == level].tolist(), level
        for level, waiting in enumerate(self.again):
            while waiting:
                taken, waiting[:] = waiting[:_MAX_CHUNK], waiting[_MAX_CHUNK:]
                yield taken, level

    def _first_level(self, kind: int) -> int:
        """The level from which the expected work is least."""
        rates, work = self.failures[kind] / self.tries[kind], list(self.shares)
        for level in reversed(range(len(work) - 1)):
            work[level] += rates[level] * work[level + 1]
        return int(np.argmin(work))

    def record(
        self, indices: Sequence[int], level: int, outcomes: Sequence[Outcome | bool]
    ) -> Finished:
        """Return the proved outcomes. True stands for one that wider windows might prove."""
        finished = []
        for index, outcome in zip(indices, outcomes, strict=True):
            self.tries[self.kinds[index], level] += 1
            if outcome is True and level + 1 < len(self.shares):
                self.failures[self.kinds[index], level] += 1
                self.again[level + 1].append(index)
                continue
            self.decided += 1
            if isinstance(outcome, Outcome):
                finished.append((index, outcome))
            else:
                self.given_up += 1
        return finished
