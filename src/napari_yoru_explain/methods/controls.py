"""Does a fill remove the detection at all? To some models a pink box is a pair of flies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.core.baselines import FILLS
from napari_yoru_explain.core.boxes import inside_mask
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Status, is_counted
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.evaluate import evaluate
from napari_yoru_explain.methods.subject import Subject


class BoxHidden(NamedTuple):
    """What the detector makes of the frame when the target's box is hidden whole."""

    score: float | None
    """The reported score. None if re-detection lost the target and no candidate is followed."""
    removes: bool | None
    """Whether re-detection no longer finds the target. None if the control could not be run."""


def hide_box(detector: Detector, frame: Frame, subject: Subject, settings: Settings) -> BoxHidden:
    """The control for the baseline of `settings`. A rotated box is hidden to its own outline."""
    detection, target = subject.detection, subject.target
    rect = detection.box.pixels(subject.frame_shape)
    if min(rect.shape) <= 0:
        return BoxHidden(None, None)
    mask = np.ones(rect.shape, bool)
    if detection.obb is not None and (rotated := inside_mask(detection.obb, rect)).any():
        mask = rotated
    filled = subject.fill(frame, settings)(rect, 0, mask)
    edits = Edits.single(rect, np.where(mask[..., None], filled, frame[rect.slices]))
    # Re-detection is asked about a miss too, since a fill can make the class appear.
    work = evaluate(detector, frame, replace(target, is_reported=True), edits, settings)
    outcome = finish(work).outcome(0)
    if outcome.status in (Status.NON_FINITE, Status.ERROR):
        return BoxHidden(None, None)
    score = outcome.reported_score if target.fixed and target.is_reported else None
    if score is None and is_counted(outcome.status, include_ambiguous=True):
        score = outcome.perturbed_score
    return BoxHidden(score, not outcome.redetected)


def fill_warning(
    settings: Settings, control: BoxHidden, other: str | None, *, is_miss: bool
) -> str:
    """What to tell the user about a fill that does not remove the detection."""
    score = "" if control.score is None or is_miss else f" at {control.score:.2g}"
    finding = "makes the model report it" if is_miss else f"the model still reports it{score}"
    remedy = f"Use {other}, which does." if other else "No other fill that was tried removes it."
    return (
        f"The fill ({settings.fill_name}) does not remove this detection: "
        f"{'hiding its whole box' if is_miss else 'with its whole box hidden,'} {finding}. "
        f"So this map may miss what the score depends on. {remedy}"
    )


def other_fills(settings: Settings) -> Iterator[Settings]:
    """These settings with each of the named fills but their own."""
    for name in FILLS:
        other = settings.with_fill(name)
        if other.baseline_text != settings.baseline_text:
            yield other


def removing_fill(detector: Detector, frame: Frame, subject: Subject) -> str | None:
    """The name of the first other fill that removes the detection, if there is one."""
    for settings in other_fills(subject.settings):
        if hide_box(detector, frame, subject, settings).removes:
            return settings.fill_name
    return None
