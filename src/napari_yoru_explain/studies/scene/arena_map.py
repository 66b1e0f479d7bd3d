"""Where the arena matters: which part of the host's arena takes the class away by itself."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from napari_yoru_explain.core.boxes import Box, Floats
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.methods.inpainting import as_pixels
from napari_yoru_explain.methods.transplants import answer_to
from napari_yoru_explain.studies.scene.rows import PartRow
from napari_yoru_explain.studies.scene.trials import Trial

GRID = 4
_TRIALS, _FEWEST_TRIALS = 6, 3
_OVERLAP = 1.5  # a cell is enlarged so much, so that a lamp on a border lies whole in one
_AROUND = 2.0  # times the animal's box


@dataclass(frozen=True, eq=False)
class ArenaMap:
    rows: list[PartRow]
    """The cells row by row, and last the floor around the animal."""
    example: Trial

    @property
    def shares(self) -> Floats:
        """For each cell, how often it alone took the class away."""
        return np.array([row.lost_share for row in self.rows[:-1]], float).reshape(GRID, GRID)

    @property
    def spot(self) -> tuple[float, float] | None:
        """The x and y, from 0 to 1, of the one small part that carries the class, if there is."""
        shares = np.nan_to_num(self.shares)
        strong = np.argwhere(shares > shares.max() / 2)
        if shares.max() < 0.5 or np.ptp(strong, axis=0).max() > 1:
            return None
        y, x = (strong.mean(0) + 0.5) / GRID
        return float(x), float(y)

    @property
    def text(self) -> str:
        around = self.rows[-1]
        best = max(self.rows[:-1], key=lambda row: row.lost_share or 0)
        spot = self.spot

        def how_often(row: PartRow) -> str:
            return f"{row.n_lost} of {counted(row.n_trials, 'trial')}"

        if (around.lost_share or 0) >= max(0.5, best.lost_share or 0):
            also = f", and so did the {_name_of(*spot)} of the frame" if spot else ""
            return (
                "The host's floor right around the animal took the class away by itself in "
                f"{how_often(around)} that were looked into{also}."
            )
        if spot:
            return (
                f"The {_name_of(*spot)} of the host's arena took the class away by itself in "
                f"{how_often(best)} that were looked into."
            )
        if (best.lost_share or 0) >= 0.5:
            return (
                "Several parts of the host's arena, apart from each other, each took the class "
                f"away by themselves, one of them in {how_often(best)} that were looked into."
            )
        return (
            "What matters in the arena is spread out, or not always in the same place: no one "
            f"part of it took the class away in more than {how_often(best)} that were looked "
            f"into, and the floor around the animal did in {around.n_lost}."
        )


def _name_of(x: float, y: float) -> str:
    down = "top" if y < 0.3 else "bottom" if y > 0.7 else ""
    across = "left" if x < 0.3 else "right" if x > 0.7 else ""
    return f"{down} {across}" if down and across else f"{down or across} middle".strip()


def map_steps(
    detector: Detector, trials: Sequence[Trial], rng: np.random.Generator
) -> Generator[Progress, None, ArenaMap | None]:
    """Look into arena trials that lost the class. None if there are too few of them."""
    chosen = _varied([trials[place] for place in rng.permutation(len(trials))])
    if len(chosen) < _FEWEST_TRIALS:
        return None
    parts = [*product(range(GRID), range(GRID)), (None, None)]
    fates = [Counter[str]() for _ in parts]
    for done, trial in enumerate(chosen):
        own, host = trial.animal.scene.floor, trial.host.scene.floor
        height, width = shape_of(own)
        for place, (row, column) in enumerate(parts):
            yield Progress("where in the arena", (done + place / len(parts)) / len(chosen))
            box = trial.transplant.animal.detection.box.scaled(_AROUND)
            if row is not None and column is not None:
                corners = np.array([column, row, column + 1, row + 1]) * ((width, height) * 2)
                box = Box(*corners / GRID).scaled(_OVERLAP)
            mixed = replace(trial.transplant, floor=_mixed(own, host, box))
            fates[place][answer_to(detector, mixed).fate] += 1
    rows = [_row(*part, counts) for part, counts in zip(parts, fates, strict=True)]
    return ArenaMap(rows, chosen[0])


def _varied(trials: Sequence[Trial]) -> list[Trial]:
    """Trials that lost the class, with as many different animals and hosts as there are."""
    left = [
        one
        for one in trials
        if (one.row.test, one.row.host_kind, one.row.kept) == ("arena", "unlike", False)
        and one.animal.scene.floor.shape == one.host.scene.floor.shape
    ]
    chosen: list[Trial] = []
    uses = Counter[object]()
    while left and len(chosen) < _TRIALS:
        best = min(left, key=lambda one: uses[one.animal] + uses[one.host])
        left.remove(best)
        chosen.append(best)
        uses.update([best.animal, best.host])
    return chosen


def _mixed(own: Frame, host: Frame, box: Box) -> Frame:
    """The own floor with the host's in the box. A seam would be something new to the model."""
    rect = box.pixels(shape_of(own))
    ramps = []
    for start, stop, limit in zip(rect[1::-1], rect[:1:-1], shape_of(own), strict=True):
        places, fade = np.arange(start, stop, dtype=np.float32), (stop - start) / 12
        rising = (places - start + 1) / fade if start > 0 else np.inf
        falling = (stop - places) / fade if stop < limit else np.inf
        ramps.append(np.minimum(np.minimum(rising, falling), np.ones_like(places)))
    weight, mixed = np.outer(*ramps)[..., None], own.copy()
    mixed[rect.slices] = as_pixels(weight * host[rect.slices] + (1 - weight) * own[rect.slices])
    return mixed


def _row(row: int | None, column: int | None, fates: Counter[str]) -> PartRow:
    count = fates.total() - fates["failed"]
    lost = count - fates["kept"]
    return PartRow(
        part="around_animal" if row is None else "cell",
        row=row,
        column=column,
        n_trials=count,
        n_lost=lost,
        lost_share=lost / count if count else None,
    )
