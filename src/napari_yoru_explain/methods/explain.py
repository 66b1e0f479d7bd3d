"""Explain one detection by the method that the settings name."""

from collections.abc import Generator, Mapping
from typing import Any, cast

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, as_explain_error
from napari_yoru_explain.core.frames import Frame, as_frame
from napari_yoru_explain.core.settings import CheckOptions, RegionOptions, Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.gradients import GradientMap, gradient_map
from napari_yoru_explain.methods.occlusion import occlude
from napari_yoru_explain.methods.occlusion_map import OcclusionMap
from napari_yoru_explain.methods.progress import Progress, finish
from napari_yoru_explain.methods.regions import RegionEffect, region_steps
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.validity import Validity, check_steps

Explanation = OcclusionMap | GradientMap
AnySettings = Settings | Mapping[str, Any] | None


def as_settings(settings: AnySettings) -> Settings:
    return settings if isinstance(settings, Settings) else Settings(**settings or {})


def explain_steps(
    detector: Detector,
    frame: Frame,
    detection: Detection | int,
    settings: AnySettings = None,
    *,
    map_first: bool = False,
) -> Generator[Progress, None, Explanation]:
    """Yield progress and return the explanation. Every failure is an `ExplainError`."""
    try:
        frame = as_frame(frame)
        subject = Subject.find(detector, frame, detection, as_settings(settings))
        if subject.settings.method != "occlusion":
            return gradient_map(detector, frame, subject)
        return (yield from occlude(detector, frame, subject, map_first=map_first))
    except ExplainError:
        raise
    except Exception as error:
        raise as_explain_error(error) from error


def occlusion(
    detector: Detector, frame: Frame, detection: Detection | int, settings: AnySettings = None
) -> OcclusionMap:
    """The occlusion map of a detection (or of its number in the detector's order) on a frame."""
    return cast(OcclusionMap, _by("occlusion", detector, frame, detection, settings))


def gradcam(
    detector: Detector, frame: Frame, detection: Detection | int, settings: AnySettings = None
) -> GradientMap:
    """The Grad-CAM map of a detection."""
    return cast(GradientMap, _by("gradcam", detector, frame, detection, settings))


def odam(
    detector: Detector, frame: Frame, detection: Detection | int, settings: AnySettings = None
) -> GradientMap:
    """The map of gradient times activation, cell by cell, of a detection."""
    return cast(GradientMap, _by("odam", detector, frame, detection, settings))


def _by(
    method: str, detector: Detector, frame: Frame, detection: Detection | int, settings: AnySettings
) -> Explanation:
    return finish(
        explain_steps(detector, frame, detection, as_settings(settings).but(method=method))
    )


def check_map(detector: Detector, frame: Frame, result: Explanation, **options: Any) -> Validity:
    """Deletion and insertion curves, and the baselines' agreement. Keywords are `CheckOptions`."""
    values = next(iter(result.maps().values()))
    patches = result.patch_delta if isinstance(result, OcclusionMap) else None
    checked = CheckOptions(**options)
    return finish(check_steps(detector, as_frame(frame), result.subject, values, patches, checked))


def region_effects(
    detector: Detector,
    frame: Frame,
    detection: Detection | int,
    masks: Mapping[str, Any],
    settings: AnySettings = None,
    **options: Any,
) -> list[RegionEffect]:
    """Δ of each named mask, and of shifted copies of it. Keywords are `RegionOptions`."""
    frame, places = as_frame(frame), RegionOptions(**options).places
    subject = Subject.find(detector, frame, detection, as_settings(settings))
    return finish(region_steps(detector, frame, subject, masks, places))
