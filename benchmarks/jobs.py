"""A run in one process against the same run in worker processes: python -m benchmarks.jobs"""

import tempfile
import time

import psutil

from benchmarks.measuring import V11, VIDEO, in_new_process, print_table
from napari_yoru_explain import Run, load_detector, open_frames
from napari_yoru_explain.runs.processes import chosen_executor

EVENTS = 24


def row(jobs):
    detector, frames = load_detector(V11), open_frames(VIDEO)
    run = Run(detector, {"region": "box", "cache": False, "identity_check": False})
    run.add(frames, [(index, detector.detect(frames[index])[0]) for index in range(EVENTS)])
    with tempfile.TemporaryDirectory() as folder:
        run.save_in(folder)
        start = time.perf_counter()
        with chosen_executor(run, jobs, None) as executor:
            ends = [time.perf_counter() for step in run.steps(executor=executor) if step.event]
    each = (ends[-1] - ends[jobs - 1]) / (EVENTS - jobs)
    return {
        "Jobs": jobs,
        "First event, s": f"{ends[0] - start:.1f}",
        "Each further one, s": f"{each:.2f}",
    }


if __name__ == "__main__":
    print_table(in_new_process(row, jobs) for jobs in (1, max(psutil.cpu_count() // 2, 2)))
