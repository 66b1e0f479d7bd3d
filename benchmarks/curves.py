"""Deletion and insertion areas of the three methods, on the real flies.

python -m benchmarks.curves [yolov5s or yolo11n]
"""

import numpy as np

from benchmarks.measuring import V5, V11, chosen, print_table
from napari_yoru_explain import gradcam, load_detector, occlusion, odam, open_frames
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.methods.curves import curves
from tests.support.shared import PROJECT

DETECTIONS = 20
MODELS = {"yolov5s": V5, "yolo11n": V11}


def areas(detector, frame):
    """Deletion and insertion for the frame's first detection. The random orders are shared."""
    options, found = CheckOptions(), {}
    for method in (occlusion, gradcam, odam):
        result = method(detector, frame, 0, {"skip_nms": True})
        values = next(iter(result.maps().values()))
        orders = options.orders * (method is occlusion)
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
            "Beats random": "{} and {}".format(*better) * (method != "random order"),
        }


if __name__ == "__main__":
    print_table(row for name in chosen(MODELS) for row in rows(name))
