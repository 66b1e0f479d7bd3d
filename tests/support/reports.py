"""Folders of toy animals, each of which is one unit, and reports on them."""

import numpy as np

from napari_yoru_explain import report
from napari_yoru_explain.core.boxes import Box
from tests.support.runs import image_folder
from tests.support.toys import Toy, light

ANIMAL, MARK = Box(32, 32, 48, 48), Box(16, 32, 24, 48)
QUICK = {"scene_animals": 0, "patch_fraction": 1, "tell": lambda message: None}


def picture(brightness, speck=0):
    """An animal and a mark beside it. The speck, far from both, makes the frame unique."""
    frame = np.zeros((80, 80, 3), np.uint8)
    frame[32:48, 32:48], frame[32:48, 16:24], frame[79, 79] = brightness, 255, speck
    return frame


def reads_the_animal():
    return Toy(lambda frame: [[0.9 * light(frame, ANIMAL), 0]], [ANIMAL])


def reads_the_mark():
    """It needs the animal to be there at all, and otherwise looks only at the mark."""

    def scores(frame):
        return [[0.9 * light(frame, MARK) * min(light(frame, ANIMAL) ** 0.1, 1), 0]]

    return Toy(scores, [ANIMAL])


def cages(folder, brightnesses=(250, 235, 245, 160, 150, 175), images=2):
    """A folder of images for each cage."""
    return [
        image_folder(folder / f"cage{number}", [picture(level, n) for n in range(images)]).path
        for number, level in enumerate(brightnesses, 1)
    ]


def write_table(path, *lines):
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def quick_report(detector, sources, out, **options):
    return report(detector, sources, out=out, **QUICK | options)
