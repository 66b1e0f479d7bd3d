"""Why was it missed? The best candidate for a box that a person drew or labelled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from napari_yoru_explain.core.boxes import box_iou
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.detectors.base import Prediction

Fate = Literal["reported", "below_threshold", "other_class", "suppressed"]
_NEARLY = 0.8  # of the best overlap that any candidate has, if none reaches the threshold


class Candidate(NamedTuple):
    detection: Detection
    """As a detection of the wanted class, whether it is reported or not."""
    fate: Fate
    reason: str


def in_classes_of(sought: Detection, names: Mapping[int, str]) -> Detection:
    """The label with the number that the model has for its class, since the two may differ.

    Numbers are trusted only where one of the two sides has no names.
    """
    is_named = sought.class_name not in ("", str(sought.class_id))
    if not is_named or all(name == str(number) for number, name in names.items()):
        return sought
    for same in (str, str.casefold):
        for number, name in names.items():
            if same(name.strip()) == same(sought.class_name.strip()):
                return replace(sought, class_id=number, class_name=name)
    raise bad_setting(
        f"The model has no class {sought.class_name}: its classes are {', '.join(names.values())}."
    )


def best_candidate(prediction: Prediction, sought: Detection, iou: float) -> Candidate:
    """The best-scoring candidate of the class among those that overlap the box by `iou`."""
    row = sought.candidate
    if sought.class_id >= prediction.scores(prediction.index(0), "confidence").shape[1]:
        raise bad_setting(f"The model has no class {sought.class_id}.")
    if row is None:
        row = _best_row(prediction, sought, iou)
    (found,) = prediction.candidates(prediction.index(row), prediction.index(sought.class_id))
    return Candidate(found, *_fate(prediction, found))


def _best_row(prediction: Prediction, sought: Detection, iou: float) -> int:
    rows = torch.arange(len(prediction.raw), device=prediction.raw.device)
    classes = torch.full_like(rows, sought.class_id)
    outlines = prediction.outlines(rows, classes).cpu().double().numpy()
    if outlines.shape[1] == 4 and sought.obb is None:
        overlaps = box_iou(sought.box, outlines)
    else:  # exact polygons are slow, so only where a centre lies near
        centres = outlines[:, :2] if outlines.shape[1] == 5 else _centres(outlines)
        x1, y1, x2, y2 = sought.box
        near = np.flatnonzero(((centres >= (x1, y1)) & (centres <= (x2, y2))).all(1))
        overlaps = np.zeros(len(rows))
        overlaps[near] = [
            sought.iou(one) for one in prediction.candidates(rows[near], classes[near])
        ]
    overlaps = np.nan_to_num(overlaps)
    if not overlaps.any():
        raise ExplainError(
            ErrorCode.TARGET_NOT_REPRODUCED, "None of the model's candidates overlaps that box."
        )
    close = overlaps >= (iou if overlaps.max() >= iou else _NEARLY * overlaps.max())
    scores = prediction.scores(rows, "confidence")[:, sought.class_id].cpu().numpy()
    return int(np.where(close, scores, -np.inf).argmax())


def _centres(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[:, :2] + boxes[:, 2:]) / 2)


def _fate(prediction: Prediction, found: Detection) -> tuple[Fate, str]:
    assert found.candidate is not None
    options, reported = prediction.info.options, prediction.detections
    if found in reported:
        return "reported", f"The model reports {found.label} there."
    start = f"The best {found.class_name} candidate there scores {found.confidence:.3g}"
    if found.confidence <= options.conf:
        return "below_threshold", f"{start}, below the threshold of {options.conf:g}."
    scores = prediction.scores(prediction.index(found.candidate), "confidence")[0]
    stronger = [
        one
        for one in reported
        if one.class_id == found.class_id and one.confidence >= found.confidence and found.iou(one)
    ]
    rival = max(stronger, key=found.iou, default=None)
    best = int(scores.argmax())
    if best != found.class_id and (rival is None or found.iou(rival) <= options.nms_iou):
        name = prediction.info.class_name(best)
        return "other_class", f"{start}, but its class {name} scores {float(scores[best]):.3g}."
    by = f" under {rival.label} at {rival.box.text}" if rival else ""
    return "suppressed", f"{start}, above the threshold, but is suppressed{by}."
