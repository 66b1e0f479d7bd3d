"""The identity check: are our detections those of YORU, or of the family's own predictor?"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, as_frame
from napari_yoru_explain.detectors import black_box
from napari_yoru_explain.detectors.base import Detector, Prediction
from napari_yoru_explain.detectors.bridge import Yoru, YoruCannotLoad

# Between library versions or devices. fp16 on CUDA moves a score by up to 3e-3, and ultralytics
# versions scale boxes back in ways that differ by up to a pixel of the network's input.
SCORE_TOLERANCE = 5e-3
BOX_TOLERANCE = 1.6  # pixels of the network's input


@dataclass(frozen=True)
class IdentityCheck:
    status: Literal["passed", "failed", "skipped", "not_applicable"]
    message: str
    against: str | None = None
    exact: bool | None = None
    max_abs_diff: float | None = None
    """Over confidences and box corners."""
    max_score_diff: float | None = None
    score_tolerance: float | None = None
    box_tolerance: float | None = None
    n_detections: int | None = None
    device: str | None = None
    """Where YORU ran the model."""


def check_identity(detector: Detector, frame: Frame) -> IdentityCheck:
    info = detector.info
    if info.backend == black_box.BACKEND:
        return IdentityCheck("not_applicable", "A black box is the detector itself.")
    prediction = detector.predict([as_frame(frame)])[0]
    if info.options.yoru_python is not None:
        return _against_yoru(prediction, frame)
    if (library := detector.library_detections(frame)) is not None:
        return _compare(prediction.detections, *library, info.options.conf, (0.0, 0.0))
    return IdentityCheck(
        "skipped",
        f"{info.family} has no predictor to compare with but YORU's, and none is named.",
    )


def _against_yoru(prediction: Prediction, frame: Frame) -> IdentityCheck:
    info, tolerances = prediction.info, (0.0, 0.0)
    try:
        with closing(Yoru(info)) as yoru:
            theirs = black_box.as_detections(yoru(frame), info)
    except YoruCannotLoad as error:
        return IdentityCheck("skipped", str(error))
    if not yoru.same_software:
        tolerances = SCORE_TOLERANCE, BOX_TOLERANCE / min(prediction.letterbox.gain)
    used = yoru.options
    check = _compare(prediction.detections, yoru.name, theirs, used.conf, tolerances)
    sentences = [check.message]
    if used.conf > info.options.conf:
        sentences.append(f"That version reports only confidences above {used.conf:g}.")
    if used.nms_iou != info.options.nms_iou and check.status == "failed":
        sentences.append(f"That version runs this model with an NMS IoU of {used.nms_iou:g}.")
    return replace(check, message=" ".join(sentences), device=yoru.device)


def _compare(
    ours: Sequence[Detection],
    against: str,
    theirs: Sequence[Detection],
    floor: float,
    tolerances: tuple[float, float],
) -> IdentityCheck:
    """Compare the detections from the confidence `floor` up, with tolerances for score and box."""
    ours = [one for one in ours if one.confidence >= floor]
    gaps, unpaired = _pair(ours, theirs)
    # With a tolerance, a detection at the threshold may be on one side only.
    unpaired = [
        one for one in unpaired if not tolerances[0] or one.confidence > floor + tolerances[0]
    ]
    if not gaps and not unpaired:
        return IdentityCheck(
            "skipped", "Neither side detects anything to compare on the first frame.", against
        )
    score_gap, box_gap = np.max([*gaps, (0, 0)], 0).tolist()
    passed = not unpaired and score_gap <= tolerances[0] and box_gap <= tolerances[1]
    exact = len(ours) == len(theirs) == len(gaps) and score_gap == box_gap == 0
    message = f"The detections equal those of {against} bit for bit."
    if not exact:
        detail = f"confidences by up to {score_gap:.2g} and boxes by up to {box_gap:.2g} px"
        if unpaired:
            detail = (
                f"{len(ours)} against {len(theirs)}, and {unpaired[0].label} is on one side only"
            )
        verdict = "agree, within the tolerance, with" if passed else "differ from"
        message = f"The detections {verdict} those of {against}: {detail}."
    status: Literal["passed", "failed"] = "passed" if passed else "failed"
    gap = max(score_gap, box_gap) if gaps else None
    return IdentityCheck(
        status, message, against, exact, gap, score_gap if gaps else None, *tolerances, len(ours)
    )


def _pair(
    ours: Sequence[Detection], theirs: Sequence[Detection]
) -> tuple[list[tuple[float, float]], list[Detection]]:
    """Each pair's difference in confidence and in corners, and the detections without a partner."""
    left, gaps, unpaired = list(theirs), [], []
    for one in ours:
        same = [other for other in left if other.class_id == one.class_id]
        gap, partner = min(
            ((_gap(one, o), o) for o in same), key=lambda p: sum(p[0]), default=(None, None)
        )
        if gap is None or partner is None or (gap[1] > 1 and one.iou(partner) < 0.5):
            unpaired.append(one)
        else:
            left.remove(partner)
            gaps.append(gap)
    return gaps, unpaired + left


def _gap(first: Detection, second: Detection) -> tuple[float, float]:
    """Corners are compared, since two sets of numbers can describe one rotated box."""
    apart = np.abs(first.outline.corners()[:, None] - second.outline.corners()).max(2)
    return abs(first.confidence - second.confidence), float(
        max(apart.min(0).max(), apart.min(1).max())
    )
