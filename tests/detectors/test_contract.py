"""What every family must do."""

import numpy as np
import pytest
import torch

from napari_yoru_explain import ExplainError, Settings, gradcam, load_detector, occlusion, odam
from napari_yoru_explain.core.settings import as_settings
from napari_yoru_explain.detectors.identity import check_identity
from napari_yoru_explain.engines.replay.rehearsal import rehearse
from napari_yoru_explain.methods.subject import Subject
from tests.support.cards import on_fake_card, pretended_card
from tests.support.comparing import edits_near, proved_like_the_plain_pass
from tests.support.families import FAMILIES, NARROW, flies
from tests.support.references import decode_onnx, run_yolov5

SHAPES = [(240, 320), (333, 250)]
REDETECTION_ONLY = ("rtdetr", "fasterrcnn", "maskrcnn")


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, model_file):
    return request.param, load_detector(model_file(request.param), device="cpu")


def frame_for(name, shape=SHAPES[0]):
    """An R-CNN enlarges the shorter side to 800 pixels, unless the frame is narrow."""
    if "rcnn" in name:
        shape = NARROW if shape == SHAPES[0] else NARROW[::-1]
    return flies(shape)


def rows(detections):
    return [(*one.outline, one.confidence, one.class_id) for one in detections]


@pytest.mark.parametrize("shape", SHAPES)
def test_detections_candidates_and_scores(family, shape):
    (name, detector), frame = family, frame_for(family[0], shape)
    (prediction,) = detector.predict([frame])
    found = prediction.detections
    assert found
    if name.startswith("onnx"):
        assert rows(found) == decode_onnx(detector.info.path, frame)
    elif detector.info.backend == "yolov5":
        np.testing.assert_allclose(rows(found), run_yolov5(detector.info.path, frame), atol=2e-3)
    else:
        assert rows(found) == rows(detector.library_detections(frame)[1])

    candidates = prediction.index(*(one.candidate for one in found))
    every = {kind: prediction.scores(candidates, kind) for kind in detector.score_types}
    own = {kind: s[range(len(found)), [one.class_id for one in found]] for kind, s in every.items()}
    assert own["confidence"].tolist() == [one.confidence for one in found]
    assert all(one.locator for one in found)
    if "obj_prob" in own:
        assert torch.equal(own["obj_x_cls"], own["obj_prob"] * own["cls_prob"])
    (reported,) = [k for k in ("obj_x_cls", "cls_softmax", "cls_prob") if k in own][:1]
    assert torch.equal(own[reported], own["confidence"])
    for kind in ("cls", "obj"):
        if {f"{kind}_logit", f"{kind}_prob"} <= own.keys():
            torch.testing.assert_close(own[f"{kind}_logit"].sigmoid(), own[f"{kind}_prob"])
    if "cls_softmax" in own:  # the background's logit cancels in a ratio of two classes
        ratios, gaps = every["cls_softmax"].log().diff(), every["cls_logit"].diff()
        torch.testing.assert_close(ratios, gaps, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("shape", "batch_size"), [(SHAPES[0], 1), (SHAPES[1], 4)])
def test_noop_is_exactly_zero(family, shape, batch_size):
    name, detector = family
    settings = {"region": "box", "patch_size": 400, "stride": 400, "batch_size": batch_size}
    assert occlusion(detector, frame_for(name, shape), 0, settings).noop_delta == 0


def test_a_gradient_map_leaves_the_model_unchanged(family):
    (name, detector), frame = family, frame_for(family[0])
    if name.startswith("onnx"):
        with pytest.raises(ExplainError, match="no gradients"):
            gradcam(detector, frame, 0)
        return
    weights = {key: value.clone() for key, value in detector.network.state_dict().items()}
    before = detector.detect(frame)
    for method in (gradcam, odam):
        result = method(detector, frame, before[0])
        assert result.cam.shape == frame.shape[:2]
        assert result.cam_feature.any()
        assert result.cam.min() >= 0
    assert detector.detect(frame) == before
    assert not any(
        module.training or module._forward_hooks for module in detector.network.modules()
    )
    assert all(torch.equal(weights[key], v) for key, v in detector.network.state_dict().items())


def test_identity_modes_and_the_fast_engine(family):
    name, detector = family
    if name in REDETECTION_ONLY:
        with pytest.raises(ExplainError, match="use redetect"):
            detector.complete_settings(Settings(identity_mode="fixed_candidate"))
    if name == "maskrcnn":  # its pass is Faster R-CNN's
        return
    frame, count = frame_for(name, SHAPES[1]), 8 if detector.grid else 2
    for mode, score_type in zip(detector.identity_modes, detector.score_types[::-1], strict=False):
        settings = as_settings({"identity_mode": mode, "score_type": score_type})
        subject = Subject.find(detector, frame, 0, settings)
        edits = edits_near(subject, count)
        assert proved_like_the_plain_pass(detector, frame, subject.target, edits) >= count / 2


def test_the_replay_engine_gives_the_plain_pass_to_the_bit(family):
    name, detector = family
    if name.startswith("onnx") or name == "maskrcnn":  # its pass is Faster R-CNN's
        assert detector.runs_in_torch == (name == "maskrcnn")
        return
    frame, count = frame_for(name), 2 if detector.grid is None else 4
    subject = Subject.find(detector, frame, 0, Settings())
    with pretended_card() as card:
        proved = proved_like_the_plain_pass(
            detector, frame, subject.target, edits_near(subject, count)
        )
    assert proved == card.replays == count


def test_the_network_needs_no_host_on_a_card(family):
    name, detector = family
    if not name.startswith("onnx"):
        with on_fake_card(detector), torch.no_grad():
            canvas = torch.empty(1, 128, 192, 3, dtype=torch.uint8, device="cuda:0")
            outputs = detector.run_network(canvas)
            assert all(output.is_cuda for output in outputs)
            if detector.info.backend == "yolov5":  # YORU's autocast
                assert [output.dtype for output in outputs] == [torch.float32, torch.float16]
            assert rehearse(detector.run_network, canvas)


def test_the_identity_check_never_compares_our_code_with_itself(family):
    name, detector = family
    if "rcnn" not in name:  # their libraries' detections were compared above
        alone = detector.info.backend in ("onnx", "yolov5")
        check = check_identity(detector, flies())
        assert (check.status, check.exact) == (("skipped", None) if alone else ("passed", True))
