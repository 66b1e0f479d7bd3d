"""How well a file's detections agree with the loaded model's. It never stops a run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.same_animal import same_detection
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable

_FLIP_WORDS = {
    Flip(False, False): "no flip",
    Flip(True, False): "v_flip (vertical) alone",
    Flip(False, True): "h_flip (horizontal) alone",
    Flip(True, True): "both v_flip and h_flip",
}
_SAMPLED_FRAMES = 3


class Agreement(NamedTuple):
    file: str
    frames: list[int]
    n_rows: int
    n_reproduced: int
    max_score_diff: float | None
    better_flip: str | None
    message: str

    @property
    def is_usable(self) -> bool:
        """Whether the model finds all the sampled boxes again, or would under another flip."""
        return self.n_reproduced == self.n_rows or self.better_flip is not None


def agreement(detector: Detector, frames: Frames, table: DetectionTable) -> Agreement | None:
    """Compare on a few frames spread over the table. If they disagree, try the other flips."""
    listed = np.unique(table.frames[table.frames < len(frames)])
    if not len(listed):
        return None
    sampled = np.unique(
        listed[np.linspace(0, len(listed) - 1, _SAMPLED_FRAMES).astype(int)]
    ).tolist()
    pictures = {index: frames.read(index) for index in sampled}

    def differences(flip: Flip) -> list[float]:
        found = {index: detector.detect(flip.picture(frame)) for index, frame in pictures.items()}
        return [gap for index in sampled for gap in _gaps(table.on_frame(index), found[index])]

    total, gaps = sum(len(table.span(index)) for index in sampled), differences(frames.flip)
    message = f"The model finds {len(gaps)} of {total} sampled boxes of {table.name} again"
    message += f", with confidences within {max(gaps):.2g}." if gaps else "."
    better = None
    if len(gaps) < total:
        others = {flip: len(differences(flip)) for flip in _FLIP_WORDS if flip != frames.flip}
        best = max(others, key=others.__getitem__)
        if others[best] > max(len(gaps), total / 2):
            better = _FLIP_WORDS[best]
            message += f" With {better} it finds {others[best]}: set the flips that way."
    return Agreement(
        table.name, sampled, total, len(gaps), max(gaps, default=None), better, message
    )


def _gaps(stored: Sequence[Detection], detections: Sequence[Detection]) -> list[float]:
    pairs = ((one, same_detection(one, detections)) for one in stored)
    return [abs(one.confidence - found.confidence) for one, found in pairs if found]
