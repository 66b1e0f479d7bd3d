"""Explain one detection by the method that the settings name."""

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, cast

from numpy.typing import ArrayLike

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting, explained_errors
from napari_yoru_explain.core.frames import Frame, as_frame
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import (
    AnySettings,
    CheckOptions,
    RegionOptions,
    as_settings,
)
from napari_yoru_explain.core.vocabulary import MethodName
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.gradients import GradientMap, gradient_map
from napari_yoru_explain.methods.occlusion import occlude
from napari_yoru_explain.methods.occlusion_map import OcclusionMap
from napari_yoru_explain.methods.regions import RegionEffect, region_steps
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.validity import MapToCheck, Validity, check_steps

if TYPE_CHECKING:
    from napari_yoru_explain.methods.arena import Arena

Explanation = OcclusionMap | GradientMap
_CHECK, _REGIONS = CheckOptions(), RegionOptions()


def explain_steps(
    detector: Detector,
    frame: Frame,
    detection: Detection | int,
    settings: AnySettings = None,
    arena: "Arena | None" = None,
) -> Generator[Progress, None, Explanation]:
    """Yield progress and return the explanation. Every failure is an `ExplainError`."""
    with explained_errors():
        frame = as_frame(frame)
        subject = Subject.find(detector, frame, detection, as_settings(settings), arena)
        if subject.settings.hides_patches:
            return (yield from occlude(detector, frame, subject))
        return gradient_map(detector, frame, subject)


def occlusion(
    detector: Detector,
    frame: Frame,
    detection: Detection | int,
    settings: AnySettings = None,
    *,
    arena: Frame | None = None,
) -> OcclusionMap:
    """The occlusion map of a detection (or of its number in the detector's order) on a frame.

    `arena` is a B,G,R picture for the baseline of that name, which otherwise inpaints the frame.
    """
    settings, given = as_settings(settings).but(method="occlusion"), None
    if arena is not None:
        from napari_yoru_explain.methods.arena import Arena

        if not settings.needs_arena:
            raise bad_setting('A picture of the arena goes only with baseline="arena".')
        given = Arena("given", as_frame(arena))
    return cast(OcclusionMap, finish(explain_steps(detector, frame, detection, settings, given)))


def gradcam(
    detector: Detector, frame: Frame, detection: Detection | int, settings: AnySettings = None
) -> GradientMap:
    """The Grad-CAM map of a detection."""
    return cast(GradientMap, _explain("gradcam", detector, frame, detection, settings))


def odam(
    detector: Detector, frame: Frame, detection: Detection | int, settings: AnySettings = None
) -> GradientMap:
    """The map of gradient times activation, cell by cell, of a detection."""
    return cast(GradientMap, _explain("odam", detector, frame, detection, settings))


def _explain(
    method: MethodName,
    detector: Detector,
    frame: Frame,
    detection: Detection | int,
    settings: AnySettings,
) -> Explanation:
    settings = as_settings(settings).but(method=method)
    return finish(explain_steps(detector, frame, detection, settings))


def check_map(
    detector: Detector,
    frame: Frame,
    result: Explanation,
    *,
    steps: int = _CHECK.steps,
    orders: int = _CHECK.orders,
) -> Validity:
    """Deletion and insertion curves against random orders, and the agreement of several fills."""
    checked = MapToCheck(result.default_map)
    if isinstance(result, OcclusionMap):
        checked = MapToCheck(
            result.default_map, result.default_patch_delta, result.delta_kind, result.noop_delta
        )
    options = CheckOptions(steps=steps, orders=orders)
    with explained_errors():
        return finish(check_steps(detector, as_frame(frame), result.subject, checked, options))


def region_effects(
    detector: Detector,
    frame: Frame,
    detection: Detection | int,
    masks: Mapping[str, ArrayLike],
    settings: AnySettings = None,
    *,
    places: int = _REGIONS.places,
) -> list[RegionEffect]:
    """The reported Δ of each named mask, and of copies of it at so many random places."""
    frame, options = as_frame(frame), RegionOptions(places=places)
    with explained_errors():
        subject = Subject.find(detector, frame, detection, as_settings(settings))
        return finish(region_steps(detector, frame, subject, masks, options.places))
