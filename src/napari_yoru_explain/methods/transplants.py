"""Put animals on a floor, never onto each other or out of the frame, and read the detector."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box, Floats, Rect
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.outcomes import Status
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.same_animal import SAME_ANIMAL_IOU, strongest_on
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector, Prediction
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.evaluate import evaluate
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.methods.cutouts import CutFrame, Cutout
from napari_yoru_explain.methods.inpainting import as_pixels
from napari_yoru_explain.methods.silhouettes import strength_of

_CLOSE = 1.5  # animal sizes between two centres
_TURNS = np.radians(sorted(range(-165, 181, 15), key=abs))
_STRETCHES = (1, 1.15, 0.85, 1.35, 0.7, 1.6, 0.5)
_MOST_ON_A_STRAY = 0.2  # of the silhouette
_REDETECT = Settings(identity_mode="redetect")


class Placed(NamedTuple):
    """A cut-out, so many whole pixels from where it was on its own frame."""

    cutout: Cutout
    dx: int = 0
    dy: int = 0

    @classmethod
    def at(cls, cutout: Cutout, centre: Floats) -> "Placed":
        return cls(cutout, *np.rint(centre - cutout.detection.box.centre).astype(int).tolist())

    @property
    def rect(self) -> Rect:
        x0, y0, x1, y1 = self.cutout.rect
        return Rect(x0 + self.dx, y0 + self.dy, x1 + self.dx, y1 + self.dy)

    @property
    def centre(self) -> Floats:
        return np.add(self.cutout.detection.box.centre, (self.dx, self.dy))

    @property
    def detection(self) -> Detection:
        """Its original detection, moved with it."""
        found, obb = self.cutout.detection, self.cutout.detection.obb
        obb = obb and obb._replace(cx=obb.cx + self.dx, cy=obb.cy + self.dy)
        box = Box(*np.add(found.box, (self.dx, self.dy) * 2))
        return replace(found, box=box, obb=obb, candidate=None, locator={})

    def nudged_into(self, floor: Frame) -> "Placed":
        (x0, y0, x1, y1), (height, width) = self.rect, shape_of(floor)
        dx, dy = max(-x0, 0) - max(x1 - width, 0), max(-y0, 0) - max(y1 - height, 0)
        return Placed(self.cutout, self.dx + dx, self.dy + dy)


@dataclass(frozen=True, eq=False)
class Transplant:
    """A picture that is made when it is asked for: a floor, the animal, and its neighbours."""

    floor: Frame
    animal: Placed
    neighbours: Sequence[Placed] = ()
    shows_animal: bool = True

    @classmethod
    def at_home(cls, scene: CutFrame, animal: Cutout) -> "Transplant":
        """Every animal of the scene put back where it was."""
        return cls(scene.floor, Placed(animal), [Placed(one) for one in scene.others(animal)])

    @property
    def shown(self) -> list[Placed]:
        return [self.animal, *self.neighbours] if self.shows_animal else list(self.neighbours)

    @property
    def boxes(self) -> list[Detection]:
        """Where each animal now is, with the class that it had on its own frame."""
        return [one.detection for one in self.shown]

    def moved_to(self, centre: Floats) -> "Transplant | None":
        """With the animal there and its neighbours where they are. None if the place is taken."""
        seating = Seating(self.floor)
        for neighbour in self.neighbours:
            seating.take(neighbour)
        placed = Placed.at(self.animal.cutout, centre).nudged_into(self.floor)
        return replace(self, animal=placed) if seating.is_free(placed) else None

    def picture(self) -> Frame:
        picture = self.floor.copy()
        for one in self.shown:
            area = picture[one.rect.slices]
            area[:] = as_pixels(one.cutout.colour + (1 - one.cutout.opacity) * area)
        return picture


class Seating:
    """Knows which pixels of a floor are taken."""

    def __init__(self, floor: Frame) -> None:
        self.floor = floor
        self.taken = np.zeros(shape_of(floor), bool)

    def take(self, placed: Placed) -> None:
        self.taken[placed.rect.slices] |= placed.cutout.mask

    def is_free(self, placed: Placed) -> bool:
        (x0, y0, x1, y1), (height, width) = placed.rect, self.taken.shape
        if x0 < 0 or y0 < 0 or x1 > width or y1 > height:
            return False
        if (self.taken[placed.rect.slices] & placed.cutout.mask).any():
            return False
        return not self._covers_a_stray(placed)

    def _covers_a_stray(self, placed: Placed) -> bool:
        """An animal that the detector missed is still on the floor, as a blot of its colour."""
        cutout, step = placed.cutout, max(min(placed.rect.shape) // 12, 1)
        around = Box(*placed.rect).scaled(2).pixels(shape_of(self.floor))
        usual = np.median(self.floor[around.slices][:: 2 * step, :: 2 * step], (0, 1))
        under = self.floor[placed.rect.slices][::step, ::step][cutout.mask[::step, ::step]]
        from_floor = strength_of(under - usual)
        is_blot = from_floor > np.maximum(
            2 * strength_of(under - cutout.body_colour), cutout.contrast / 2
        )
        return bool(is_blot.sum() > _MOST_ON_A_STRAY * len(under))


def arranged(
    floor: Frame, animal: Cutout, centre: Floats, company: CutFrame, around: Cutout
) -> Transplant | None:
    """The animal at `centre`, with the neighbours that `around` has in `company`.

    Each neighbour keeps its distance, so that a change of place is no change of company. None if
    there is no room for them all.
    """
    seating, placed = Seating(floor), Placed.at(animal, centre).nudged_into(floor)
    if not seating.is_free(placed):
        return None
    seating.take(placed)
    origin, neighbours = around.detection.box.centre, []
    for other in sorted(
        company.others(around), key=lambda one: math.dist(one.detection.box.centre, origin)
    ):
        seat = next(filter(seating.is_free, _seats(other, around, placed.centre)), None)
        if seat is None:
            return None
        seating.take(seat)
        neighbours.append(seat)
    return Transplant(floor, placed, neighbours)


def _seats(neighbour: Cutout, around: Cutout, centre: Floats) -> Iterator[Placed]:
    """Places for a neighbour, the best first.

    A close one keeps its side of the animal. A far one stays as near to where it was as it can,
    since that is known to be inside the arena.
    """
    was = complex(*neighbour.detection.box.centre)
    offset = was - complex(*around.detection.box.centre)
    offsets = offset * np.exp(1j * _TURNS)
    if abs(offset) > _CLOSE * (neighbour.detection.size + around.detection.size) / 2:
        offsets = offsets[np.abs(complex(*centre) + offsets - was).argsort(kind="stable")]
    for stretch in _STRETCHES:
        for one in offsets * stretch:
            yield Placed.at(neighbour, centre + np.array([one.real, one.imag]))


Fate = Literal["kept", "class_changed", "not_detected", "failed"]


class Answer(NamedTuple):
    """What the detector reports where the animal is."""

    fate: Fate
    found: Detection | None = None
    """The strongest detection there. Without one there is no score."""
    reported: Sequence[Detection] = ()
    """All detections on the picture."""
    message: str = ""
    """Why the detector failed."""

    @property
    def score(self) -> float | None:
        return self.found.confidence if self.found else None

    @property
    def text(self) -> str:
        return self.found.label if self.found else self.fate.replace("_", " ")


class _Watched(Detector):
    """A detector that keeps what it last reported.

    An outcome holds no score for another class, and calls the class kept even when a stronger box
    of another class lies over it. NMS works class by class, so that is common.
    """

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector.info)
        self.detector = detector
        self.reported: list[Detection] = []

    def forward(self, frames: Sequence[Frame]) -> Sequence[Prediction]:
        predictions = self.detector.predict(frames)
        # Only the reported confidence is read, and not the candidate's behind it.
        self.reported = [replace(one, candidate=None) for one in predictions[0].detections]
        predictions[0].detections = self.reported
        return predictions


def answer_to(detector: Detector, transplant: Transplant) -> Answer:
    """Run the detector on the transplant, and read the strongest box on the animal."""
    picture, animal, watched = transplant.picture(), transplant.animal.detection, _Watched(detector)
    rect = transplant.animal.rect
    target = Target(animal, "confidence", False, SAME_ANIMAL_IOU, animal.class_id)
    as_it_is = Edits.single(rect, picture[rect.slices])
    evaluation = finish(evaluate(watched, picture, target, as_it_is, _REDETECT))
    if evaluation.outcome(0).status in (Status.NON_FINITE, Status.ERROR):
        return Answer("failed", message=" ".join(evaluation.notes) or "The score is not finite.")
    found = strongest_on(animal, watched.reported, [one.detection for one in transplant.neighbours])
    if found is None:
        return Answer("not_detected", None, watched.reported)
    fate: Fate = "kept" if found.class_id == animal.class_id else "class_changed"
    return Answer(fate, found, watched.reported)
