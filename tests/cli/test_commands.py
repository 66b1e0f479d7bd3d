import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from napari_yoru_explain import open_run
from napari_yoru_explain.cli.arguments import expand_wildcards
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import PROGRAM, QUICK, call, succeed

LIGHT = (*QUICK, "--no-previews", "--no-identity-check")


def test_the_demo_lies_on_the_animal_and_needs_neither_qt_nor_a_socket(tmp_path):
    code = f"""
import sys
def refuse(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        opened.append(event)
        raise OSError(event)
opened = []
sys.addaudithook(refuse)
sys.modules.update(napari=None, qtpy=None, PyQt6=None, PySide6=None)
sys.argv = ["napari-yoru-explain", "demo", "--no-viewer", "--out", {str(tmp_path / "run")!r}]
from napari_yoru_explain.cli import main
try:
    main()
finally:
    print("sockets:", opened)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "sockets: []" in done.stdout
    run = open_run(tmp_path / "run")
    (event,) = run.events
    assert event.row["in_box_mean_delta"] > 20 * abs(event.row["out_box_mean_delta"])
    assert run.header.manifest.identity_check.exact is True


def test_help_imports_no_heavy_library():
    code = "import sys, napari_yoru_explain.cli; print({'torch', 'pandas', 'cv2'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_detect_and_then_explain_some_of_the_file(tmp_path, video):
    found = tmp_path / "found.csv"
    succeed("detect", video, "--model", MODEL, "--frames", "0,98-101", "--out", found)
    table = pd.read_csv(found)
    assert table.frame.tolist() == [0, 0, 0, 98, 98, 99, 99, 100, 100, 101, 101]
    table.assign(tracking_id=table["class"] + 5).to_csv(found, index=False)
    words = ("run", video, "--model", MODEL, "--detections", found, *LIGHT)
    folder = succeed(*words, "--track", 5, "--every", 2).out.strip()
    run = open_run(folder)
    assert run.folder.parent == video.parent / "runs"
    assert [(e.frame_index, e.detection.class_name) for e in run.events] == [
        (98, "pair"),
        (100, "pair"),
    ]

    low, high = sorted(table.confidence)[1:3]
    limits = ("--min-confidence", low - 1e-9, "--max-confidence", high + 1e-9)
    assert len(open_run(succeed(*words, *limits).out.strip()).events) == 2


def test_a_file_from_flipped_frames_fails_and_names_the_flip(tmp_path, video):
    found = tmp_path / "found.csv"
    succeed("detect", video, "--model", MODEL, "--frames", 100, "--h-flip", "--out", found)
    words = ("run", video, "--model", MODEL, "--detections", found, *LIGHT, "--out")
    result = call(*words, tmp_path / "plain")
    assert (result.code, "With h_flip (horizontal) alone" in result.err) == (1, True)
    assert {e.row["error_code"] for e in open_run(tmp_path / "plain").events} == {
        "target_not_reproduced"
    }
    succeed(*words, tmp_path / "flipped", "--h-flip")


def test_settings_from_another_run_and_a_drawn_box(tmp_path, video):
    words = ("run", video, "--model", MODEL, "--frames", 0, "--out")
    succeed(*words, tmp_path / "a", "--detection", 1, "--baseline", "blur", *LIGHT)
    box = ("--box", "20,300,100,380", "--class", "solo")
    result = succeed(*words, tmp_path / "b", "--config", tmp_path / "a", "--sigma", 3, *box)
    assert "below the threshold" in result.err
    request = json.loads((tmp_path / "b" / "config.json").read_text("utf-8"))["method_config"]
    assert request["baseline"] == {"kind": "blur", "sigma": 3, "value": [180, 105, 255]}
    assert request["patch_size"] == [48, 48]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--stride", 64), "larger than the patch size"),
        (("--frames", 120), "frames are 0 to 119"),
        (("--frames", 0, "--detection", 7), "no detection 7"),
        (("--score-type", "obj_prob"), "has no score obj_prob"),
        (("--class", "ant"), "choose from pair, solo"),
        (("--against-class", "ant"), "choose from pair, solo"),
        (("--track", 1), "needs a file with track ids"),
        (("--box", "1,2,3", "--class", "solo"), "is no box"),
        (("--method", "gradcam", "--layer", "x"), "has no layer 'x'"),
        (("--model", "absent.pt"), "absent.pt cannot be loaded"),
    ],
)
def test_a_mistake_gets_one_sentence_and_leaves_no_folder(video, words, cause):
    result = call("run", video, "--model", MODEL, *words)
    assert (result.code, len(result.err.splitlines())) == (1, 1)
    assert cause in result.err
    assert not (video.parent / "runs").exists()


def test_config_brings_the_models_options_and_the_flips(tmp_path, video):
    words = ("run", video, "--model", MODEL, "--frames", 0, "--detection", 0, "--out")
    first = ("--conf", 0.4, "--nms-iou", 0.6, "--h-flip", "--follow-colour-tags", *LIGHT)
    succeed(*words, tmp_path / "a", *first)
    succeed(*words, tmp_path / "b", "--config", tmp_path / "a")
    succeed(*words, tmp_path / "c", "--config", tmp_path / "a", "--no-h-flip", "--conf", 0.5)
    a, b, c = (open_run(tmp_path / name).header for name in "abc")
    assert (a.model, a.manifest.inputs, a.settings) == (b.model, b.manifest.inputs, b.settings)
    assert (c.model.conf_thresh, c.model.iou_thresh) == (0.5, 0.6)
    assert (c.sources["src-001"].h_flip, c.sources["src-001"].follow_colour_tags) == (False, True)


def test_debug_shows_the_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_yoru_explain.cli.exporting.open_run", lambda folder: 1 / 0)
    words = ("export", tmp_path, "--out", tmp_path / "a.png")
    assert call(*words).err.endswith("Add --debug to see where.\n")
    assert "in export_run" in call(*words, "--debug").err
    assert "in export_run" in call("--debug", *words).err


def test_redirected_output_is_utf_8_whatever_the_code_page():
    code_page = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [*PROGRAM, "export", "交尾", "--out", "a.png"], env=code_page, capture_output=True
    )
    assert "交尾 is no run folder" in done.stderr.decode("utf-8")


def test_brackets_in_a_name_are_no_wildcard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("fly1.mp4", "fly[1].mp4", "fly[1]b.mp4"):
        (tmp_path / name).touch()
    assert expand_wildcards(["run", "fly[1].mp4", "a?"]) == ["run", "fly[1].mp4", "a?"]
    assert expand_wildcards(["fly[1]*.mp4"]) == ["fly[1].mp4", "fly[1]b.mp4"]
