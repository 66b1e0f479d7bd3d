"""What an event costs when its network costs nothing, and how many the writer can take.

python -m benchmarks.around_the_network [the src folder of another checkout, to compare with]
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.measuring import VIDEO, print_table, seconds
from napari_yoru_explain import Run, load_detector, open_frames
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.runs.computing import Computer

ROUNDS, EVENTS, WRITTEN = 3, 20, 300
# It uses only what the manual describes, so that it runs on any release.
EVENT_SECONDS = f"""
import sys, tempfile, time
import napari_yoru_explain as ye

frames = ye.open_frames(sys.argv[1])
x, y = (side // 2 for side in frames[0].shape[1::-1])
detector = ye.load_detector(lambda frame: [(x - 60, y - 60, x + 60, y + 60, 0.9, 0)])
run = ye.Run(detector, ye.Settings())
run.add(frames, [(index, detector.detect(frames[0])[0]) for index in range({EVENTS + 1})])
with tempfile.TemporaryDirectory() as folder:
    run.save_in(folder)
    ends = [time.perf_counter() for step in run.steps() if step.event]
print((ends[-1] - ends[0]) / {EVENTS})
"""


def event_seconds(video, source):
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    command = [sys.executable, "-c", EVENT_SECONDS, video]
    return float(subprocess.check_output(command, env=environment, text=True))


def writer_seconds(video, folder):
    """The time of the process that saves, for each event that a worker has computed."""
    frames = open_frames(video)
    detector = load_detector(lambda frame: [(200, 150, 340, 290, 0.9, 0)])
    run, found = Run(detector), detector.detect(frames[0])[0]
    requests = run.add(frames, [(index, found) for index in range(WRITTEN)])
    run.save_in(folder)
    computer = Computer(detector, run.header, run.sources)
    computed = computer.pack(finish(computer.measure(computer.read(requests[0]))))

    def write():
        for request in requests:
            row = replace(computed.event.row, **request.cells())
            run.store.keep(replace(computed.event, row=row), computed.lines)

    return seconds(write) / WRITTEN


def rows(folder, other):
    videos = {
        "640×480": VIDEO,
        "1920×1080": inputs.resized_video(folder / "hd.mp4", (1080, 1920), 30),
    }
    for name, video in videos.items():
        sources = [None, other] if other else [None]
        own, *theirs = np.min(
            [[event_seconds(video, s) for s in sources] for _ in range(ROUNDS)], 0
        )
        row = {"Frames": name, "Each event, ms": f"{1000 * own:.0f}"}
        if theirs:
            row |= {"The other, ms": f"{1000 * theirs[0]:.0f}", "Share": f"{own / theirs[0]:.0%}"}
        yield row


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(rows(Path(name), sys.argv[1] if sys.argv[1:] else None))
        print(f"Saving one event takes {1000 * writer_seconds(VIDEO, Path(name) / 'run'):.1f} ms.")
