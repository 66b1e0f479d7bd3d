"""The values that YORU's own code gave on real flies."""

import json

import numpy as np
import pandas as pd
import pytest

from napari_yoru_explain import load_detector, odam, open_frames
from tests.support.command import succeed
from tests.support.shared import DATA, PROJECT, needs_shared

pytestmark = needs_shared
EXPECTED = DATA / "expected"
CASES = json.loads((EXPECTED / "cases.json").read_text()) if EXPECTED.is_dir() else {"absent": {}}
MODELS = ("exp_yolov5s", "exp_yolo11n")


@pytest.mark.parametrize("model", MODELS)
def test_detections_on_every_labelled_frame(model, tmp_path):
    weights = PROJECT / model / "weights" / "best.pt"
    succeed("detect", PROJECT, "--model", weights, "--out", tmp_path / "found.csv")
    found = pd.read_csv(tmp_path / "found.csv").sort_values("file_name", kind="stable")
    wanted = pd.read_csv(EXPECTED / "detections.csv").query("model == @model")
    wanted = wanted.sort_values("image", kind="stable")
    assert list(found.file_name + ".png") == list(wanted.image)
    assert list(found["class"]) == list(wanted["class"])
    corners = ["x1", "y1", "x2", "y2"]
    np.testing.assert_allclose(found[corners], wanted[corners], atol=0.01, rtol=0)
    np.testing.assert_allclose(found.confidence, wanted.confidence, atol=1e-4, rtol=0)


@pytest.mark.parametrize("mode", ["fixed_candidate", "redetect"])
@pytest.mark.parametrize("name", CASES)
def test_every_patch(name, mode, tmp_path):
    case, run = CASES[name], tmp_path / "run"
    source, model = EXPECTED / case["frame"], EXPECTED / case["model"]
    options = ["--detection", case["detection"], "--identity-mode", mode, *case["options"]]
    succeed("run", source, "--model", model, "--out", run, "--no-previews", *options)
    (event,) = pd.read_csv(run / "results.csv").itertuples()
    assert (event.candidate_index, event.noop_delta) == (case["candidate_index"], 0)
    assert event.reference_score == pytest.approx(
        case["detections"][case["detection"]][4], abs=1e-4
    )
    assert event.engine == "incremental"
    assert event.audit_max_abs_diff <= 1e-5

    found = pd.read_csv(run / "perturbations.csv").query("kind != 'noop'")
    wanted = pd.read_csv(EXPECTED / f"{name}.csv")
    same = ["patch_id", "kind", "x0", "y0", "x1", "y1"]
    assert found[same].to_numpy().tolist() == wanted[same].to_numpy().tolist()
    np.testing.assert_allclose(found.pixel_change, wanted.pixel_change, atol=1e-3, rtol=0)
    if mode == "redetect":
        assert list(found.status) == list(wanted.redetect_status)
        scores = wanted.redetect_score.where(wanted.redetect_status == "matched")
    else:
        assert list(found.candidate_kept) == list(wanted.candidate_kept)
        scores = wanted.fixed_score
    np.testing.assert_allclose(found.perturbed_score, scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_odam_stays_on_the_chosen_fly(model):
    detector = load_detector(PROJECT / model / "weights" / "best.pt")
    frame = open_frames(PROJECT / "all_label_images" / "s_cop_td_00448.png")[0]
    flies = detector.detect(frame)
    y, x = np.indices(frame.shape[:2]) + 0.5
    for chosen, other in (flies, flies[::-1]):
        own, rival = (np.hypot(x - f.box.centre[0], y - f.box.centre[1]) for f in (chosen, other))
        cam = odam(detector, frame, chosen).cam
        assert cam[own < rival].sum() >= 0.9 * cam.sum() > 0
