"""Choose what to explain: frames, detections, and one animal over time."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import box_iou
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.settings import Filter, class_number
from napari_yoru_explain.sources.table import DetectionTable

LINK_IOU = 0.3
_TWIN_IOU = 0.75  # from which two boxes of different classes lie on one animal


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
    mask &= True if class_id is None else rows["class_id"] == class_id
    return np.asarray(mask & (True if wanted.track is None else rows["track_id"] == wanted.track))


def link(
    animal: Detection, before: Sequence[Detection], after: Sequence[Detection]
) -> Detection | None:
    """The same animal on a neighbouring frame; None if it is gone or there is any doubt.

    Without a track id, the two boxes must overlap each other and no rival.
    """
    if animal.track_id is not None and any(one.track_id is not None for one in after):
        return next((one for one in after if one.track_id == animal.track_id), None)
    found = _only_overlapping(animal, after)
    back = found and _only_overlapping(found, before or [animal])
    same = 0.9 if back and back.class_id == animal.class_id else _TWIN_IOU
    return found if back and back.iou(animal) > same else None


def _only_overlapping(animal: Detection, others: Sequence[Detection]) -> Detection | None:
    """One animal often has a box in two classes; then its own class decides."""
    if not others:
        return None
    near: Any = box_iou(animal.box, [one.box for one in others]) >= LINK_IOU
    close = [one for one, is_near in zip(others, near, strict=True) if is_near]
    same = [one for one in close if one.class_id == animal.class_id] or close
    return same[0] if len(same) == 1 else None


def follow_animal(
    on_frame: Callable[[int], Sequence[Detection]], frame: int, animal: Detection, last: int
) -> Iterator[tuple[int, Detection]]:
    """The animal on each frame after `frame` up to `last`, which may lie before it.

    A track may have gaps. A link by overlap ends at the first doubt.
    """
    step, before = 1 if last > frame else -1, on_frame(frame)
    for index in range(frame + step, last + step, step) if last != frame else ():
        after = on_frame(index)
        if animal.track_id is not None:
            yield from ((index, one) for one in after if one.track_id == animal.track_id)
        elif found := link(animal, before, after):
            animal, before = found, after
            yield index, found
        else:
            return
