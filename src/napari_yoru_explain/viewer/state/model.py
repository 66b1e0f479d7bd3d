"""The model that the user has chosen, and what is known of it once it is loaded."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.sources.project import model_file
from napari_yoru_explain.viewer.workarounds import collecting_after_torch_loads

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector


class Model:
    """A file with its options. Only workers call `load`, and the first of them does the work."""

    def __init__(self, path: Path, options: DetectorOptions, encoding: str = "utf-8") -> None:
        self.path, self.options, self.encoding = path, options, encoding
        self._detector: Detector | None = None
        self._loading = threading.Lock()

    def load(self) -> "Detector":
        with self._loading:
            if self._detector is None:
                with collecting_after_torch_loads():
                    from napari_yoru_explain.detectors.loading import load_detector

                    file = model_file(self.path, self.encoding)
                    self._detector = load_detector(file, self.options)
            return self._detector
