"""Can a map be trusted? Its curves, its agreement with other baselines, and a verdict."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.consensus import Consensus, consensus
from napari_yoru_explain.methods.curves import Curves, curves
from napari_yoru_explain.methods.progress import Progress, part_of
from napari_yoru_explain.methods.subject import Subject

CLEAR_SPREADS = 2
"""By how many standard deviations of the random orders a map must beat their mean."""
CLEAR_ROOM = 0.8
"""Or, since they may spread too widely for that, by what share of the way to an ideal curve."""
CLEAR_SHARE = 0.02
"""And by what share of the range that the curves cover."""
AGREEMENT = 0.5


@dataclass(frozen=True, eq=False)
class Validity:
    curves: Curves
    consensus: Consensus | None
    """None for a gradient map, which has no baseline."""

    def summary(self) -> dict[str, Any]:
        row: dict[str, Any] = {**self.curves.summary(), "curve_mode": self.curves.identity_mode}
        row |= self.consensus.summary() if self.consensus else {}
        ends = self.curves.deletion[0, [0, -1]].tolist()
        row["beats_random"] = sum(_beats(row, name, *ends) for name in ("deletion", "insertion"))
        return row | {"verdict": _verdict(row)}


def _beats(row: Mapping[str, Any], name: str, whole: float, hidden: float) -> bool:
    """By area; if a step was lost, by the share of steps on which the detection was found."""
    measure = "auc"
    if row[f"{name}_found"] < 1 or row[f"random_{name}_found"] < 1:
        measure, whole, hidden = "found", 1, 0
    sign, ideal = (1, whole) if name == "insertion" else (-1, hidden)
    chance, spread = (row[f"random_{name}_{measure}{end}"] for end in ("", "_sd"))
    gain, room = sign * (row[f"{name}_{measure}"] - chance), sign * (ideal - chance)
    clear = min(CLEAR_SPREADS * spread, CLEAR_ROOM * room if room > spread else math.inf)
    return bool(gain > max(clear, CLEAR_SHARE * abs(whole - hidden)))


def _verdict(row: Mapping[str, Any]) -> str:
    text = (
        "The map does no better than random order at finding what the score depends on.",
        "The map beats random order on only one of the two curves: it is weak evidence of what "
        "the score depends on.",
        "The map finds what the score depends on: it beats random order on both curves.",
    )[row["beats_random"]]
    if min(value for name, value in row.items() if name.endswith("_found")) < 1:
        text += " Curves with lost steps were compared by how long the detection was found."
    agreement = row.get("baseline_agreement")
    if agreement is None:
        return text
    if agreement != agreement:
        return f"{text} The baselines cannot be compared: one of them gives no ranking."
    if agreement >= AGREEMENT:
        return f"{text} The baselines rank the patches alike."
    return f"{text} The baselines rank the patches differently: show more than one."


def check_steps(
    detector: Detector,
    frame: Frame,
    subject: Subject,
    values: NDArray[Any],
    patch_delta: NDArray[Any] | None,
    options: CheckOptions,
) -> Generator[Progress, None, Validity]:
    """`values` is the map, and `patch_delta` its patches if it comes from occlusion."""
    parts = 1 if patch_delta is None else 2
    work = curves(detector, frame, subject, values, options.steps, options.orders)
    drawn = yield from part_of(work, "curves", 0, parts)
    if patch_delta is None:
        return Validity(drawn, None)
    compared = consensus(detector, frame, subject, patch_delta)
    return Validity(drawn, (yield from part_of(compared, "baselines", 1, parts)))
