"""Signs that a model is wrong on a frame, which need no label to be seen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.same_animal import (
    NEXT_FRAME_IOU,
    distinct_animals,
    on_next_frame,
    same_animal,
)

REACH = 2
"""How many frames before and after a frame are compared with it."""
NEAR_THRESHOLD = 0.2
"""This close to the threshold, a small change in the picture can change the result."""


class Doubt(NamedTuple):
    kind: Literal["two_classes", "dropout", "flicker", "near_threshold", "models_disagree"]
    weight: float
    """From 0 to 1. It orders the doubts, and is no probability."""
    where: Detection
    reason: str


def on_one_frame(
    reported: Sequence[Detection], faint: Sequence[Detection], threshold: float
) -> Iterator[Doubt]:
    """`faint` also holds what lies just below the threshold."""
    animals = distinct_animals(reported)
    for animal in animals:
        others = [one for one in reported if one.class_id != animal.class_id]
        if (twin := same_animal(animal, others)) is not None:
            reason = f"one animal is both {animal.label} and {twin.label}"
            yield Doubt(
                "two_classes", 0.6 + 0.4 * twin.confidence / animal.confidence, animal, reason
            )
    for one in distinct_animals(faint):  # a weak second box on a sure animal is no doubt about it
        if (distance := abs(one.confidence - threshold)) < NEAR_THRESHOLD:
            side = "above" if one.confidence > threshold else "below"
            reason = f"{one.label} is just {side} the threshold of {threshold:g}"
            yield Doubt("near_threshold", 0.7 * (1 - distance / NEAR_THRESHOLD), one, reason)


def along_time(animals: Mapping[int, Sequence[Detection]], index: int) -> Iterator[Doubt]:
    """An animal that is there before and after this frame, but here is gone or has another class.

    `animals` has one box for each animal, on those frames around this one that were searched.
    """
    here, seen = animals[index], list[Detection]()
    for back in range(1, REACH + 1):
        for ahead in range(1, REACH + 1):
            before, after = animals.get(index - back, ()), animals.get(index + ahead, ())
            for animal in before:
                later = on_next_frame(animal, before, after)
                if later is None or any(animal.iou(one) >= NEXT_FRAME_IOU for one in seen):
                    continue
                near = [one for one in here if animal.iou(one) >= NEXT_FRAME_IOU]
                around = f"on frames {index - back} and {index + ahead}"
                if not near:
                    seen.append(animal)
                    reason = f"a {animal.class_name} is detected {around}, but not here"
                    yield Doubt("dropout", 1.0, animal, reason)
                elif later.class_id == animal.class_id and all(
                    one.class_id != animal.class_id for one in near
                ):
                    seen.append(animal)
                    reason = f"{near[0].label} is a {animal.class_name} {around}"
                    yield Doubt("flicker", 1.0, near[0], reason)


def between_models(first: Sequence[Detection], second: Sequence[Detection]) -> Iterator[Doubt]:
    """Each list has one box for each animal. Classes are compared by name."""
    for one in first:
        other = same_animal(one, second)
        if other is None or other.class_name != one.class_name:
            seen = "nothing" if other is None else other.label
            yield Doubt("models_disagree", 0.9, one, f"for {one.label} the second model has {seen}")
    for other in second:
        if same_animal(other, first) is None:
            yield Doubt("models_disagree", 0.9, other, f"only the second model has {other.label}")
