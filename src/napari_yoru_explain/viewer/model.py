"""The model that the user has chosen. Whichever worker needs it first loads it."""

import gc
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.sources.project import model_file

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector


class Model:
    def __init__(self, path: Path, options: DetectorOptions) -> None:
        self.path, self.options = path, options
        self.detector: Detector | None = None
        self.seconds_per_pass = float("inf")
        self.is_fast = False
        """Whether the incremental engine can run it."""
        self._loading = threading.Lock()

    def get(self) -> "Detector":
        with self._loading:
            if self.detector is None:
                first = "torch" not in sys.modules
                from napari_yoru_explain.detectors.loading import load_detector

                self.detector = load_detector(model_file(self.path), self.options)
                if first:  # torch's objects make a long collection due: now, while the user waits
                    gc.collect()
            return self.detector

    def detect(self, frame: Frame) -> list[Detection]:
        detector, start = self.get(), time.perf_counter()
        found = detector.detect(frame)
        self.seconds_per_pass = min(self.seconds_per_pass, time.perf_counter() - start)
        return found

    def warm_up(self, frame: Frame) -> None:
        """Do now what the first map would otherwise wait for."""
        from napari_yoru_explain.engines.evaluate import prepare
        from napari_yoru_explain.runs import figures, header, running  # noqa: F401

        self.is_fast = prepare(self.get(), shape_of(frame))
        if self.seconds_per_pass == float("inf"):  # a first pass is too slow to estimate times from
            self.detect(frame)
        self.detect(frame)
        header.software()
        figures.as_written()
