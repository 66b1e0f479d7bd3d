"""The empty arena: what the camera would see with no animal in it."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Box, Rect, Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.frames import Flip, Frame, as_frame, frame_sha1, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.methods.inpainting import (
    Mask,
    Picture,
    as_pixels,
    blurred,
    inpainted,
    smooth_fill,
)
from napari_yoru_explain.sources.pictures import pictures_in

ArenaKind = Literal["median", "median_relit", "inpainted", "given"]
ARENA_WORDS: dict[ArenaKind, str] = {
    "median": "the median of the video's frames, with the animals' boxes left out",
    "median_relit": "the median of the video's frames, matched to each frame's light",
    "inpainted": "inpainted from the floor around the animals",
    "given": "the picture that was given",
}
MEDIAN_FRAMES = 21
FEWEST_MEDIAN_FRAMES = 5

_MARGIN = 0.12  # of an animal's size, around its box: legs, wings and shadow reach beyond it
_COMPARED_SIDE = 320  # pixels; frames are compared with the arena at about this size
_EDGE = 3.0  # grey levels; a weaker detail may be noise
_LEAST_EDGES = 0.02  # of the frame; with fewer, a moving camera changes nothing that matters
_MOST_MISPLACED = 0.35  # of the edges
_LIGHT_CHANGE = 4.0  # grey levels, over a tenth of the frame
_STRIP_BYTES = 2**23


class Seen(NamedTuple):
    """A frame with what was detected on it."""

    frame: Frame
    detections: Sequence[Detection]


@dataclass(frozen=True, eq=False)
class Arena:
    """The empty arena of a source or of one frame, and how it was made."""

    kind: ArenaKind
    picture: Frame | None = None
    """None if each frame has to be inpainted by itself."""
    remark: str = ""
    """What was noticed about the camera, the light or the picture."""
    file: Path | None = None
    """Where a given picture came from."""

    @property
    def text(self) -> str:
        return f"The empty arena is {ARENA_WORDS[self.kind]}. {self.remark}".strip()

    @cached_property
    def identity(self) -> str:
        """It is equal for two arenas that fill every frame alike."""
        return self.kind if self.picture is None else f"{self.kind} {frame_sha1(self.picture)}"

    def check_fits(self, shape: Shape) -> None:
        if self.picture is not None and shape_of(self.picture) != shape:
            own, theirs = (
                f"{width} × {height}" for height, width in (shape_of(self.picture), shape)
            )
            raise bad_setting(
                f"{self.file or 'The arena'} has {own} pixels, and the frame has {theirs}."
            )

    def for_frame(self, frame: Frame, detections: Sequence[Detection]) -> "Arena":
        """The arena in this frame's light. It has no picture if the median does not fit it."""
        if self.picture is None:
            return self
        self.check_fits(shape_of(frame))
        fit = _Fit.of(self.picture, Seen(frame, detections))
        if self.kind == "given":
            differs = "It does not match this frame: the camera, the floor or the light differs."
            return replace(self, remark=differs) if fit.moved or fit.relit else self
        if fit.moved:
            return Arena("inpainted", None, "The camera has moved, or the arena has changed.")
        if not fit.relit:
            return self
        gain = cv2.resize(fit.gain, shape_of(frame)[::-1])
        return Arena("median_relit", as_pixels(self.picture * gain), self.remark)


INPAINTED = Arena("inpainted")


def given_arena(file: Path, flip: Flip | None = None) -> Arena:
    """The picture is as the camera gave it, so it is flipped as the frames are."""
    picture = pictures_in(file)[0].pixels()
    return Arena("given", as_frame((flip or Flip()).picture(picture)), file=file)


def with_margin(animal: Detection, shape: Shape) -> Rect:
    """The pixels in which some part of the animal may lie."""
    margin = _MARGIN * animal.size + 2
    return Box(*np.add(animal.box, (-margin, -margin, margin, margin))).pixels(shape)


def covered_by(animals: Iterable[Detection], shape: Shape) -> Mask:
    covered = np.zeros(shape, bool)
    for animal in animals:
        covered[with_margin(animal, shape).slices] = True
    return covered


