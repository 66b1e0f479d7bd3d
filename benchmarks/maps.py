"""One map by our default engine, against one detector call for each patch.

python -m benchmarks.maps [words of the cases to run]
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from benchmarks.measuring import V5, V11, chosen, in_new_process, peak_memory, print_table, seconds
from napari_yoru_explain import Run, Settings, load_detector, open_frames
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.detectors.letterbox import network_input
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.plain import PlainEngine
from napari_yoru_explain.methods.explain import explain_steps
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling
from napari_yoru_explain.sample.video import MODEL, PAIRED_FRAME, sample_video
from tests.support import families
from tests.support.shared import PROJECT

PAIR, SOLO = "s2_cop_td_00178.png", "s_cop_td_00448.png"
SAMPLE_SECONDS = 0.6


class Case(NamedTuple):
    model: Any
    """A file, or a function that writes one with random weights."""
    picture: str | None = None
    shape: tuple[int, int] | None = None
    settings: dict[str, Any] = {}  # noqa: RUF012


def at_640(config):
    return Case(partial(families.ultralytics, config, size=640), shape=(480, 640))


FEW = {"region": "box", "patch_size": 400, "stride": 400}
CASES = {
    "YOLOv5s, the pair": Case(V5, PAIR),
    "YOLO11n, the pair": Case(V11, PAIR),
    "YOLOv5s, re-detection": Case(V5, PAIR, None, {"identity_mode": "redetect"}),
    "YOLO11n, re-detection": Case(V11, PAIR, None, {"identity_mode": "redetect"}),
    "YOLOv5s, one fly, blur": Case(V5, SOLO, None, {"baseline": "blur"}),
    "YOLO11n, one fly, noise": Case(V11, SOLO, None, {"baseline": "noise"}),
    "YOLOv5s, 1280×960": Case(V5, SOLO, (960, 1280)),
    "YOLO11n, 1280×960": Case(V11, SOLO, (960, 1280)),
    "YOLOv5s, 320×240": Case(V5, PAIR, (240, 320)),
    "YOLO11n, 320×240": Case(V11, PAIR, (240, 320)),
    "YOLOv5s, stride 5": Case(V5, PAIR, None, {"stride": 5}),
    "YOLO11n, patch 128": Case(V11, PAIR, None, {"patch_size": 128, "stride": 64}),
    "The sample": Case(MODEL, "sample"),
    "random YOLOv5m": Case(partial(families.yolov5, "yolov5m"), shape=(480, 640)),
    "random YOLOv8s": at_640("yolov8s"),
    "random YOLO11m": at_640("yolo11m"),
}
for name, build in families.FAMILIES.items():
    if getattr(build, "func", None) in (families.ultralytics, families.onnx_of):
        build = partial(build, size=640)
    slow = name in ("rtdetr", "ssd") or "rcnn" in name
    settings = {"region": "box", "patch_size": 64, "stride": 64} if slow else {}
    shape = families.NARROW if "rcnn" in name else (480, 640)
    CASES[f"family {name}"] = Case(build, None, shape, settings)


def frame_of(case):
    if case.picture is None:
        return families.flies(case.shape)
    if case.picture == "sample":
        return open_frames(sample_video())[PAIRED_FRAME]
    frame = open_frames(PROJECT / "all_label_images" / case.picture)[0]
    return cv2.resize(frame, case.shape[::-1]) if case.shape else frame


class Maps(torch.nn.Module):
    """A YOLO network up to its head's maps, which is all that the other tools are asked to run."""

    def __init__(self, grid):
        super().__init__()
        self.grid = grid

    def forward(self, image):
        return torch.cat(
            [x.flatten(1) for x in tree_leaves(self.grid.maps(image)) if x is not None], 1
        )


