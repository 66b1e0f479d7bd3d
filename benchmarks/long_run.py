"""Time and memory for each event over a long run, and what its size costs afterwards.

python -m benchmarks.long_run [events]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import megabytes, print_table, seconds
from napari_yoru_explain import Run, Settings, load_detector, open_frames, open_run
from napari_yoru_explain.sample.video import MODEL, sample_video
from tests.support.command import succeed

PARTS = 5


def main(folder, count):
    detector, frames = load_detector(MODEL), open_frames(sample_video())
    found = [(index, one) for index, frame in enumerate(frames) for one in detector.detect(frame)]
    run = Run(detector, Settings(region="box", patch_size=48, stride=48, cache=False))
    run.add(
        frames, [found[place % len(found)] for place in np.random.default_rng(0).permutation(count)]
    )
    run.save_in(folder / "run")

    def parts():
        start, size = time.perf_counter(), count // PARTS
        for done, _ in enumerate((step for step in run.steps() if step.event), 1):
            if done % size == 0:
                yield {
                    "Events": f"{done - size + 1:,}–{done:,}",
                    "ms each": f"{1000 * (time.perf_counter() - start) / size:.0f}",
                    "MB in all": f"{megabytes():.0f}",
                }
                start = time.perf_counter()

    print_table(parts())
    afterwards = {
        "open_run": lambda: open_run(folder / "run"),
        "resume": lambda: succeed("resume", folder / "run"),
        "export a stack": lambda: succeed("export", folder / "run", "--out", folder / "maps.npz"),
        "across": lambda: succeed("across", folder / "run"),
    }
    print_table(
        {"Then": name, "s": f"{seconds(action):.1f}"} for name, action in afterwards.items()
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 1000)
