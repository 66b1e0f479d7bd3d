"""The bridge, in a real child process, against stand-ins with YORU's entry points."""

import json
import sys
from dataclasses import replace

import pytest

from napari_yoru_explain import ExplainError, load_detector, occlusion
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors import bridge
from napari_yoru_explain.detectors.identity import check_identity
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import QUICK, call
from tests.support.toys import BLACK, Toy, two_squares

MODEL_CODE = """
import os, time, types
def rows(frame):
    print("YORU is talking")
    os.write(1, b"{so is a library}\\n")
    if frame.any():
        TROUBLE
    lights = (frame[16:48, x : x + 32].mean() / 255 for x in (80, 16))
    found = zip((80, 16), (0.9, 0.8), lights)
    return [[x, 16, x + 32, 48, top * light + SHIFT, 0] for x, top, light in found if light]
class Model:
    names = {0: "solo"}
    def __call__(self, frame):
        return types.SimpleNamespace(xyxy=[rows(frame)])
    def detect(self, frame):
        return [dict(zip("x1 y1 x2 y2 conf class_id".split(), row)) for row in rows(frame)]
"""
ENTRIES = {
    "b2": ("yoru/libs/plugins.py", "get_detector(backend, path, conf_thresh, iou_thresh, **more)"),
    "b1": ("yoru/libs/yolo_wrapper.py", "load_yolo_model(path, model_type='auto')"),
    "v1": ("yoru/libs/yolov5/hubconf.py", "custom(path)"),
}


def stand_in(folder, entry="b2", trouble="pass", shift=0):
    name, signature = ENTRIES[entry]
    (folder / name).parent.mkdir(parents=True)
    code = MODEL_CODE.replace("TROUBLE", trouble).replace("SHIFT", str(shift))
    (folder / name).write_text(f"{code}def {signature}:\n    return Model()\n")
    return {"yoru_python": sys.executable, "yoru_dir": folder}


def checked(installation):
    toy = Toy()
    toy.info = replace(toy.info, options=DetectorOptions(**installation))
    return check_identity(toy, two_squares())


@pytest.mark.parametrize("entry", ENTRIES)
def test_each_entry_point(tmp_path, entry):
    check = checked(stand_in(tmp_path, entry))
    assert (check.status, check.exact, check.n_detections) == ("passed", True, 2)
    assert str(tmp_path) in check.against


@pytest.mark.parametrize(("shift", "status"), [(1e-3, "passed"), (0.02, "failed")])
def test_other_libraries_get_a_tolerance(tmp_path, shift, status):
    check = checked(stand_in(tmp_path, shift=shift))
    assert (check.status, check.exact) == (status, False)
    assert check.max_abs_diff == pytest.approx(shift)


def test_the_same_libraries_get_none(tmp_path):
    installation = stand_in(tmp_path, shift=1e-7)
    with (tmp_path / ENTRIES["b2"][0]).open("a") as file:
        file.write("import cv2\n")
    assert checked(installation).status == "failed"


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("1 / 0", "stopped .ZeroDivisionError"),
        ("os._exit(3)", "stopped"),
        ("time.sleep(99)", "no answer"),
    ],
)
def test_a_child_that_crashes_or_hangs(tmp_path, monkeypatch, trouble, words):
    monkeypatch.setattr(bridge, "FRAME_SECONDS", 1.5)
    with pytest.raises(ExplainError, match=words):
        checked(stand_in(tmp_path, trouble=trouble))


def test_yoru_as_a_black_box(tmp_path):
    detector = load_detector(MODEL, black_box=True, **stand_in(tmp_path))
    result = occlusion(detector, two_squares(), 1, BLACK | {"region": "box"})
    assert result.patch_delta == pytest.approx([0.2] * 4)
    assert check_identity(detector, two_squares()).status == "not_applicable"


def test_a_difference_stops_the_run(tmp_path, video):
    stand_in(tmp_path / "yoru")
    yoru = ("--yoru-python", sys.executable, "--yoru-dir", tmp_path / "yoru")
    result = call(
        "run", video, "--model", MODEL, "--frames", 0, "--out", tmp_path / "run", *yoru, *QUICK
    )
    manifest = json.loads((tmp_path / "run" / "manifest.json").read_text())
    assert (result.code, "identity check failed" in result.err) == (1, True)
    assert (manifest["status"], manifest["identity_check"]["status"]) == ("failed", "failed")
    assert manifest["events"]["ok"] == 0
