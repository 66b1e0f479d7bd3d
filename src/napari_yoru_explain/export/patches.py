"""One patch of a saved map, as the detector saw it."""

import json
import math
from typing import Any

import numpy as np

from napari_yoru_explain.core.baselines import baseline
from napari_yoru_explain.core.boxes import Box, Rect, RotatedBox
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.outcomes import Outcome, Status
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.export.palette import MOVED, TARGET, rgb_of
from napari_yoru_explain.export.wording import outcome_text
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import RunSource
from napari_yoru_explain.store.perturbations import outcome_in


def patch_at(event: Event, x: float, y: float) -> tuple[int, Rect] | None:
    """Of the patches over a point, the one whose centre is nearest."""
    rects = event.array("patch_xyxy")
    if rects is None:
        return None
    over = np.flatnonzero(((rects[:, :2] <= (x, y)) & (rects[:, 2:] > (x, y))).all(1))
    if not len(over):
        return None
    number = int(over[np.hypot(*((rects[over, :2] + rects[over, 2:]) / 2 - (x, y)).T).argmin()])
    return number, Rect(*rects[number].tolist())


def outcome_of(event: Event, number: int) -> Outcome:
    """A map file of YORU-Explain has only the status and the score."""
    if (table := event.array("perturbations")) is not None:
        return outcome_in(table, number)
    scores, codes = event.array("patch_score"), event.array("patch_status")
    meta = json.loads(str(event.array("meta_json") or "{}"))
    pairs = [(str(a), str(b)) for a, b in dict(meta.get("status_codes") or {}).items()]
    code = "" if codes is None else str(codes[number])
    words = [a if b == code else b for a, b in pairs if code in (a, b)]
    status = next((one for one in Status if one.word in words), Status.ERROR)
    return Outcome(status, math.nan if scores is None else float(scores[number]))


def moved_outline(outcome: Outcome) -> Box | RotatedBox | None:
    numbers = [value for name, value in outcome._asdict().items() if name.startswith("matched_")]
    box, rotated = Box(*numbers[:4]), RotatedBox(*numbers[4:9])
    return next((one for one in (rotated, box) if math.isfinite(sum(one))), None)


def patch_picture(
    event: Event, source: RunSource, settings: Settings, point: tuple[float, float], side: int
) -> tuple[Frame, str] | None:
    """The occluded frame around the animal, with the original and the new box, and a text."""
    if (found := patch_at(event, *point)) is None:
        return None
    (number, rect), frame = found, source.frame_of(event)
    outcome, box = outcome_of(event, number), event.detection.box
    frame[rect.slices] = baseline(frame, settings, event.arena_picture())(rect, number)
    around = Box(*np.fmin(box[:2], rect[:2]), *np.fmax(box[2:], rect[2:]))
    view = around.scaled(1.2).pixels(shape_of(frame))
    gain = side / max(view.shape)
    size = [max(round(gain * one), 1) for one in view.shape[::-1]]
    picture: Any = cv2.resize(frame[view.slices], size, interpolation=cv2.INTER_AREA)
    moved = moved_outline(outcome)
    for outline, colour in ((event.detection.outline, TARGET), (moved, MOVED)):
        if outline is not None:
            corners = np.rint((outline.corners() - view[:2]) * gain).astype(np.int32)
            cv2.polylines(picture, [corners], True, rgb_of(colour)[::-1], 1, cv2.LINE_AA)
    reference, include_ambiguous = event.row.reference_score, settings.include_ambiguous
    lines = [
        f"Patch {number}",
        outcome_text(outcome, reference, include_ambiguous=include_ambiguous),
    ]
    if moved is not None:
        lines.append(
            "Blue: the candidate's box" if outcome.handed_over == 1 else "Blue: the box now"
        )
    return picture, "\n".join(lines)
