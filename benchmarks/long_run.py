"""Time and memory for each event over a long run.

python -m benchmarks.long_run [events]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measuring import megabytes, print_table, seconds
from napari_yoru_explain import Run, Settings, load_detector, open_frames
from napari_yoru_explain.sample.video import MODEL, sample_video

PARTS = 5


def main(folder, count):
    detector, frames = load_detector(MODEL), open_frames(sample_video())
    found = [(index, one) for index, frame in enumerate(frames) for one in detector.detect(frame)]
    run = Run(
        detector, Settings(region="box", patch_size=48, stride=48, cache=False, previews=False)
    )
    for place in np.random.default_rng(0).permutation(count):
        turn, (index, one) = place // len(found), found[place % len(found)]
        # The very same detection would be one event.
        run.add(frames, [(index, replace(one, confidence=one.confidence - turn / 1e6))])
    run.save_in(folder / "run")

    picture = frames[0]

    def parts():
        events = (step for step in run.steps() if step.event)
        for part in range(PARTS):
            size, taken, passes = count // PARTS, 0.0, []
            for done in range(size):
                taken += seconds(next, events)
                passes += [seconds(detector.detect, picture)] if done % 4 == 0 else []
            yield {
                "Events": f"{part * size + 1:,}–{(part + 1) * size:,}",
                "ms each": f"{1000 * taken / size:.0f}",
                "In plain passes": f"{taken / size / np.mean(passes):.1f}",
                "MB in all": f"{megabytes():.0f}",
            }
        list(events)

    print_table(parts())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 1000)
