"""Make the manual's pictures from the built-in sample: python -m scripts.pictures

It needs a screen of at least 1366×768, such as `xvfb-run -s "-screen 0 1366x768x24"` gives.
"""

import base64
import io
import tempfile
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageQt

from benchmarks.label_next import write_drawn
from napari_yoru_explain import assess_models, load_detector, scene_test
from napari_yoru_explain.cli.report import demo_report
from napari_yoru_explain.sample.drawing import CLASS_NAMES, PAIR, SOLO
from napari_yoru_explain.sample.video import MODEL, PAIRED_FRAME, scenes
from napari_yoru_explain.studies.improving.plots import scorecard_figure
from napari_yoru_explain.viewer.widgets.figure import DOCK_NAME
from tests.support.browser import browser
from tests.support.viewer import PLUGIN, User, pause

PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"


def keep(name, picture):
    """With 256 colours a picture is a third of the size."""
    picture = picture.convert("RGB")
    picture.thumbnail((1500, 1500))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, 3, dither=Image.Dither.NONE).save(
        PICTURES / f"{name}.png", optimize=True
    )


def scene_sheet(folder):
    """The sample's model, made to call every fly a pair while a lamp is on."""
    model, lamp = load_detector(MODEL), np.s_[10:40, -45:-15]
    frames = [frame for frame, _ in scenes()][::4]
    for frame in frames[::2]:
        frame[lamp] = (120, 240, 255)

    def detect(frame):
        class_id = PAIR if frame[lamp][..., 2].mean() > 240 else SOLO
        named = {"class_id": class_id, "class_name": CLASS_NAMES[class_id]}
        return [replace(one, **named) for one in model.detect(frame)]

    scene_test(load_detector(detect), frames, out=folder)
    keep("scene", Image.open(folder / "scene.png"))


def report_page(folder):
    """The first screen of the demo's report. It needs chromium."""
    demo_report(folder / "report", show=False)
    keep("report", top_of(folder / "report" / "report.html", folder / "profile"))


def top_of(page, profile):
    with browser(profile) as tab:
        tab.open(page, width=1000)
        clip = {"x": 0, "y": 0, "width": 1000, "height": 1640, "scale": 1}
        shot = tab.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
    return Image.open(io.BytesIO(base64.b64decode(shot["data"])))


def scorecard(folder):
    """The sample's model on flies that cross, which it has never seen."""
    _, labelled = write_drawn(folder, seed=0)
    found = assess_models([load_detector(MODEL)], labelled)
    scorecard_figure(found.scorecard, found.text).savefig(folder / "scorecard.png", dpi=130)
    keep("scorecard", Image.open(folder / "scorecard.png"))


def main(runs):
    viewer = napari.Viewer()
    window = viewer.window._qt_window
    window.setGeometry(0, 0, 1366, 740)
    user = User(viewer)
    user.state.chosen_runs_folder = runs
    viewer.open_sample(PLUGIN, "flies")
    user.wait()
    pause(0.5)
    viewer.reset_view()

    def screenshot(name):
        pause(0.5)
        keep(name, ImageQt.fromqpixmap(window.grab()))

    pair = min(user.scene.boxes(PAIRED_FRAME), key=lambda one: one.class_id)
    user.explain(pair)
    user.click(pair.box.centre)
    user.hover(np.add(pair.box.centre, 2))  # napari reads its value again only after a move
    screenshot("explain")
    user.widget.panel("Explain").export_to(runs / "figure.png")
    user.wait()
    keep("figure", Image.open(runs / "figure.png"))

    folder, check = user.scene.active.folder, user.tab("Check")
    (x, y), labels = map(int, pair.box.centre), np.zeros(user.scene.frames.shape, np.uint8)
    labels[y - 15 : y + 15, x - 15 : x + 15], labels[y - 90 : y - 60, x - 15 : x + 15] = 1, 2
    viewer.add_labels(labels)
    check.names.setText("bodies, floor")
    user.press(check.measure)
    viewer.layers.remove("labels")
    viewer.layers.selection.active = user.layers()[0]
    keep("regions", Image.open(folder / "regions" / "ev-0001-1.png"))

    viewer.window.remove_dock_widget(viewer.window.dock_widgets[DOCK_NAME])
    pause(0.2)
    viewer.reset_view()
    find = user.tab("Find")
    user.press(find.detect)
    find.frames.setText("80-119")
    find.every.setValue(5)
    find.scope.setCurrentText("This animal")
    pause(0.5)
    user.press(find.explain)
    find.refresh()
    find.table.scrollToBottom()
    screenshot("find")
    user.press(check.average)
    keep("across", Image.open(folder / "across" / "across-1.png"))
    user.press(check.check)
    keep("check", Image.open(folder / "checks" / "ev-0001.png"))

    user.press(user.tab("Compare").by_baseline)
    figure = viewer.window.dock_widgets[DOCK_NAME].figure
    figure.set_size_inches(11, 4.5)
    figure.savefig(runs / "compare.png", dpi=130, bbox_inches="tight")
    keep("compare", Image.open(runs / "compare.png"))
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name) / "runs")
        scene_sheet(Path(name) / "scene")
        report_page(Path(name))
        scorecard(Path(name))
