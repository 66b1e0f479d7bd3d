"""Deletion and insertion areas of the three methods, on the real flies.

python -m benchmarks.curves [yolov5s or yolo11n]
"""

from collections import Counter

import numpy as np

from benchmarks.measuring import V5, V11, chosen, print_table
from napari_yoru_explain import gradcam, load_detector, occlusion, odam, open_frames
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import CheckOptions, Settings
from napari_yoru_explain.methods.controls import hide_box, other_fills
from napari_yoru_explain.methods.curves import curves
from napari_yoru_explain.methods.subject import Subject
from tests.support.shared import PROJECT

DETECTIONS = 20
MODELS = {"yolov5s": V5, "yolo11n": V11}


def areas(detector, frame):
    """Deletion and insertion for the frame's first detection. The random orders are shared.

    Map and curves use the first fill that removes the detection. Without one it gives None.
    """
    subject = Subject.find(detector, frame, 0, Settings())
    fills = (subject.settings, *other_fills(subject.settings))
    fill = next((one for one in fills if hide_box(detector, frame, subject, one).removes), None)
    if fill is None:
        return None
    options, found = CheckOptions(), {"fill": fill.fill_name}
    for method in (occlusion, gradcam, odam):
        result = method(detector, frame, 0, fill)
        values = result.default_map
        orders = options.orders if method is occlusion else 0
        drawn = finish(curves(detector, frame, result.subject, values, options.steps, orders))
        area = np.trapezoid([drawn.deletion, drawn.insertion], drawn.fractions)
        found[method.__name__] = area[:, 0]
        if orders:
            found["random order"] = area[:, 1:].mean(1)
    return found


def rows(name):
    detector = load_detector(MODELS[name])
    frames = [frame for frame in open_frames(PROJECT) if detector.detect(frame)]
    spread = np.linspace(0, len(frames) - 1, DETECTIONS).astype(int)
    found = [areas(detector, frames[index]) for index in spread]
    print(name, dict(Counter(one and one["fill"] for one in found)), flush=True)
    found = list(filter(None, found))
    chance = np.array([one["random order"] for one in found])
    for method in ("occlusion", "gradcam", "odam", "random order"):
        own = np.array([one[method] for one in found])
        deletion, insertion = (f"{x.mean():.3f} ± {x.std(ddof=1):.3f}" for x in own.T)
        better = ((own - chance) * (-1, 1) > 0).sum(0)
        yield {
            "Model": name,
            "Order": method,
            "Deletion area": deletion,
            "Insertion area": insertion,
            "Beats random": "" if method == "random order" else "{} and {}".format(*better),
        }


if __name__ == "__main__":
    print_table(row for name in chosen(MODELS) for row in rows(name))
