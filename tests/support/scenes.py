"""Drawn scenes with known silhouettes, and detectors whose class has one known cause."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.draw import ellipse
from skimage.measure import regionprops

from napari_yoru_explain import Detection, load_detector
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.opencv import cv2

SHAPE = (96, 128)
LAMP = np.s_[3:11, 116:124]
NAMES = ("solo", "pair")


class Drawn(NamedTuple):
    frame: np.ndarray
    floor: np.ndarray
    labels: np.ndarray

    @property
    def boxes(self):
        places = ndimage.find_objects(self.labels)
        return [Detection(Box(x.start, y.start, x.stop, y.stop), 0.9, 0) for y, x in places]


def rough_floor(rng, shape=SHAPE, level=170, roughness=4, grain=1.0):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), grain)
    grey = level + roughness * noise / noise.std()
    return np.dstack([grey] * 3).clip(0, 255).astype(np.uint8)


def oval(x, y, length=10, width=5, turn=0.0, shape=SHAPE):
    mask = np.zeros(shape, bool)
    mask[ellipse(y, x, width, length, shape, -turn)] = True
    return mask


def drawn(floor, masks, colour=40):
    frame, labels = floor.copy(), np.zeros(floor.shape[:2], np.int32)
    for number, mask in enumerate(masks, 1):
        frame[mask], labels[mask] = colour, number
    return Drawn(frame, floor, labels)


def confounded(count=24, seed=0):
    """Every other frame has a lamp, a lighter floor, and two long animals near the top.

    The rest have one round animal near the bottom. So any of these tells the class.
    """
    rng, frames = np.random.default_rng(seed), []
    for index in range(count):
        floor, x = rough_floor(rng, level=180 if index % 2 else 150), rng.uniform(16, 50)
        masks = [oval(rng.uniform(16, 100), rng.uniform(64, 82), 7, 7)]
        if index % 2:
            floor[LAMP] = 255
            masks = [oval(x + dx, rng.uniform(18, 32), 11, 4.5) for dx in (0, rng.uniform(32, 48))]
        frames.append(drawn(floor, masks).frame)
    return frames


def reader(rule, find=lambda frame: frame[..., 1] < 90, least_area=40):
    """A black box that finds blobs, and gives each the class `rule(frame, blob, blobs)`."""

    def detect(frame):
        parts = regionprops(ndimage.label(find(frame))[0])
        blobs = [one for one in parts if one.area >= least_area]
        classes = [(one, rule(frame, one, blobs)) for one in blobs]
        return [
            Detection(Box(*np.array(one.bbox)[[1, 0, 3, 2]]), 0.9, int(kind), NAMES[int(kind)])
            for one, kind in classes
            if kind is not None
        ]

    return load_detector(detect)


def by_shape(frame, blob, blobs):
    return blob.image.shape[1] > 1.5 * blob.image.shape[0]


def by_place(frame, blob, blobs):
    return blob.bbox[0] + blob.bbox[2] < len(frame)


def by_lamp(frame, blob, blobs):
    return frame[LAMP].mean() > 220


def by_light(frame, blob, blobs):
    return np.median(frame[::4, ::4]) > 165


def by_count(frame, blob, blobs):
    return len(blobs) > 1


def ants(rng, count=14, shape=(160, 200), apart=3):
    """Thin animals with legs, whose boxes overlap. Every other one is red."""
    floor, masks = rough_floor(rng, shape, 190), []
    while len(masks) < count:
        centre, turn = rng.uniform(14, np.subtract(shape[::-1], 14)), rng.uniform(0, np.pi)
        along, mask = np.array([np.cos(turn), np.sin(turn)]), np.zeros(shape, np.uint8)
        for angle in (0.9, 1.57, 2.2):
            leg = 7 * np.array([np.cos(turn + angle), np.sin(turn + angle)])
            cv2.line(mask, np.rint(centre - leg).astype(int), np.rint(centre + leg).astype(int), 1)
        for offset, length, width in ((-7, 5, 3.2), (0, 4, 2), (6, 3, 2.6)):
            mask |= oval(*centre + offset * along, length, width, turn, shape)
        near = ndimage.binary_dilation(mask, iterations=apart)
        if not any((near & other).any() for other in masks):
            masks.append(mask > 0)
    scene = drawn(floor, masks, 35)
    scene.frame[(scene.labels > 0) & (scene.labels % 2 == 0)] = (30, 35, 130)
    return scene


def mouse(rng, curled, shape=(120, 160)):
    """A white animal, shaded towards its edge, on coarse bedding."""
    floor = rough_floor(rng, shape, 120, 22, 1.3) * np.array([0.7, 0.9, 1.05])
    x, y = rng.uniform(35, np.subtract(shape[::-1], 35))
    body = oval(x, y, *((15, 14) if curled else (25, 10)), 0, shape)
    scene = drawn(floor.clip(0, 255).astype(np.uint8), [body])
    shade = 205 + 4 * ndimage.distance_transform_edt(body).clip(0, 10)
    scene.frame[body] = shade[body, None]
    return scene
