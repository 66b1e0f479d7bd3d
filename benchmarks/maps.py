"""Each further event of a `run` command, by the clock, against one detector call for each patch.

python -m benchmarks.maps [words of the cases to run]

The word "flies.mp4" chooses the two trained models, "random" the untrained families, and "other"
the trained models on further inputs. Models run on the card, if there is one.
"""

import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.measuring import (
    V5,
    V11,
    VIDEO,
    chosen,
    in_new_process,
    peak_memory,
    print_table,
    seconds,
)
from napari_yoru_explain import load_detector, open_frames
from napari_yoru_explain.core.opencv import cv2
from tests.support import families
from tests.support.command import succeed

FRAMES = (40, 100, 160, 220)
SAMPLE_SECONDS = 0.7
REGION = 330  # pixels, as for a fly; untrained models find boxes of any size


class Case(NamedTuple):
    model: Any
    """A file, or a function that writes one with random weights."""
    shape: tuple[int, int] | None = None
    """The frames are resized to it."""
    options: tuple[Any, ...] = ()
    further: int = 1
    """How many events follow the first."""
    rounds: int = 1


CASES = {}
for name, model in (("YOLOv5s", V5), ("YOLO11n", V11)):
    CASES[f"{name}, flies.mp4"] = Case(model, further=3, rounds=2)
    CASES[f"{name}, other: re-detection"] = Case(model, options=("--identity-mode", "redetect"))
    CASES[f"{name}, other: 1920×1080, blur"] = Case(model, (1080, 1920), ("--baseline", "blur"))
    CASES[f"{name}, other: 320×240, noise"] = Case(model, (240, 320), ("--baseline", "noise"))
for name, build in families.FAMILIES.items():
    if build.func in (families.ultralytics, families.onnx_of):
        build = partial(build, size=640)
    is_slow = name in ("rtdetr", "ssd") or "rcnn" in name
    CASES[f"random {name}"] = Case(build, options=("--stride", 24, "--conf", 0.05) * is_slow)
CASES["random YOLOv5m"] = Case(partial(families.yolov5, "yolov5m"))
CASES["random YOLOv8s"] = Case(partial(families.ultralytics, "yolov8s", size=640))


def source_of(case, folder):
    """The video or a folder of images, and the numbers of the frames to explain."""
    wanted = FRAMES[: 1 + case.further]
    if not callable(case.model) and case.shape is None:
        return VIDEO, wanted
    (folder / "images").mkdir()
    for place, number in enumerate(wanted):
        if callable(case.model):
            frame = families.flies((480, 640))
        else:
            frame = cv2.resize(open_frames(VIDEO)[number], case.shape[::-1])
        cv2.imwrite(str(folder / "images" / f"{place}.png"), frame)
    return folder / "images", range(len(wanted))


def calls_for_one_patch(detector):
    """Our plain pass and, where the family has one, the library's own predictor."""
    if detector.info.backend in ("ultralytics", "rtdetr"):
        return [detector.detect, detector.library_predictor()]
    if detector.info.backend == "torchvision":
        return [detector.detect, detector.library_detections]
    return [detector.detect]


def seconds_for_a_call(calls, frame):
    """The median of the fastest of the calls."""

    def typical(call):
        times = []
        while len(times) < 3 or sum(times) < SAMPLE_SECONDS:
            times.append(seconds(call, frame))
        return median(times)

    return min(map(typical, calls))


class Timed(NamedTuple):
    seconds: float
    patches: int
    events: pd.DataFrame


def measure(name, folder):
    case, numbers = CASES[name], count()
    model = folder / "model.pt" if callable(case.model) else case.model
    source, frames = source_of(case, folder)
    detector = load_detector(model, conf=0.05 if "--conf" in case.options else 0.25)
    frame, calls = open_frames(source)[frames[0]], calls_for_one_patch(detector)
    options = [*case.options, "--detection", 0, "--no-cache", "--no-identity-check"]
    if callable(case.model):
        options += ["--context-scale", max(REGION / detector.detect(frame)[0].size, 1)]

    def command(frames, *more):
        out, listed = folder / f"run-{next(numbers)}", ",".join(map(str, frames))
        start = time.perf_counter()
        succeed("run", source, "--model", model, "--frames", listed, "--out", out, *options, *more)
        elapsed = time.perf_counter() - start
        patches = int((pd.read_csv(out / "perturbations.csv").kind == "patch").sum())
        return Timed(elapsed, patches, pd.read_csv(out / "results.csv"))

    def further_events(*more):
        """The gain, and the seconds and the patches of an event, and the seconds of a call."""
        before = seconds_for_a_call(calls, frame)
        one, several = command(frames[:1], *more), command(frames, *more)
        call = (before + seconds_for_a_call(calls, frame)) / 2
        elapsed, patches = several.seconds - one.seconds, several.patches - one.patches
        events.append(several.events)
        return patches * call / elapsed, elapsed / case.further, patches / case.further, call

    command(frames[:1], "--patch-size", 999, "--stride", 999)  # imports and fonts
    events, whole, alone = [], [], []
    with peak_memory() as memory:
        for _ in range(case.rounds):
            whole.append(further_events())
            if detector.grid is not None and "redetect" not in case.options:
                alone.append(further_events("--skip-nms"))
    gain, elapsed, patches, call = pd.DataFrame(whole).mean()
    events = pd.concat(events)
    return {
        "Case": name,
        "Engine": "/".join(sorted(set(events.engine))) + f" on {detector.info.device}",
        "Patches": f"{patches:.0f}",
        "One call, ms": f"{1000 * call:.0f}",
        "Event, s": f"{elapsed:.2f}",
        "Whole event": f"{gain:.1f}×",
        "--skip-nms": f"{pd.DataFrame(alone)[0].mean():.1f}×" if alone else "",
        "Left to the plain pass": f"{events.n_fallback.fillna(0).mean():.0f}",
        "MB": f"{memory[0]:.0f}",
    }


def row(name):
    with tempfile.TemporaryDirectory() as folder:
        if callable(build := CASES[name].model):
            build(Path(folder) / "model.pt")
        return in_new_process(measure, name, Path(folder))


if __name__ == "__main__":
    print_table(map(row, chosen(CASES)))
