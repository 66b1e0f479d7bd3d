"""How far the occlusion maps of several baselines agree."""

import itertools
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import tolerance_of
from napari_yoru_explain.core.progress import Progress, part_of
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.occlusion import sweep
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling

TOP_SHARE = 0.1
NEGLIGIBLE = 0.01
"""The share of a map's largest Δ below which a pixel has no sign."""


@dataclass(frozen=True, eq=False)
class Consensus:
    baselines: list[str]
    patch_deltas: Floats
    """Baselines × patches; NaN where a patch is not counted."""
    consensus: NDArray[np.float32]
    """1 where Δ is positive under every baseline, −1 where negative, 0 where they differ or it is
    negligible, and NaN where any of them has no score."""
    rounding: float
    """The size below which a Δ may be rounding."""

    def summary(self) -> dict[str, Any]:
        """Each measure is that of the pair that agrees least, over the patches both have scored."""
        pairs = itertools.combinations(self.patch_deltas, 2)
        agreement, overlap = np.min([self._compare(*pair) for pair in pairs], 0).tolist()
        return {
            "baselines": "; ".join(self.baselines),
            "baseline_agreement": agreement,
            "top_overlap": overlap,
        }

    def _compare(self, first: Floats, second: Floats) -> tuple[float, float]:
        """Spearman's correlation, and the share of each one's top tenth that is in the other's."""
        import pandas as pd  # only now, since a plain run does without it

        both = pd.DataFrame({"first": first, "second": second}).dropna()
        if not (both.max() - both.min() > self.rounding).all():
            return math.nan, math.nan
        count = math.ceil(TOP_SHARE * len(both))
        tops = [set(both[name].nlargest(count).index) for name in both]
        return float(both.corr("spearman").to_numpy()[0, 1]), len(tops[0] & tops[1]) / count


def consensus(
    detector: Detector, frame: Frame, subject: Subject, fills: Sequence[Settings], own: Floats
) -> Generator[Progress, None, Consensus]:
    """`own` is the patch Δ under the subject's own baseline, which need not be computed again."""
    deltas = []
    for done, settings in enumerate(fills):
        if settings == subject.settings:
            deltas.append(own)
        else:
            work = sweep(detector, frame, replace(subject, settings=settings))
            result = yield from part_of(work, settings.baseline_text, done, len(fills))
            deltas.append(result.default_patch_delta)
    tiling = Tiling.of(subject.detection, subject.frame_shape, subject.settings)
    maps = np.array([tiling.mean(one) for one in deltas])
    rounding = tolerance_of(subject.settings.score_type)
    least = np.maximum(NEGLIGIBLE * np.nan_to_num(abs(maps)).max((1, 2), keepdims=True), rounding)
    signs = np.sign(maps) * (abs(maps) >= least)
    agreed = tiling.on_frame(np.trunc(signs.sum(0) / len(signs)), np.nan, np.float32)
    return Consensus([one.baseline_text for one in fills], np.array(deltas), agreed, rounding)
