"""A model with a lower threshold, to see what it nearly reports."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector


def with_threshold(detector: "Detector", conf: float) -> "Detector":
    """The same model, reporting from this confidence. A function or a black box stays as it is."""
    from napari_yoru_explain.detectors.loading import load_detector

    info = detector.info
    if info.path is None or info.backend == "black_box" or info.options.conf <= conf:
        return detector
    return load_detector(info.path, info.options.but(conf=conf))