def rivals(detector, frame, subject, edits, folder):
    """For each way to do it, a function that does one patch; captum's does several."""
    plain = PlainEngine(detector, frame, subject.target, 1)

    def painted(action):
        def one(index):
            with edits.painted(index, plain.scratch[0]) as picture:
                action(picture)

        return one

    ways = {"plain": lambda index: list(plain.run(edits, [index]))}
    if detector.info.backend == "ultralytics" or detector.info.backend == "rtdetr":
        ways["library"] = painted(detector.library_predictor())
    elif detector.info.backend == "torchvision":
        ways["library"] = painted(detector.library_detections)
    if (grid := detector.grid) is None:
        return ways, None
    import onnxruntime
    from captum.attr import Occlusion

    letterbox = grid.letterbox(frame.shape[:2])
    image = network_input(letterbox.apply(frame)[None], rgb=grid.rgb)
    export = detector.info.path
    if detector.info.backend != "onnx":
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(Maps(grid).eval(), image, export := folder / "x.onnx", dynamo=False)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(export.read_bytes(), options)
    name = session.get_inputs()[0].name
    ways["onnxruntime"] = painted(
        lambda x: session.run(
            None, {name: network_input(letterbox.apply(x)[None], rgb=True).numpy()}
        )
    )
    window = (3, image.shape[2] // 4, image.shape[3] // 4)  # 16 patches and the unchanged frame
    return (
        ways,
        lambda: seconds(Occlusion(Maps(grid)).attribute, image, window, window, target=0) / 17,
    )


def per_patch(way, count):
    """The mean over patches that are spread over the region."""
    way(0)
    times = []
    while len(times) < 2 or sum(times) < SAMPLE_SECONDS:
        times.append(seconds(way, (len(times) * 37) % count))
    return np.mean(times)


def measure(name, folder):
    case = CASES[name]
    detector, frame = (
        load_detector(folder / "model" if callable(case.model) else case.model),
        frame_of(case),
    )
    cv2.imwrite(str(folder / "frame.png"), frame)
    target, settings = detector.detect(frame)[0], Settings(**case.settings, identity_check=False)
    if callable(case.model) and not case.settings:  # random weights find tiny boxes
        settings = settings.but(context_scale=max(250 / np.prod(target.box.size) ** 0.5, 1))
    subject = Subject.find(detector, frame, target, settings)
    tiling = Tiling.of(target, frame.shape[:2], settings)
    edits, count = Edits(tiling.rects, lambda index: settings.bgr), len(tiling)

    def event(name, settings):
        run = Run(detector, settings.but(cache=False))
        run.add(open_frames(folder / "frame.png"), [(0, target)])
        run.save_in(folder / name)
        rows.append(run.finish()[0].row)

    rows = []
    event("warm", settings.but(**FEW))  # imports and fonts; the graph is not traced yet
    fixed = seconds(event, "one patch", settings.but(**FEW))
    ways, captum = rivals(detector, frame, subject, edits, folder)
    before = {way: per_patch(ways[way], count) for way in ways}
    with peak_memory() as memory:
        whole = seconds(event, "timed", settings)
    each = {way: (before[way] + per_patch(ways[way], count)) / 2 for way in ways}
    start, first, alone = time.perf_counter(), None, None
    if subject.target.fixed and rows[-1]["engine"] == "incremental":
        for progress in explain_steps(detector, frame, target, settings):
            first = first or time.perf_counter() - start
            if progress.stage != "map":
                break
            alone = time.perf_counter() - start
    each["captum"] = captum and captum()
    patch = min(each["plain"], each.get("library", np.inf))
    others = ("plain", "library", "captum", "onnxruntime")
    return {
        "Case": name,
        "Patches": count,
        "Event, s": f"{whole:.1f}",
        "Whole event": f"{(fixed + (count - 1) * patch) / whole:.1f}×",
        "Map alone": f"{count * patch / alone:.1f}×" if alone else "",
        "First picture, s": f"{first:.2f}" if first else "",
        "default": f"{1000 * whole / count:.1f}",
        **{way: f"{1000 * each[way]:.0f}" if each.get(way) else "" for way in others},
        "MB": f"{memory[0]:.0f}",
        "Fell back": "plain"
        if rows[-1]["engine"] == "exact"
        else f"{rows[-1]['n_fallback'] / count:.1%}",
    }


def row(name):
    with tempfile.TemporaryDirectory() as folder:
        if callable(build := CASES[name].model):
            build(Path(folder) / "model")
        return in_new_process(measure, name, Path(folder))


if __name__ == "__main__":
    print_table(map(row, chosen(CASES)))
