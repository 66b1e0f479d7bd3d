"""Choose what to explain: which frames, and which of their detections."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.settings import Filter, class_number
from napari_yoru_explain.sources.table import DetectionTable


def parse_frames(text: str | None, count: int, every: int = 1) -> list[int]:
    """Frames such as `0,5,10-20`, in the order given, each once. A range includes both ends."""
    chosen: dict[int, None] = {}
    for part in (text or f"0-{count - 1}").split(","):
        found = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:[-–]\s*([0-9]{1,18})\s*)?", part)
        if found is None or int(found[2] or found[1]) < int(found[1]):
            raise bad_setting(f"{part!r} is no frame or rising range of frames: write 0,5,10-20.")
        if (last := int(found[2] or found[1])) >= count:
            raise bad_setting(f"There is no frame {last}: the frames are 0 to {count - 1}.")
        chosen |= dict.fromkeys(range(int(found[1]), last + 1, every))
    return list(chosen)


def passing(
    wanted: Filter, table: DetectionTable, names: Mapping[int, str] | None = None
) -> NDArray[np.bool_]:
    """Which rows the filter lets through. A label has no confidence, and passes any."""
    rows, class_id = table.rows, class_number(wanted.class_name, names or table.class_names)
    confidence = rows["confidence"]
    mask = ~((confidence < wanted.min_confidence) | (confidence > wanted.max_confidence))
    if class_id is not None:
        mask &= rows["class_id"] == class_id
    if wanted.track is not None:
        mask &= rows["track_id"] == wanted.track
    return np.asarray(mask)
