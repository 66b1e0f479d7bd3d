"""Which pixels are animal: those in a box that differ from the floor, in either direction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from napari_yoru_explain.core.boxes import Rect, inside_mask
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.methods.arena import covered_by, with_margin
from napari_yoru_explain.methods.inpainting import (
    Mask,
    Picture,
    blurred,
    grown,
    smooth_fill,
    without_gaps,
)

Labels = NDArray[np.int32]
"""0 on the floor, and n on the nth animal."""

_FAINTEST = 5.0  # grey levels
_NOISE_FACTOR = 3.0  # times the floor's median difference
_CORE = 0.7  # of the body's highest contrast; what is fainter needs an outline
_SMALLEST_PART = 0.15  # of the largest, for a part that does not touch it


def strength_of(difference: NDArray[Any]) -> Picture:
    """The root mean square of a difference over the colours, in grey levels."""
    return np.asarray(np.sqrt(np.einsum("...c,...c", difference, difference) / 3))


def find_silhouettes(frame: Frame, animals: Sequence[Detection], arena: Frame | None) -> Labels:
    """Without a picture of the arena, the floor is continued from around each box."""
    shape = shape_of(frame)
    labels, boxed = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    rects = [animal.box.pixels(shape) for animal in animals]
    for rect in rects:
        boxed[rect.slices] += 1
    covered = covered_by(animals, shape)
    found = []
    for number, (animal, rect) in enumerate(zip(animals, rects, strict=True), 1):
        if min(rect.shape) <= 0:
            continue
        window = window_of(animal, frame)
        free = ~covered[window.slices]
        if free.mean() < 0.15:  # in a crowd, or in a box that fills the frame
            free = boxed[window.slices] == 0
        difference = frame[window.slices] - floor_in(window, frame, arena, free, animal.size)
        mask = _animal_in(difference, free, animal, window)
        labels[window.slices][mask] = number
        found.append((number, animal, window, mask))
    if len(found) > 1:
        _part_touching(labels, boxed, found)
    return labels


def window_of(animal: Detection, frame: Frame) -> Rect:
    """The animal's box with enough floor around it to see what the floor is like."""
    shape, margin = shape_of(frame), round(0.15 * animal.size) + 4
    x0, y0, x1, y1 = with_margin(animal, shape)
    right, bottom = min(x1 + margin, shape[1]), min(y1 + margin, shape[0])
    return Rect(max(x0 - margin, 0), max(y0 - margin, 0), right, bottom)


def floor_in(window: Rect, frame: Frame, arena: Frame | None, free: Mask, size: float) -> Picture:
    """What lies behind an animal of this size, judged by the window's `free` pixels."""
    if arena is not None:
        return arena[window.slices].astype(np.float32)
    if not free.any():  # the box fills the frame, whose edge is then the best guess
        free = ~ndimage.binary_erosion(~free)
    pixels, softness = frame[window.slices], max(round(np.log2(size / 16 + 1)), 1)
    # A glint or a speck beside the box would be continued into it.
    unusual = strength_of(pixels - smooth_fill(pixels, free, softness + 1))
    usual = free & (unusual <= _NOISE_FACTOR * np.median(unusual[free]) + 1)
    return smooth_fill(pixels, usual, softness)