def median_arena(samples: Sequence[Seen]) -> Generator[Progress, None, Arena]:
    """The arena of a video, from frames that are spread over it."""
    if len({one.frame.shape for one in samples}) > 1:
        return INPAINTED
    if len(samples) < FEWEST_MEDIAN_FRAMES:
        return Arena("inpainted", None, "There are too few frames for a median.")
    samples = _with_missed(samples)
    shape = shape_of(samples[0].frame)
    covered = np.array([covered_by(one.detections, shape) for one in samples])
    picture = np.empty_like(samples[0].frame)
    rows = max(_STRIP_BYTES // (picture[0].size * len(samples)), 1)
    for top in range(0, shape[0], rows):
        yield Progress("empty arena", top / shape[0])
        strip = slice(top, top + rows)
        picture[strip] = _median([one.frame[strip] for one in samples], covered[:, strip])
    never_seen = np.asarray(covered.all(0))
    picture = inpainted(picture, never_seen)

    fits = [_Fit.of(picture, one) for one in samples]
    if sum(fit.moved for fit in fits) > len(fits) / 3:
        return Arena("inpainted", None, "The camera moves, or the arena changes, during the video.")
    remarks = []
    if any(fit.moved for fit in fits):
        remarks.append("On some frames the camera has moved, and those are inpainted.")
    if any(fit.relit and not fit.moved for fit in fits):
        remarks.append("The light changes during the video.")
    if never_seen.any():
        share = f"{never_seen.mean():.0%}" if never_seen.mean() >= 0.01 else "Less than 1%"
        remarks.append(f"{share} of it is never uncovered, and is inpainted.")
    return Arena("median", picture, " ".join(remarks))


def _median(strips: Sequence[Frame], covered: Mask) -> Frame:
    """Each pixel's median over the frames on which it is not covered."""
    stack = np.stack(strips, -1).astype(np.uint16)
    stack |= np.moveaxis(covered, 0, -1)[:, :, None] * np.uint16(256)  # these sort last
    stack.sort()
    middle = np.maximum((~covered).sum(0) - 1, 0) // 2
    return np.take_along_axis(stack, middle[..., None, None], -1)[..., 0].astype(np.uint8)


def _with_missed(samples: Sequence[Seen]) -> list[Seen]:
    """Give a box also to each frame that looks the same there.

    Otherwise an animal that sits still would enter the median from the frames that missed it.
    """
    found = [list(one.detections) for one in samples]
    for own, (frame, detections) in enumerate(samples):
        for animal in detections:
            rect = animal.box.pixels(shape_of(frame))
            step = max(min(rect.shape) // 12, 1)
            crops = np.array([one.frame[rect.slices][::step, ::step] for one in samples], np.int16)
            if crops.size:
                spread = np.abs(crops[own] - crops[own].mean((0, 1))).mean()
                alike = np.abs(crops - crops[own]).mean((1, 2, 3)) < 0.4 * spread
                for other in np.flatnonzero(alike):
                    found[other].append(animal)
    return [Seen(one.frame, boxes) for one, boxes in zip(samples, found, strict=True)]


class _Fit(NamedTuple):
    """How a frame differs from a picture of the arena, away from its animals."""

    gain: Picture
    """The frame's light as a multiple of the picture's, at a low resolution."""
    relit: bool
    moved: bool

    @classmethod
    def of(cls, picture: Frame, seen: Seen) -> "_Fit":
        shape = shape_of(picture)
        step = max(round(max(shape) / _COMPARED_SIDE), 1)
        size = max(shape[1] // step, 1), max(shape[0] // step, 1)
        covered = covered_by(seen.detections, shape).astype(np.float32)
        arena, frame, hidden = (
            cv2.resize(one, size, interpolation=cv2.INTER_AREA).astype(np.float32)
            for one in (picture, seen.frame, covered)
        )
        free = hidden == 0
        if not free.any():
            return cls(np.ones_like(arena), relit=False, moved=False)
        light, own_light = (smooth_fill(one, free, softness=4) for one in (arena, frame))
        gain = (own_light + 1) / (light + 1)
        change = np.abs(own_light - light).max(2)[free]

        def details(one: Picture) -> Picture:
            grey = cv2.cvtColor(one, cv2.COLOR_BGR2GRAY)
            return np.asarray((blurred(grey, 1) - blurred(grey, 3))[free])

        expected = arena * gain
        there, here = details(expected), details(np.where(free[..., None], frame, expected))
        strength = np.maximum(np.abs(there), np.abs(here))
        edges = strength > _EDGE
        misplaced = edges & (np.abs(here - there) > strength / 2)
        moved = edges.mean() > _LEAST_EDGES and misplaced.sum() > _MOST_MISPLACED * edges.sum()
        return cls(gain, bool(np.quantile(change, 0.9) > _LIGHT_CHANGE), bool(moved))
