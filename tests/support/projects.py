"""A small YORU project of drawn flies, as it arrives from Windows."""

import itertools
import shutil
from functools import cache

from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.sample.video import MODEL, scenes

CONFIG = """YOLO_ver: yolov5
path: C:/Users/lab/fly
system_ver: 0.1.0
names:
- pair
- solo
"""


def make_project(folder):
    """Frames 0, 50 and 100 of the sample, with their true boxes as labels."""
    images = folder / "all_label_images"
    images.mkdir(parents=True)
    (folder / "config.yaml").write_text(CONFIG)
    (images / "classes.txt").write_text("pair\nsolo\n")
    (folder / "exp" / "weights").mkdir(parents=True)
    shutil.copy(MODEL, folder / "exp" / "weights" / "best.pt")
    for index, (frame, labels) in enumerate(_scenes()):
        cv2.imencode(".png", frame)[1].tofile(images / f"fly_{index}.png")
        height, width = frame.shape[:2]
        lines = [
            f"{kind:.0f} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
            f"{(x2 - x1) / width} {(y2 - y1) / height}\n"
            for kind, x1, y1, x2, y2 in labels.tolist()
        ]
        (images / f"fly_{index}.txt").write_text("".join(lines))
    return folder


@cache
def _scenes():
    return list(itertools.islice(scenes(), 0, 101, 50))
