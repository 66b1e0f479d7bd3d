"""See which pixels a YORU behaviour detection depends on.

Names are imported on first use, so that napari's start does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_yoru_explain.core.detections import Detection as Detection
    from napari_yoru_explain.core.errors import ExplainError as ExplainError
    from napari_yoru_explain.core.outcomes import Status as Status
    from napari_yoru_explain.core.settings import DetectorOptions as DetectorOptions
    from napari_yoru_explain.core.settings import Settings as Settings
    from napari_yoru_explain.detectors.loading import load_detector as load_detector
    from napari_yoru_explain.methods.explain import check_map as check_map
    from napari_yoru_explain.methods.explain import gradcam as gradcam
    from napari_yoru_explain.methods.explain import occlusion as occlusion
    from napari_yoru_explain.methods.explain import odam as odam
    from napari_yoru_explain.methods.explain import region_effects as region_effects
    from napari_yoru_explain.runs.running import Run as Run
    from napari_yoru_explain.sources.opening import open_frames as open_frames
    from napari_yoru_explain.sources.yoru_csv import read_detections as read_detections
    from napari_yoru_explain.store.reading import load_settings as load_settings
    from napari_yoru_explain.store.reading import open_run as open_run
    from napari_yoru_explain.store.stacks import open_stack as open_stack
    from napari_yoru_explain.studies.across import average_maps as average_maps
    from napari_yoru_explain.studies.checking import check_run as check_run
    from napari_yoru_explain.studies.improving.counter_examples import (
        counter_examples as counter_examples,
    )
    from napari_yoru_explain.studies.improving.label_next import label_next as label_next
    from napari_yoru_explain.studies.improving.reviewing import assess_models as assess_models
    from napari_yoru_explain.studies.improving.reviewing import find_mistakes as find_mistakes
    from napari_yoru_explain.studies.regions import measure_regions as measure_regions
    from napari_yoru_explain.studies.report.making import report as report
    from napari_yoru_explain.studies.scene.steps import scene_test as scene_test

_HOMES = {
    "Detection": "core.detections",
    "DetectorOptions": "core.settings",
    "ExplainError": "core.errors",
    "Run": "runs.running",
    "Settings": "core.settings",
    "Status": "core.outcomes",
    "average_maps": "studies.across",
    "check_map": "methods.explain",
    "check_run": "studies.checking",
    "assess_models": "studies.improving.reviewing",
    "counter_examples": "studies.improving.counter_examples",
    "find_mistakes": "studies.improving.reviewing",
    "label_next": "studies.improving.label_next",
    "measure_regions": "studies.regions",
    "region_effects": "methods.explain",
    "report": "studies.report.making",
    "gradcam": "methods.explain",
    "load_detector": "detectors.loading",
    "load_settings": "store.reading",
    "occlusion": "methods.explain",
    "odam": "methods.explain",
    "open_frames": "sources.opening",
    "open_run": "store.reading",
    "open_stack": "store.stacks",
    "read_detections": "sources.yoru_csv",
    "scene_test": "studies.scene.steps",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
