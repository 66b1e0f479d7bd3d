"""Can a map be trusted? Its curves, its agreement with other baselines, and a verdict."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import tolerance_of
from napari_yoru_explain.core.progress import Progress, part_of
from napari_yoru_explain.core.settings import CheckOptions, Settings
from napari_yoru_explain.core.vocabulary import DeltaKind
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.consensus import Consensus, consensus
from napari_yoru_explain.methods.controls import hide_box, other_fills
from napari_yoru_explain.methods.curves import Curves, curves
from napari_yoru_explain.methods.subject import Subject

CLEAR_SPREADS = 2
"""By how many standard deviations of the random orders a map must beat their mean."""
CLEAR_ROOM = 0.8
"""Or, since they may spread too widely for that, by what share of the way to an ideal curve."""
CLEAR_SHARE = 0.02
"""And by what share of the range that the curves cover."""
AGREEMENT = 0.5
COMPARED_FILLS = 3


class MapToCheck(NamedTuple):
    """The map that a person sees by default. A gradient map has only its values."""

    values: NDArray[Any]
    patch_delta: NDArray[Any] | None = None
    delta_kind: DeltaKind | None = None
    noop_delta: float = 0.0


@dataclass(frozen=True, eq=False)
class Validity:
    checked: MapToCheck
    settings: Settings
    """Those that the map was made with."""
    removing: list[Settings]
    """The fills that were tried and remove the detection. The curves use the first."""
    left_out: list[Settings]
    """Those that were tried and do not."""
    curves: Curves
    consensus: Consensus | None
    """None for a gradient map, and if fewer than two fills remove the detection."""

    def summary(self) -> dict[str, Any]:
        row: dict[str, Any] = {
            **self.curves.summary(),
            "curve_mode": self.curves.identity_mode,
            "curve_baseline": (self.removing or [self.settings])[0].baseline_text,
            "delta_kind": self.checked.delta_kind,
            "baseline_removes": self.settings in self.removing if self._is_occlusion else None,
            "baselines_left_out": "; ".join(one.baseline_text for one in self.left_out),
            **(self.consensus.summary() if self.consensus else {}),
        }
        void, doubts = self._why_curves_say_nothing(), self._doubts()
        beats = None
        if not void:
            ends = self.curves.deletion[0, [0, -1]].tolist()
            beats = sum(_beats(row, name, *ends) for name in ("deletion", "insertion"))
        sentences = [void] if beats is None else [*doubts, _curve_words(row, beats, bool(doubts))]
        return row | {
            "beats_random": beats,
            "endorsed": beats == 2 and not doubts,
            "verdict": " ".join([*sentences, *self._fill_words(row)]),
        }

    @property
    def _is_occlusion(self) -> bool:
        return self.checked.delta_kind is not None

    def _why_curves_say_nothing(self) -> str:
        if not self.removing:
            return (
                "This map cannot be checked: with its box hidden the detection is still reported, "
                f"under every fill that was tried ({_names(self.left_out)})."
            )
        whole, hidden = self.curves.deletion[0, [0, -1]].tolist()
        fill = self.removing[0].fill_name
        if self.curves.found_when_hidden:
            return (
                f"This map cannot be checked: with the whole region hidden in {fill}, the "
                "detection is still reported."
            )
        if hidden >= whole - tolerance_of(self.settings.score_type):
            return (
                f"This map cannot be checked: hiding the whole region in {fill} does not lower "
                f"the score ({whole:.3g} before, {hidden:.3g} after)."
            )
        return ""

    def _doubts(self) -> list[str]:
        """Reasons not to trust the map, however well it orders the pixels."""
        doubts = []
        if self._is_occlusion and self.removing and self.settings not in self.removing:
            doubts.append(
                f"Do not rely on this map: its fill ({self.settings.fill_name}) does not remove "
                f"the detection. Explain it again with {self.removing[0].fill_name}."
            )
        if self.checked.noop_delta != 0:
            doubts.append("Do not rely on this map: the unchanged frame gave another score.")
        if self.checked.delta_kind == "candidate":
            doubts.append(
                "This map has only the fixed candidate's Δ, so a drop in it may be a hand-over: "
                "explain it again with the reported Δ before you rely on it."
            )
        return doubts

    def _fill_words(self, row: Mapping[str, Any]) -> list[str]:
        if not self.removing:
            return []
        words = []
        if self.consensus is not None:
            fills = f"The fills {_names(self.removing)}"
            if math.isnan(row["baseline_agreement"]):
                words.append(f"{fills} cannot be compared: one of them gives no ranking.")
            elif row["baseline_agreement"] >= AGREEMENT:
                words.append(f"{fills} rank the patches alike.")
            else:
                words.append(f"{fills} rank the patches differently: show more than one.")
        elif self._is_occlusion:
            words.append(f"Only {_names(self.removing)} removes it, so no fills were compared.")
        if self.left_out:
            words.append(f"Left out for not removing the detection: {_names(self.left_out)}.")
        return words


def _names(fills: list[Settings]) -> str:
    *others, last = (one.fill_name for one in fills)
    return f"{', '.join(others)} and {last}" if others else last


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


def _curve_words(row: Mapping[str, Any], beats: int, is_doubted: bool) -> str:
    if is_doubted:
        curves = ("neither curve", "one curve", "both curves")[beats]
        text = f"Its order of pixels does better than chance on {curves}."
    else:
        text = (
            "The map does no better than random order at finding what the score depends on.",
            "The map beats random order on only one of the two curves: it is weak evidence of "
            "what the score depends on.",
            "The map finds what the score depends on: it beats random order on both curves.",
        )[beats]
    if min(value for name, value in row.items() if name.endswith("_found")) < 1:
        text += " Curves with lost steps were compared by how long the detection was found."
    return text


def check_steps(
    detector: Detector, frame: Frame, subject: Subject, checked: MapToCheck, options: CheckOptions
) -> Generator[Progress, None, Validity]:
    """Choose fills that remove the detection, draw the curves with one, and compare them all."""
    if checked.delta_kind == "candidate":  # the other fills' maps must be of the same kind
        subject = replace(subject, settings=subject.settings.but(skip_nms=True))
    own, wanted = subject.settings, 1 if checked.patch_delta is None else COMPARED_FILLS
    removing: list[Settings] = []
    left_out: list[Settings] = []
    for settings in (own, *other_fills(own)):
        yield Progress("trying fills", 0)
        removes = hide_box(detector, frame, subject, settings).removes
        (removing if removes else left_out).append(settings)
        if len(removing) == wanted:
            break

    parts = 2 if len(removing) > 1 else 1
    with_fill = replace(subject, settings=(removing or [own])[0])
    work = curves(detector, frame, with_fill, checked.values, options.steps, options.orders)
    drawn, agreed = (yield from part_of(work, "curves", 0, parts)), None
    if checked.patch_delta is not None and len(removing) > 1:
        compared = consensus(detector, frame, subject, removing, checked.patch_delta)
        agreed = yield from part_of(compared, "baselines", 1, parts)
    return Validity(checked, own, removing, left_out, drawn, agreed)
