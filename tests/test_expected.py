"""The values that YORU's own code gave on real flies."""

import json

import numpy as np
import pandas as pd
import pytest

from napari_yoru_explain import Settings, load_detector, odam, open_frames, open_run
from napari_yoru_explain.core.baselines import baseline
from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.methods.scoring import score_edits
from napari_yoru_explain.methods.subject import Subject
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


def explained(case, run, *options):
    source, model = EXPECTED / case["frame"], EXPECTED / case["model"]
    options = ["--detection", case["detection"], *options, *case["options"]]
    succeed("run", source, "--model", model, "--out", run, "--no-previews", *options)
    (event,) = pd.read_csv(run / "results.csv").itertuples()
    assert (event.candidate_index, event.noop_delta) == (case["candidate_index"], 0)
    assert event.reference_score == pytest.approx(
        case["detections"][case["detection"]][4], abs=1e-4
    )
    return event, pd.read_csv(run / "perturbations.csv").query("kind != 'noop'")


def assert_reported(scores, wanted):
    """The expected values have no score for the winner among several matches."""
    is_known = (wanted.redetect_status != "ambiguous").to_numpy()
    reported = wanted.redetect_score.fillna(wanted.fixed_score)
    np.testing.assert_allclose(np.asarray(scores)[is_known], reported[is_known], atol=1e-4, rtol=0)


@pytest.mark.parametrize("mode", ["fixed_candidate", "redetect"])
@pytest.mark.parametrize("name", CASES)
def test_every_patch(name, mode, tmp_path):
    event, found = explained(CASES[name], tmp_path / "run", "--identity-mode", mode)
    assert (event.engine, event.n_fallback < len(found) / 2) == ("incremental", True)
    assert event.audit_max_abs_diff <= 1e-5

    wanted = pd.read_csv(EXPECTED / f"{name}.csv")
    same = ["patch_id", "kind", "x0", "y0", "x1", "y1"]
    assert found[same].to_numpy().tolist() == wanted[same].to_numpy().tolist()
    np.testing.assert_allclose(found.pixel_change, wanted.pixel_change, atol=1e-3, rtol=0)
    if mode == "redetect":
        assert list(found.status) == list(wanted.redetect_status)
        scores = wanted.redetect_score.where(wanted.redetect_status == "matched")
    else:
        assert list(found.candidate_kept) == list(wanted.candidate_kept)
        assert_reported(found.reported_score, wanted)
        scores = wanted.fixed_score
    np.testing.assert_allclose(found.perturbed_score, scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", CASES)
def test_the_plain_engines_reported_score(name):
    """On every patch where the candidate is not kept, up to 25, and as many others."""
    case, wanted = CASES[name], pd.read_csv(EXPECTED / f"{name}.csv").query("kind == 'patch'")
    wanted = wanted.sample(frac=1, random_state=0).groupby("candidate_kept").head(25)
    names = [word[2:].replace("-", "_") for word in case["options"][::2]]
    settings = Settings(engine="exact", **dict(zip(names, case["options"][1::2], strict=True)))
    detector, frame = (
        load_detector(EXPECTED / case["model"]),
        open_frames(EXPECTED / case["frame"])[0],
    )
    subject, fill = (
        Subject.find(detector, frame, case["detection"], settings),
        baseline(frame, settings),
    )
    rects, ids = wanted[["x0", "y0", "x1", "y1"]].to_numpy(), wanted.patch_id.tolist()
    edits = Edits(rects, lambda index: fill(Rect(*rects[index]), ids[index]))
    scores, evaluation = finish(score_edits(detector, frame, subject, edits))
    assert evaluation.engine == "exact"
    assert_reported(scores, wanted)


def test_a_hand_over_on_the_floor_is_not_drawn_as_a_drop(tmp_path):
    model, run = PROJECT / "exp_yolo11n" / "weights" / "best.pt", tmp_path / "run"
    words = ("--model", model, "--frames", 40, "--detection", 0, "--out", run)
    line = succeed("run", next(PROJECT.rglob("flies.mp4")), *words).err
    (event,) = open_run(run).events
    assert event.row.delta_score > 0.7 > 0.1 > event.row.reported_delta_score
    assert np.nanmax(event.map("delta_map")) > 0.3 > 0.05 > np.nanmax(event.map())
    assert np.nanmax(event.map()) < event.limit() / 4  # so it is pale
    assert "Reported Δ, largest drop 0.0" in line


def test_to_yolo11n_a_pink_box_is_a_pair_of_flies(tmp_path):
    case, run = CASES["yolo11_pair_pink"], tmp_path / "run"
    event, _ = explained(case, run, "--region", "box", "--stride", 32)
    assert (event.box_hidden_score > 0.9, event.baseline_removes) == (True, False)
    assert event.message.startswith("The fill (pink) does not remove this detection")
    verdict = succeed("check", run, "--steps", 3, "--orders", 2).err
    assert ("Do not rely on this map" in verdict, "finds what" in verdict) == (True, False)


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
