"""Every step through the API, the command line and the widget, on small and large inputs.

python -m benchmarks.everything [words of the inputs to run]
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import napari_yoru_explain as ye
from benchmarks import inputs
from benchmarks.measuring import V5, V11, VIDEO, chosen, in_new_process, print_table, seconds
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.settings import CheckOptions
from napari_yoru_explain.sample.drawing import Fly, draw_arena, draw_scene
from napari_yoru_explain.sample.video import MODEL, sample_video
from napari_yoru_explain.sources.video_writing import video_writer
from tests.support import families
from tests.support.command import PROGRAM

STEPS = ("Open", "Detect", "Explain, save", "Check", "Reopen", "Figure", "Stack")
SETTINGS, CHECK = {"region": "box"}, {"steps": 5, "orders": 2}


def repeated(frame, folder):
    with video_writer(folder / "video.mp4", frame.shape[:2], 30) as add:
        for _ in range(10):
            add(frame)
    return folder / "video.mp4"


def crowd(folder):
    rng, places = np.random.default_rng(0), np.mgrid[64:1280:128, 64:640:128].reshape(2, -1).T
    flies = [[Fly(x, y, rng.uniform(0, 6), 75)] for x, y in places]
    wide = torch.load(MODEL, weights_only=False) | {"train_args": {"imgsz": 1280}}
    torch.save(wide, folder / "model.pt")
    return repeated(draw_scene(draw_arena((640, 1280), rng), flies)[0], folder), folder / "model.pt"


def medium(folder):
    families.yolov5("yolov5m", folder / "model.pt")
    return repeated(families.flies((480, 640)), folder), folder / "model.pt"


def images(folder):
    (folder / "images").mkdir()
    picture = cv2.imencode(".jpg", ye.open_frames(VIDEO)[0])[1].tobytes()
    for number in range(10_000):
        (folder / "images" / f"fly_{number}.jpg").write_bytes(picture)
    return folder / "images", V11


def events(folder):
    video = inputs.looped_video(VIDEO, folder / "video.mp4", 120)
    inputs.large_run(video, inputs.fitted_table(inputs.ANTS, video), 5000, folder / "large")
    return None, V5


INPUTS = {
    "The sample": lambda folder: (Path(shutil.copy(sample_video(), folder)), MODEL),
    "4K, YOLOv5s": lambda folder: (inputs.resized_video(folder / "4k.mp4", (2160, 3840), 10), V5),
    "50 animals": crowd,
    "YOLOv5m": medium,
    "10,000 images, YOLO11n": images,
    "5,000 events": events,
}


def timed(source, actions):
    """Without a source there is a large run, which is only reopened and exported."""
    return {step: seconds(actions[step]) for step in STEPS[0 if source else 4 :] if step in actions}


def by_api(source, model, run):
    detector, seen = ye.load_detector(model), {}

    def explain():
        one = ye.Run(detector, ye.Settings(**SETTINGS))
        one.add(seen["frames"], [(0, seen["found"][0][0])])
        one.save_in(run)
        one.finish()

    return timed(
        source,
        {
            "Open": lambda: seen.update(frames=ye.open_frames(source)),
            "Detect": lambda: seen.update(found=[detector.detect(f) for f in seen["frames"][:10]]),
            "Explain, save": explain,
            "Check": lambda: ye.check_run(run, detector=detector, **CHECK),
            "Reopen": lambda: ye.open_run(run).events[0].map("delta_map"),
        },
    )


def command(*words):
    subprocess.run([*PROGRAM, *map(str, words)], check=True, capture_output=True)


def by_commands(source, model, run):
    start = (source, "--model", model, "--frames")
    words = {
        "Detect": ("detect", *start, "0-9", "--out", run.with_suffix(".csv")),
        "Explain, save": (
            "run",
            *start,
            0,
            "--detection",
            0,
            "--region",
            "box",
            "--no-cache",
            "--out",
            run,
        ),
        "Check": ("check", run, "--steps", CHECK["steps"], "--orders", CHECK["orders"]),
        "Figure": ("export", run, "--event", "ev-0001", "--out", run.with_suffix(".pdf")),
        "Stack": ("export", run, "--out", run.with_suffix(".tif")),
    }
    return timed(source, {step: partial(command, *line) for step, line in words.items()})


def by_widget(source, model, run):
    import napari

    from tests.support.viewer import PLUGIN, User

    user = User(napari.Viewer())
    user.state.chosen_runs_folder = run.parent / "viewer"
    user.widget.inputs.use_model(model)
    user.set(**SETTINGS)
    find, check, panel = map(user.widget.panel, ("Find", "Check", "Explain"))
    check.check_options.draft.fill(CheckOptions(**CHECK))
    user.wait()

    def detect():
        user.wait()
        find.frames.setText("0-9")
        user.press(find.detect)
        find.frames.clear()

    def explain():
        user.scene.select(user.scene.boxes(0)[0])
        user.explain()

    def reopen():
        folder = user.scene.active.folder if source else run
        user.viewer.layers.clear()
        user.viewer.open(folder, plugin=PLUGIN)

    def export(name):
        panel.export_to(run.with_name(name))
        user.wait()

    actions = (
        lambda: user.viewer.open(source, plugin=PLUGIN),
        *(detect, explain, partial(user.press, check.check), reopen),
        *(partial(export, name) for name in ("viewer.pdf", "viewer.tif")),
    )
    times = timed(source, dict(zip(STEPS, actions, strict=True)))
    user.viewer.close()
    return times


def rows(name):
    with tempfile.TemporaryDirectory() as folder:
        source, model = INPUTS[name](Path(folder))
        for way, measure in {"API": by_api, "command": by_commands, "widget": by_widget}.items():
            times = in_new_process(
                measure, source, model, Path(folder) / (way if source else "large")
            )
            cells = {step: f"{times[step]:.2f}" if step in times else "" for step in STEPS}
            yield {"Input": name, "Through": way, **cells}


START = """
import sys, time, napari, npe2
viewer, start = napari.Viewer(), time.perf_counter()
npe2.PluginManifest.from_distribution("napari-yoru-explain")
found = time.perf_counter()
viewer.window.add_plugin_dock_widget("napari-yoru-explain")
assert "torch" not in sys.modules
print(found - start, time.perf_counter() - found)
"""


def starting():
    manifest, widget = map(float, subprocess.check_output([sys.executable, "-c", START]).split())
    times = {"Reading the manifest": manifest, "Opening the widget": widget}
    times["--help"] = seconds(command, "--help")
    return ({"Start": name, "ms": f"{1000 * value:.0f}"} for name, value in times.items())


if __name__ == "__main__":
    names = chosen(INPUTS)
    print_table(starting())
    print_table(row for name in names for row in rows(name))
