"""Take a frame apart into its empty floor and its animals, which can be put on any floor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_yoru_explain.core.boxes import Box, Rect
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.same_animal import distinct_animals
from napari_yoru_explain.methods.arena import INPAINTED, Arena, covered_by, with_margin
from napari_yoru_explain.methods.inpainting import (
    Mask,
    Picture,
    blurred,
    grown,
    inpainted,
    patched,
    without_gaps,
)
from napari_yoru_explain.methods.silhouettes import (
    Labels,
    find_silhouettes,
    floor_in,
    strength_of,
)

_HOLE_MARGIN = 0.15  # of the animal's size, around its silhouette: thin legs and shadow
_OPAQUE = 0.8  # of the body's contrast; what is fainter lets the floor through


@dataclass(frozen=True, eq=False)
class Cutout:
    """One animal without its floor. On a floor, it is `colour + (1 − opacity) × floor`."""

    detection: Detection
    rect: Rect
    """Where the arrays lay on the animal's own frame."""
    mask: Mask
    colour: Picture
    opacity: Picture
    body_colour: Picture
    contrast: float
    """How far its body differs from its own floor, in grey levels."""


@dataclass(frozen=True, eq=False)
class CutFrame:
    """A frame taken apart."""

    floor: Frame
    """The frame without its animals. Away from them it has the frame's own pixels."""
    animals: list[Detection]
    cutouts: list[Cutout | None]
    """One for each animal. None where nothing in the box differs from the floor."""
    arena: Arena

    @classmethod
    def of(
        cls,
        frame: Frame,
        detections: Sequence[Detection],
        arena: Arena = INPAINTED,
        silhouettes: Labels | None = None,
    ) -> "CutFrame":
        """`silhouettes` replace the ones that would be found, and may add undetected animals."""
        animals = distinct_animals(detections)
        arena = arena.for_frame(frame, animals)
        if silhouettes is None:
            labels = find_silhouettes(frame, animals, arena.picture)
        else:
            animals, labels = _matched(silhouettes, animals, frame)
        holes = _holes(labels, animals)
        if arena.picture is None:
            floor = inpainted(frame, holes)
        else:
            floor = patched(frame, holes | covered_by(animals, shape_of(frame)), arena.picture)
        behind = None if arena.picture is None else floor
        places = ndimage.find_objects(labels, len(animals)) if animals else []
        cutouts = [
            place and _cut_out(frame, behind, labels, holes, number, animal, place)
            for number, (animal, place) in enumerate(zip(animals, places, strict=True), 1)
        ]
        return cls(floor, animals, cutouts, arena)

    @property
    def silhouettes(self) -> Labels:
        labels = np.zeros(shape_of(self.floor), np.int32)
        for number, cutout in enumerate(self.cutouts, 1):
            if cutout is not None:
                labels[cutout.rect.slices][cutout.mask] = number
        return labels

    @property
    def empty_arena(self) -> Arena:
        """The arena, with a picture in any case."""
        return replace(self.arena, picture=self.floor) if self.arena.picture is None else self.arena

    def cutout_of(self, detection: Detection) -> Cutout | None:
        """The animal that this box lies on."""
        overlaps = [detection.iou(animal) for animal in self.animals]
        return self.cutouts[int(np.argmax(overlaps))] if any(overlaps) else None

    def silhouette_of(self, detection: Detection) -> Mask | None:
        """The pixels of that animal which lie in this box or near it."""
        if (cutout := self.cutout_of(detection)) is None:
            return None
        mask = np.zeros(shape_of(self.floor), bool)
        mask[cutout.rect.slices] = cutout.mask
        return mask & covered_by([detection], shape_of(mask))

    def others(self, animal: Cutout) -> list[Cutout]:
        return [one for one in self.cutouts if one is not None and one is not animal]


def _holes(labels: Labels, animals: Sequence[Detection]) -> Mask:
    """What has to be filled. An animal that has no silhouette loses its whole box."""
    holes = labels > 0
    for number, animal in enumerate(animals, 1):
        area = with_margin(animal, shape_of(labels)).slices
        own = labels[area] == number
        holes[area] |= grown(own, _HOLE_MARGIN * animal.size + 2) if own.any() else True
    return holes


def _cut_out(
    frame: Frame,
    behind: Frame | None,
    labels: Labels,
    holes: Mask,
    number: int,
    animal: Detection,
    place: tuple[slice, slice],
) -> Cutout:
    """The body keeps its own pixels. Edges and wings give up the floor that shows through them."""
    shape, (rows, columns) = shape_of(frame), place
    tight = np.array([columns.start, rows.start, columns.stop, rows.stop])
    outwards = np.array([-1, -1, 1, 1])
    rect = Box(*(tight + outwards)).pixels(shape)
    window = Box(*(tight + outwards * (2 * _HOLE_MARGIN * animal.size + 6))).pixels(shape)
    inner = Rect(*np.subtract(rect, window[:2] * 2).tolist()).slices
    floor = floor_in(window, frame, behind, ~holes[window.slices], animal.size)[inner]

    pixels, mask = frame[rect.slices].astype(np.float32), labels[rect.slices] == number
    strength = strength_of(pixels - floor)
    contrast = max(float(np.quantile(strength[mask], 0.75)), 1.0)
    body = mask & (strength >= _OPAQUE * contrast)
    opacity = np.where(without_gaps(body), 1, np.minimum(strength / (_OPAQUE * contrast), 1))
    on_no_other = mask | (labels[rect.slices] == 0)
    outline = np.maximum(blurred(mask, 0.7), mask) * on_no_other
    colour = (pixels - (1 - opacity[..., None]) * floor) * outline[..., None]
    body_colour = np.median(pixels[body if body.any() else mask], 0)
    return Cutout(animal, rect, mask, colour, (opacity * outline)[..., None], body_colour, contrast)


def _matched(
    silhouettes: Labels, animals: Sequence[Detection], frame: Frame
) -> tuple[list[Detection], Labels]:
    """Number painted silhouettes by the boxes that they lie in. The rest are further animals."""
    if silhouettes.shape != shape_of(frame) or silhouettes.dtype.kind not in "biu":
        raise bad_data(
            f"Silhouettes must be whole numbers in the frame's shape, {shape_of(frame)}, and not "
            f"{silhouettes.dtype} of shape {silhouettes.shape}."
        )
    everyone, labels = list(animals), np.zeros(silhouettes.shape, np.int32)
    for value in np.unique(silhouettes[silhouettes > 0]):
        rows, columns = np.nonzero(silhouettes == value)
        box = Box(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        painted = Detection(box, math.nan, -1, "undetected")
        overlaps = [painted.iou(animal) for animal in animals]
        if max(overlaps, default=0) >= 0.2:
            labels[rows, columns] = np.argmax(overlaps) + 1
        else:
            everyone.append(painted)
            labels[rows, columns] = len(everyone)
    return everyone, labels
