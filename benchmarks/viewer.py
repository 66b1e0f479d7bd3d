"""Stepping, jumping and stalls in a real viewer, on short and on long videos.

python -m benchmarks.viewer [words of the cases to run]
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.measuring import (
    V5,
    VIDEO,
    chosen,
    in_new_process,
    peak_memory,
    print_table,
    seconds,
)
from napari_yoru_explain import Settings

CASES = {
    "640×480, 300 frames": ((480, 640), 1, 1),
    "640×480, 36,000 frames": ((480, 640), 120, 1),
    "640×480, ten times the detections": ((480, 640), 120, 10),
    "1920×1080, 300 frames": ((1080, 1920), 1, 1),
    "1920×1080, 36,000 frames": ((1080, 1920), 120, 1),
}


def make(name, folder):
    shape, loops, copies = CASES[name]
    short = VIDEO if shape == (480, 640) else folder.parent / "large.mp4"
    if not short.exists():
        inputs.resized_video(short, shape)
    video = inputs.looped_video(short, folder / "video.mp4", loops)
    table = inputs.fitted_table(
        inputs.ANTS if loops > 1 else VIDEO.with_suffix(".csv"), video, copies
    )
    inputs.large_run(video, table, 1000, folder / "run")


def measure(name, folder):
    import napari
    from qtpy.QtCore import QTimer

    from tests.support.viewer import PLUGIN, User, pause, wait_for

    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    user = User(viewer)
    user.widget.inputs.use_model(V5)
    user.wait()
    pause(0.3)

    def first_frame(path):
        """Until the canvas has first been drawn with the video's layer in place."""
        start, added, drawn = time.perf_counter(), [], []
        viewer.layers.events.inserted.connect(lambda _: added.append(1), position="last")
        user.canvas.events.draw.connect(
            lambda _: added and drawn.append(time.perf_counter()), position="last"
        )
        viewer.open(path, plugin=PLUGIN)
        wait_for(lambda: drawn)
        user.wait()
        return drawn[0] - start

    def step(frame):
        """Drawing, which Qt does afterwards, is left out."""
        taken = seconds(viewer.dims.set_current_step, 0, frame)
        wait_for(lambda: True)
        return 1000 * taken

    def longest_stall(drawing):
        """During a default map, while the user steps a frame five times a second."""
        scene, ticks = user.scene, [time.perf_counter()]
        user.state.settings.fill(
            Settings(
                cache=False,
                context_scale=3 - drawing,
                stride=scene.frames.shape[0] // 30,
                patch_size=scene.frames.shape[0] // 15,
            )
        )
        detector, start = user.state.detector, scene.index
        found = detector.detect(scene.frames[start])[0]
        clock = QTimer(interval=5, timeout=lambda: ticks.append(time.perf_counter()))
        hand = QTimer(
            interval=200, timeout=lambda: viewer.dims.set_current_step(0, start + len(ticks) % 2)
        )
        ticks[0] = time.perf_counter()
        viewer.window._qt_window.setUpdatesEnabled(drawing)
        clock.start()
        hand.start()
        user.actions.explaining.explain([(start, found)])
        user.wait()
        return 1000 * np.diff(ticks).max()

    with peak_memory() as memory:
        opening = first_frame(folder / "video.mp4")
        viewer.layers.clear()
        reopening = first_frame(folder / "run")
        user.scene.set_file(user.scene.file, use=True)
        user.tab("Find")
        pause(0.5)
        mapped = sorted({event.frame_index for event in user.scene.active.events})
        first = max(mapped, key=lambda frame: np.isin(range(frame, frame + 100), mapped).sum())
        step(first)
        forwards = [step(frame) for frame in range(first + 1, first + 100)]
        for frame in np.linspace(0, len(user.scene.frames) - 1, 6).astype(int):
            step(frame)  # so that the frames above are forgotten
        step(first + 100)
        backwards = [step(frame) for frame in range(first + 99, first, -1)]
        places = np.random.default_rng(0).integers(0, len(user.scene.frames), 30)
        jumps = [step(frame) for frame in places]
        step(first)
        stalls = longest_stall(drawing=False), longest_stall(drawing=True)
    row = {
        "Case": name,
        "Open video, s": f"{opening:.2f}",
        "Open run, s": f"{reopening:.2f}",
        "Forwards, ms": f"{np.mean(forwards):.1f}",
        "Backwards, ms": f"{np.mean(backwards):.1f}",
        "Jump, ms: mean": f"{np.mean(jumps):.0f}",
        "longest": f"{max(jumps):.0f}",
        "Longest stall, ms": f"{stalls[0]:.0f}",
        "with drawing": f"{stalls[1]:.0f}",
        "MB": f"{memory[0]:.0f}",
    }
    viewer.close()
    return row


def rows(names):
    with tempfile.TemporaryDirectory() as parent:
        for name in names:
            (folder := Path(parent) / "case").mkdir()
            make(name, folder)
            yield in_new_process(measure, name, folder)
            shutil.rmtree(folder)


if __name__ == "__main__":
    print_table(rows(chosen(CASES)))
