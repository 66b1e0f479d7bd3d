"""The scene test of the shared models on the real flies, and how well its intervals cover.

python -m benchmarks.scene [floor, company, honest, yolo11n, yolov5s or coverage]
"""

import tempfile
import time
from dataclasses import replace

import numpy as np

from benchmarks.measuring import V5, V11, chosen, print_table
from napari_yoru_explain import load_detector, open_frames, scene_test
from napari_yoru_explain.studies.scene.rows import TESTS
from napari_yoru_explain.studies.scene.statistics import summarise
from tests.support.scenes import by_shape, confounded, reader
from tests.support.shared import DATA, PROJECT

PLANTED = DATA.parent / "scene" / "models"
MODELS = {name: PLANTED / f"{name}.pt" for name in ("floor", "company", "honest")}
MODELS |= {"yolo11n": V11, "yolov5s": V5}
SIMULATIONS = 500


def seconds_per_pass(detector, frame, count=20):
    detector.detect(frame)
    start = time.process_time()
    for _ in range(count):
        detector.detect(frame)
    return (time.process_time() - start) / count


def model_row(name):
    detector, frames = load_detector(MODELS[name]), open_frames(PROJECT)
    before = seconds_per_pass(detector, frames[0])
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        result = scene_test(detector, frames, out=folder)
        seconds = time.process_time() - start
    plain = (before + seconds_per_pass(detector, frames[0])) / 2
    row = {"Model": name}
    for test in TESTS:
        one = result.summary_of(test)
        row[test.capitalize()] = (
            f"{one.verdict}: {one.gap:z.2f} ({one.gap_low:z.2f} to {one.gap_high:z.2f})"
        )
    left_out = result.summary_of("host").n_left_out
    return row | {"Left out": left_out, "Time in passes": f"{round(seconds / plain, -1):,.0f}"}


def coverage_rows():
    """The default design on 30 frames, with outcomes drawn so that the true gap is known."""
    result = scene_test(reader(by_shape), confounded(30))
    animals = [one.row for one in result.animals]
    trials = [row for row in result.rows if row.test == "arena"]
    skipped, rng = dict.fromkeys(set(TESTS) - {"arena"}, "skipped"), np.random.default_rng(0)
    # The shares of animals that can be swayed, of hosts that sway, and of trials lost by chance.
    for weak, strong, chance in [
        (0, 0, 0.2),
        (0.5, 1, 0),
        (1, 0.3, 0),
        (0.5, 0.5, 0),
        (0.5, 0.5, 0.1),
    ]:
        truth, found = weak * strong * (1 - chance), []
        for _ in range(SIMULATIONS):
            is_weak, is_strong = rng.random((2, 30)) < [[weak], [strong]]
            drawn = []
            for row in trials:
                swayed = is_weak[row.frame_index] and is_strong[row.host_frame_index]
                lost = (swayed and row.host_kind == "unlike") or rng.random() < chance
                drawn.append(replace(row, kept=not lost))
            found.append(summarise(drawn, animals, skipped)[0])
        yield {
            "Animals swayed, hosts swaying, chance": f"{weak}, {strong}, {chance}",
            "True gap": f"{truth:.2f}",
            "Covered": f"{np.mean([one.gap_low <= truth <= one.gap_high for one in found]):.1%}",
            "Depends": f"{np.mean([one.verdict == 'depends' for one in found]):.1%}",
        }


if __name__ == "__main__":
    names = chosen([*MODELS, "coverage"])
    print_table(model_row(name) for name in names if name in MODELS)
    if "coverage" in names:
        print_table(coverage_rows())
