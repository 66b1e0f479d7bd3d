"""How fast a model runs, for saying how long a job will take."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_yoru_explain.core.frames import Frame, shape_of

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

FAST_SHARE = 0.3
"""What a patch costs in the fast engine, as a share of a plain pass."""


@dataclass(frozen=True)
class Speed:
    seconds_per_pass: float
    has_fast_engine: bool

    @classmethod
    def measured(cls, detector: "Detector", frame: Frame) -> "Speed":
        """This also does what the first map on such a frame would wait for."""
        from napari_yoru_explain.engines.evaluate import prepare

        has_fast_engine, times = prepare(detector, shape_of(frame)), []
        for _ in range(2):  # a first pass is too slow to estimate times from
            start = time.perf_counter()
            detector.detect(frame)
            times.append(time.perf_counter() - start)
        return cls(min(times), has_fast_engine)
