"""When two boxes are the same detection, or lie on the same animal. Every such rule is here."""

from collections.abc import Callable, Iterator, Sequence

from napari_yoru_explain.core.detections import Detection

SAME_DETECTION_IOU = 0.9
"""One detection that was made twice on one frame, as by YORU and then by the loaded model."""
SAME_ANIMAL_IOU = 0.5
"""Two boxes on one frame that lie on one animal: two classes, two models, or a label."""
NEXT_FRAME_IOU = 0.3
"""One animal on two neighbouring frames."""
PART_OF_ANIMAL = 0.9
"""The share of a box that lies in a box of another class, if it marks a part of that animal."""


def same_detection(wanted: Detection, detections: Sequence[Detection]) -> Detection | None:
    """The one of `detections` that is `wanted`: of its class, and in almost the same place."""
    if wanted in detections:
        return detections[detections.index(wanted)]
    of_its_class = [one for one in detections if one.class_id == wanted.class_id]
    return _best_overlap(wanted, of_its_class, SAME_DETECTION_IOU)


def same_animal(wanted: Detection, detections: Sequence[Detection]) -> Detection | None:
    """The box of the same frame that lies on this animal. One of the same class is preferred.

    Classes are compared by name, since two models may number them differently.
    """
    of_its_class = [one for one in detections if one.class_name == wanted.class_name]
    return _best_overlap(wanted, of_its_class, SAME_ANIMAL_IOU) or _best_overlap(
        wanted, detections, SAME_ANIMAL_IOU
    )


def strongest_on(
    animal: Detection, detections: Sequence[Detection], neighbours: Sequence[Detection] = ()
) -> Detection | None:
    """The most confident of the boxes that lie on this animal, and not rather on a neighbour."""
    on_it = [
        one
        for one in detections
        if (overlap := animal.iou(one)) >= SAME_ANIMAL_IOU
        and all(overlap >= other.iou(one) for other in neighbours)
    ]
    return max(on_it, key=lambda one: one.confidence, default=None)


def distinct_animals(detections: Sequence[Detection]) -> list[Detection]:
    """One box for each animal: its strongest, and not one that marks a part of a pair."""
    kept: list[Detection] = []
    for one in sorted(detections, key=lambda one: 0 if one.is_sought else -one.confidence):
        if one.size > 0 and _best_overlap(one, kept, SAME_ANIMAL_IOU) is None:
            kept.append(one)
    return [one for one in kept if not any(_is_part(one, other) for other in kept)]


def _is_part(part: Detection, whole: Detection) -> bool:
    if part.class_id == whole.class_id or part.size >= whole.size:
        return False
    overlap = part.iou(whole)
    shared = overlap * (part.size**2 + whole.size**2) / (1 + overlap)
    return shared >= PART_OF_ANIMAL * part.size**2


def _best_overlap(wanted: Detection, others: Sequence[Detection], least: float) -> Detection | None:
    best = max(others, key=wanted.iou, default=None)
    return best if best is not None and wanted.iou(best) >= least else None


def on_next_frame(
    animal: Detection, before: Sequence[Detection], after: Sequence[Detection]
) -> Detection | None:
    """The same animal on a neighbouring frame, or None if it is gone or there is any doubt.

    `before` holds the boxes of the animal's own frame. Without a track id, the two boxes must
    overlap each other and no rival.
    """
    if animal.track_id is not None and any(one.track_id is not None for one in after):
        return next((one for one in after if one.track_id == animal.track_id), None)
    found = _only_overlapping(animal, after)
    if found is None:
        return None
    back = _only_overlapping(found, before or [animal])
    if back is None:
        return None
    # Two boxes of one class on one frame are two animals, however much they overlap.
    least = SAME_DETECTION_IOU if back.class_id == animal.class_id else SAME_ANIMAL_IOU
    return found if back.iou(animal) >= least else None


def _only_overlapping(animal: Detection, others: Sequence[Detection]) -> Detection | None:
    """One animal often has a box in two classes, and then its own class decides."""
    close = [one for one in others if animal.iou(one) >= NEXT_FRAME_IOU]
    preferred = [one for one in close if one.class_id == animal.class_id] or close
    return preferred[0] if len(preferred) == 1 else None


def follow_animal(
    on_frame: Callable[[int], Sequence[Detection]], frame: int, animal: Detection, last: int
) -> Iterator[tuple[int, Detection]]:
    """The animal on each frame after `frame` up to `last`, which may lie before it.

    A track may have gaps. A link by overlap ends at the first doubt.
    """
    if last == frame:
        return
    step, before = 1 if last > frame else -1, on_frame(frame)
    for index in range(frame + step, last + step, step):
        after = on_frame(index)
        if animal.track_id is not None:
            yield from ((index, one) for one in after if one.track_id == animal.track_id)
        elif found := on_next_frame(animal, before, after):
            animal, before = found, after
            yield index, found
        else:
            return