def _animal_in(difference: Picture, free: Mask, animal: Detection, window: Rect) -> Mask:
    """The body stands out clearly. Wings and legs are fainter, and count if they touch it."""
    unblurred = strength_of(difference)
    difference = blurred(difference, max(animal.size / 150, 0.5))
    strength = strength_of(difference)
    in_box = inside_mask(animal.outline, window)
    if not in_box.any():
        return in_box
    reach = grown(in_box, 0.06 * animal.size + 1)
    noise = _NOISE_FACTOR * float(np.median(strength[free])) if free.any() else 0.0
    clear = max(float(threshold_otsu(strength[in_box])), _FAINTEST)
    if strength[in_box].min() > max(noise, _FAINTEST):  # the animal fills its box
        clear = max(noise, _FAINTEST, float(strength[in_box].min()) / 2)
    faint = min(max(noise, _FAINTEST, clear / 4), clear)

    strong = (strength >= clear) & reach
    thick = grown(~grown(~strong, animal.size / 40), animal.size / 40) & strong
    body = _main_parts(thick & in_box if (thick & in_box).any() else strong & in_box)
    if not body.any():
        return body
    # A glint on the wall beside a dark animal differs the other way, and runs out of the box.
    alike = difference @ np.median(difference[body], 0) > 0
    unlike = (strength >= clear) & ~alike
    unlike &= ~_touching(unlike, ~reach)
    body = body & (alike | unlike) if (body & (alike | unlike)).any() else body
    core = body & (strength >= _CORE * np.quantile(strength[body], 0.9))
    outlined = _outlined(strength, (strength >= faint) & alike & reach, core, free, animal.size)
    mask = _touching(outlined | unlike | core, body)
    mask &= unblurred >= faint  # blurring has widened it
    # What the body encloses is a marking. What legs enclose is floor, unless it is small.
    markings = _small_parts(without_gaps(core) & ~mask, core.sum())
    return np.asarray(mask | markings | _small_parts(without_gaps(mask) & ~mask, 0.1 * mask.sum()))


def _outlined(strength: Picture, faint: Mask, core: Mask, free: Mask, size: float) -> Mask:
    """The faint pixels that have an edge around them, as a wing has and a shadow has not."""
    slope = np.hypot(ndimage.sobel(strength, 0), ndimage.sobel(strength, 1))
    is_edge = slope > (_NOISE_FACTOR * np.median(slope[free]) if free.any() else 0)
    radius = max(size / 50, 1)
    closed = ~grown(~without_gaps(grown(faint & (is_edge | core), radius)), radius)
    return faint & (closed | core)


def _main_parts(mask: Mask) -> Mask:
    parts, _ = ndimage.label(mask)
    largest = np.bincount(parts.ravel())[1:].max(initial=0)
    return mask & ~_small_parts(mask, _SMALLEST_PART * largest)


def _small_parts(mask: Mask, area: float) -> Mask:
    parts, _ = ndimage.label(mask)
    return np.asarray(mask & (np.bincount(parts.ravel()) < area)[parts])


def _touching(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of the mask that hold one of the seeds."""
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    return np.asarray(mask & (np.bincount(parts[seeds], minlength=count + 1) > 0)[parts])


def _part_touching(
    labels: Labels, boxed: Labels, found: Sequence[tuple[int, Detection, Rect, Mask]]
) -> None:
    """Share out the pixels that several animals claim, along the narrowest line between them."""
    claims = np.zeros_like(labels)
    for _, _, window, mask in found:
        claims[window.slices] += mask
    if claims.max() < 2:
        return
    markers = np.zeros_like(labels)
    for number, animal, window, mask in found:
        in_box = inside_mask(animal.outline, window)
        alone = (claims[window.slices] == 1) | (in_box & (boxed[window.slices] == 1))
        sure = _main_parts(mask & alone) if (mask & ~alone).any() else mask
        markers[window.slices][sure] = number
    # An animal lies about evenly around the middle of its box, which tells where it goes on.
    guesses, votes = np.zeros_like(labels), np.zeros_like(labels)
    for number, animal, window, mask in found:
        if mask.any():
            middle = np.subtract(animal.box.centre, window[:2])[::-1] - 0.5
            is_sure = markers[window.slices] == number
            guess = mask & ndimage.affine_transform(is_sure, -np.eye(2), 2 * middle, order=0)
            pixels = np.argwhere(mask)
            guess[tuple(pixels[np.hypot(*(pixels - middle).T).argmin()])] = True
            guesses[window.slices][guess] = number
            votes[window.slices] += guess
    markers = np.where((markers == 0) & (votes == 1), guesses, markers)
    (area,) = ndimage.find_objects(np.minimum(claims, 1))
    depth = ndimage.distance_transform_edt(claims[area] > 0)
    parted = watershed(-depth, markers[area], mask=claims[area] > 0, connectivity=2)
    labels[area] = np.where(parted > 0, parted, labels[area])
