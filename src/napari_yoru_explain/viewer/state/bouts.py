"""Bouts: unbroken stretches of frames on which a class is detected."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BOUT = np.dtype(
    [("start", "i8"), ("class_id", "i8"), ("length", "i8"), ("lowest", "f8"), ("track_id", "i8")]
)


def bouts(detections: NDArray[Any]) -> NDArray[Any]:
    """For each class and track of a table's rows, in the order of their first frames.

    Without tracks, any detection of the class continues its bout, and a frame counts with its best
    confidence. A frame that was not looked at ends a bout.
    """
    keys = [detections[name] for name in ("frame", "track_id", "class_id")]
    rows = detections[np.lexsort([-detections["confidence"], *keys])]
    is_same = (np.diff(rows["class_id"]) == 0) & (np.diff(rows["track_id"]) == 0)
    step = np.full(len(rows), -1)
    step[1:] = np.where(is_same, np.diff(rows["frame"]), -1)
    rows, step = rows[step != 0], step[step != 0]
    starts = np.flatnonzero(step != 1)
    found = np.zeros(len(starts), BOUT)
    found["start"], found["length"] = rows["frame"][starts], np.diff(starts, append=len(rows))
    found["class_id"], found["track_id"] = rows["class_id"][starts], rows["track_id"][starts]
    found["lowest"] = np.minimum.reduceat(rows["confidence"], starts)
    return found[np.argsort(found["start"], kind="stable")]
