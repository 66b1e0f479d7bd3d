"""Deletion and insertion curves: does hiding pixels in a map's order beat hiding them by chance?"""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats, Rect
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.methods.scoring import score_edits
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling


@dataclass(frozen=True, eq=False)
class Curves:
    """Row 0 follows the map and the others random orders. A lost step is NaN."""

    fractions: Floats
    """The share of the region's cells that is hidden (deletion) or shown (insertion)."""
    deletion: Floats
    insertion: Floats
    identity_mode: str
    found_when_hidden: bool = False
    """Whether re-detection still finds the target with the whole region hidden."""

    def summary(self) -> dict[str, float]:
        """A curve with a lost step has no area; `found` is its share of steps with a score."""
        row = {}
        for name, curves in (("deletion", self.deletion), ("insertion", self.insertion)):
            areas = np.asarray(np.trapezoid(curves, self.fractions))
            for measure, values in (("auc", areas), ("found", np.isfinite(curves).mean(1))):
                row[f"{name}_{measure}"] = float(values[0])
                row[f"random_{name}_{measure}"] = float(values[1:].mean())
                row[f"random_{name}_{measure}_sd"] = float(values[1:].std(ddof=1))
        return row


def curves(
    detector: Detector,
    frame: Frame,
    subject: Subject,
    values: NDArray[Any],
    steps: int,
    orders: int,
) -> Generator[Progress, None, Curves]:
    """Hide the region in cells of one stride, ranked by the map's mean in each.

    The reported score is read wherever the model has a fixed candidate, so that no step is lost.
    """
    settings = subject.settings
    target = replace(subject.target, fixed="fixed_candidate" in detector.identity_modes)
    tiling = Tiling.of(subject.detection, subject.frame_shape, settings)
    region = tiling.region
    cells, shown = _cells(region, tiling.stride), frame[region.slices]
    hidden, fill = frame.copy(), subject.fill(frame)
    cell_of = np.zeros(subject.frame_shape, np.int32)
    for number, cell in enumerate(cells):
        hidden[cell.slices], cell_of[cell.slices] = fill(cell, number), number
    hidden, cell_of = hidden[region.slices], cell_of[region.slices]

    rng = np.random.default_rng(settings.seed)
    by_map = _ranks(values[region.slices], cell_of, rng)
    ranks = [by_map, *(rng.permutation(len(cells)) for _ in range(orders))]
    counts = np.unique(np.linspace(0, len(cells), steps + 1).round().astype(int))
    shape = (2, len(ranks), len(counts) - 2)  # the two ends are the same for every curve

    def pixels(index: int) -> Frame:
        if index == math.prod(shape):
            return hidden
        inserting, order, step = np.unravel_index(index, shape)
        is_hidden = (ranks[order] < counts[step + 1]) != bool(inserting)
        return np.where(is_hidden[cell_of, None], hidden, shown)

    edits = Edits(np.tile(np.array(region, np.int32), (math.prod(shape) + 1, 1)), pixels)
    scored = yield from score_edits(detector, frame, replace(subject, target=target), edits)
    scores, found_when_hidden = scored.scores, bool(scored.outcomes["redetected"][-1] == 1)
    ends = subject.original_score, scores[-1]
    deletion, insertion = (
        np.column_stack([np.full(len(ranks), first), inner, np.full(len(ranks), last)])
        for inner, (first, last) in zip(scores[:-1].reshape(shape), (ends, ends[::-1]), strict=True)
    )
    mode = "fixed_candidate" if target.fixed else "redetect"
    return Curves(counts / len(cells), deletion, insertion, mode, found_when_hidden)


def _cells(region: Rect, size: tuple[int, int]) -> list[Rect]:
    return [
        Rect(x, y, min(x + size[1], region.x1), min(y + size[0], region.y1))
        for y in range(region.y0, region.y1, size[0])
        for x in range(region.x0, region.x1, size[1])
    ]


def _ranks(values: NDArray[Any], cell_of: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Ties fall by chance. A cell without any score comes first: hiding it lost the detection."""
    scored = np.isfinite(values)
    totals = np.bincount(cell_of.ravel(), np.where(scored, values, 0).ravel())
    counts = np.bincount(cell_of.ravel(), scored.ravel())
    means = np.divide(totals, counts, out=np.full(len(totals), np.inf), where=counts > 0)
    return np.argsort(np.lexsort((rng.random(len(means)), -means)))
