"""The bridge, in a real child process, against stand-ins with YORU's entry points."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from napari_yoru_explain import ExplainError, load_detector, occlusion
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors import bridge
from napari_yoru_explain.detectors.identity import check_identity
from napari_yoru_explain.detectors.letterbox import Letterbox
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


def stand_in(folder, entry="b2", trouble="pass", shift=0, loading="pass"):
    name, signature = ENTRIES[entry]
    (folder / name).parent.mkdir(parents=True)
    code = MODEL_CODE.replace("TROUBLE", trouble).replace("SHIFT", str(shift))
    (folder / name).write_text(f"{code}def {signature}:\n    {loading}\n    return Model()\n")
    return {"yoru_python": sys.executable, "yoru_dir": folder}


def checked(installation, toy=None, frame=None, **description):
    toy = toy or Toy()
    toy.info = replace(toy.info, options=DetectorOptions(**installation), **description)
    return check_identity(toy, two_squares() if frame is None else frame)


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


@pytest.mark.parametrize("folder", [".", "yoru"])
def test_the_first_beta_is_run_from_where_it_finds_yolov5(tmp_path, folder):
    installation = stand_in(tmp_path, "b1", loading="os.listdir('./libs/yolov5')")
    (tmp_path / "yoru" / "libs" / "yolov5").mkdir()
    check = checked(installation | {"yoru_dir": tmp_path / folder})
    assert (check.status, "2.0.0b1" in check.against) == ("passed", True)


@pytest.mark.parametrize(
    ("entry", "backend", "loading", "reason"),
    [
        ("v1", "ultralytics", "pass", "no ultralytics backend"),
        ("b1", "onnx", "pass", "no onnx backend"),
        ("b2", "yolov5", "import models.yolo", "No module named 'models'"),
    ],
)
def test_a_yoru_that_cannot_load_the_model_is_skipped(tmp_path, entry, backend, loading, reason):
    check = checked(stand_in(tmp_path, entry, loading=loading), backend=backend)
    assert (check.status, check.exact) == ("skipped", None)
    assert "cannot load this model" in check.message
    assert reason in check.message


def test_a_folder_without_yoru_is_an_error(tmp_path):
    with pytest.raises(ExplainError, match="holds no YORU"):
        checked({"yoru_python": sys.executable, "yoru_dir": tmp_path})


def test_a_floor_that_leaves_nothing_to_compare_is_no_pass(tmp_path):
    dim = two_squares() // 2
    assert len(Toy().detect(dim)) == 2
    check = checked(stand_in(tmp_path, "b1", "return []"), frame=dim, backend="torchvision")
    assert (check.status, check.exact) == ("skipped", None)
    assert "only confidences above 0.5" in check.message


@pytest.mark.parametrize(("size", "status"), [(32, "passed"), (64, "failed")])
def test_the_box_tolerance_follows_the_size_of_the_input(tmp_path, size, status):
    class Shrinking(Toy):
        def forward(self, frames):
            [prediction] = super().forward(frames)
            prediction.letterbox = Letterbox.centred(frames[0].shape[:2], (size, size))
            return [prediction]

    boxes = np.array([(16, 16, 48, 48), (80, 16, 112, 48)]) + 4  # one pixel of the smaller input
    toy = Shrinking(boxes=boxes.tolist())
    assert checked(stand_in(tmp_path), toy).status == status


@pytest.mark.parametrize(("choice", "used"), [("more['device']", "cuda:1"), ("'cpu'", "cpu")])
def test_a_card_is_asked_for_by_number_and_the_real_device_recorded(tmp_path, choice, used):
    loading = f"Model.device = {choice}; assert more['device'] == '1'"
    check = checked(stand_in(tmp_path, loading=loading), device="cuda:1")
    assert (check.status, check.device) == ("passed", used)


def test_a_black_box_records_the_thresholds_and_device_of_the_first_beta(tmp_path):
    weights = "[types.SimpleNamespace(device='cuda:0')]"
    loading = f"Model.parameters = lambda self: {weights}"
    installation = stand_in(tmp_path, "b1", loading=loading)
    info = load_detector(MODEL, black_box=True, conf=0.1, device="cpu", **installation).info
    assert (info.options.conf, info.options.nms_iou, info.device) == (0.25, 0.7, "cuda:0")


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
