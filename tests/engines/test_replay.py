"""The replay engine against the plain pass, on a stand-in for a card and on a real one."""

import threading
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from napari_yoru_explain import Detection, Settings, check_map, load_detector, occlusion
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.detectors.families.yolov5 import round_convolutions
from napari_yoru_explain.engines import evaluate
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.painting import Painter, changed_pixels
from napari_yoru_explain.engines.replay import engine, lanes
from napari_yoru_explain.engines.replay.rehearsal import NotCapturableError, rehearse
from napari_yoru_explain.engines.windows import same_size, whole
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.sample.video import MODEL
from tests.support import cards
from tests.support.comparing import edits_near, proved_like_the_plain_pass
from tests.support.families import FAMILIES, flies

FEW = {"context_scale": 1.3, "patch_size": 40, "stride": 16}


@pytest.fixture(params=["stand-in", pytest.param("real", marks=cards.NEEDS_CARD)])
def load(request):
    """It loads a model whose maps get the replay engine."""
    is_real = request.param == "real"
    with nullcontext() if is_real else cards.pretended_card():
        yield lambda path, **more: load_detector(path, device="cuda" if is_real else "cpu", **more)


@pytest.fixture
def card():
    with cards.pretended_card() as pretended:
        yield pretended


@pytest.fixture(scope="module")
def small_frame(sample_frame):
    """A strip with the pair, which must be resized and makes a small canvas."""
    _, y = load_detector(MODEL).detect(sample_frame)[0].box.centre
    return np.pad(sample_frame[int(y) - 70 : int(y) + 70], ((0, 0), (0, 91), (0, 0)), "edge")


@pytest.fixture(scope="module")
def on_cpu():
    return load_detector(MODEL, device="cpu")


@pytest.fixture(scope="module")
def exact(on_cpu, small_frame):
    return occlusion(on_cpu, small_frame, 0, FEW | {"engine": "exact"})


def assert_identical(fast, plain):
    for name in plain.outcomes.dtype.names:
        np.testing.assert_array_equal(fast.outcomes[name], plain.outcomes[name], name)


def assert_replayed_exactly(detector, frame, detection, settings):
    fast = occlusion(detector, frame, detection, settings)
    assert (fast.engine, fast.n_fallback, fast.audit_max_abs_diff) == ("replay", 0, 0)
    assert_identical(fast, occlusion(detector, frame, detection, settings | {"engine": "exact"}))


@pytest.mark.parametrize(
    "settings",
    [
        {"color": "#000000", "against_class": "pair"},
        {"identity_mode": "redetect", "baseline": "noise", "patch_size": (44, 33)},
        {"skip_nms": True, "score_type": "cls_logit", "baseline": "blur"},
    ],
)
def test_a_map_is_the_plain_engines_to_the_bit(load, small_frame, settings, monkeypatch):
    monkeypatch.setattr(engine, "_MAX_CHUNK", 8)
    assert_replayed_exactly(load(MODEL), small_frame, 0, FEW | settings)


def test_a_candidate_below_the_threshold(load, on_cpu, small_frame):
    sought = Detection(on_cpu.detect(small_frame)[0].box, np.nan, 0)
    assert_replayed_exactly(load(MODEL, conf=0.99), small_frame, sought, FEW)


def test_ties_fall_as_on_the_plain_pass(load, small_frame):
    """Scores in coarse steps tie all the time, as those of fp16 often do."""
    detector = load(MODEL)
    run = detector.run_network

    def in_steps(canvases):
        rows, logits = run(canvases)
        return torch.cat([rows[..., :4], (rows[..., 4:] * 4).round() / 4], 2), logits

    detector.run_network = in_steps
    assert_replayed_exactly(detector, small_frame, 0, FEW)


def test_edits_of_the_whole_frame(load, small_frame):
    detector = load(MODEL)
    subject = Subject.find(detector, small_frame, 0, Settings(identity_mode="redetect"))
    rects = np.tile(np.int32([0, 0, *small_frame.shape[1::-1]]), (6, 1))
    edits = Edits(rects, lambda index: np.roll(small_frame, 25 * index, 1) // (1 + index // 5 * 99))
    assert proved_like_the_plain_pass(detector, small_frame, subject.target, edits) == 6


def test_lanes_outlast_a_cancelled_map_and_another_frame_size(load, small_frame):
    detector = load(MODEL)
    subject = Subject.find(detector, small_frame, 0, Settings())
    edits = edits_near(subject, 20)
    work = evaluate.evaluate(detector, small_frame, subject.target, edits, subject.settings)
    assert not next(work).so_far.is_pending.all()
    work.close()
    detector.detect(small_frame.transpose(1, 0, 2))  # the head replaces its anchors
    assert proved_like_the_plain_pass(detector, small_frame, subject.target, edits) == 20


def test_curves_are_replayed(card, on_cpu, small_frame, exact):
    check_map(
        on_cpu,
        small_frame,
        replace(exact, subject=replace(exact.subject, settings=Settings(**FEW))),
        steps=5,
        orders=2,
    )
    assert card.replays >= 25


@pytest.mark.parametrize(("memory", "count"), [(4e9, lanes.MAX_LANES), (1e9, 2), (0.2e9, 1)])
def test_lanes_are_as_many_as_memory_allows(card, on_cpu, memory, count):
    card.memory = memory
    assert len(lanes.lanes_of(on_cpu, (32, 32), 99).lanes) == count


def too_little_memory(card, detector, monkeypatch):
    card.memory = 0
    return "out of memory"


def a_failing_capture(card, detector, monkeypatch):
    end = cards.Graph.capture_end

    def fail(graph):
        end(graph)
        raise RuntimeError("the capture was invalidated")

    monkeypatch.setattr(cards.Graph, "capture_end", fail)
    return "invalidated"


def a_network_that_waits(card, detector, monkeypatch):
    run = detector.run_network
    monkeypatch.setattr(detector, "run_network", lambda x: (x.sum().item(), run(x))[1])
    return "waits for the card"


def a_difference_in_the_last_bit(card, detector, monkeypatch):
    replay = cards.Graph.replay

    def inexact(graph):
        replay(graph)
        scores = lanes._kept[detector].lanes[0].outputs[0][..., 4:]
        scores.copy_(scores.nextafter(torch.tensor(0.0)))

    monkeypatch.setattr(cards.Graph, "replay", inexact)
    return "The audit found"


@pytest.mark.parametrize(
    "fault",
    [too_little_memory, a_failing_capture, a_network_that_waits, a_difference_in_the_last_bit],
)
def test_every_failure_falls_back_and_says_so(card, on_cpu, small_frame, exact, fault, monkeypatch):
    words = fault(card, on_cpu, monkeypatch)
    result = occlusion(on_cpu, small_frame, 0, FEW)
    assert result.engine == "exact"
    assert words in result.summary()["message"]
    assert_identical(result, exact)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x.sum().item(),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x + torch.arange(3).to(x.device),
        lambda x: x.cpu(),
    ],
)
def test_the_rehearsal_refuses_what_breaks_a_capture(mistake):
    with cards.FakeTensorMode(), pytest.raises(NotCapturableError):
        rehearse(mistake, torch.empty(3, device="cuda:0"))


def test_painting_keeps_to_the_card(on_cpu, small_frame):
    subject = Subject.find(on_cpu, small_frame, 0, Settings())
    replay = engine.ReplayEngine(on_cpu, small_frame, subject.target)
    with cards.FakeTensorMode(allow_non_fake_inputs=True):
        unchanged = torch.empty(replay.painter.canvas.shape, dtype=torch.uint8, device="cuda:0")
        canvases = replay._painted(unchanged, edits_near(subject, 5), range(5))
    assert (canvases.is_cuda, canvases.shape) == (True, (5, *unchanged.shape))


def test_the_rehearsal_finds_the_cached_anchors(on_cpu):
    canvas = torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    on_cpu.run_network(canvas)
    held = {id(one) for one in rehearse(on_cpu.run_network, canvas)}
    assert {id(on_cpu.module.anchors), id(on_cpu.module.strides)} <= held


def test_weights_that_were_rounded_once_give_autocasts_numbers():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.SiLU()).requires_grad_(False)
    image = torch.rand(1, 3, 16, 16)
    with torch.autocast("cpu", torch.float16):
        before = network(image)
        round_convolutions(network)
        assert torch.equal(network(image), before)


@pytest.mark.parametrize("shape", [(97, 131), (480, 640), (1080, 1920), (701, 333)])
def test_edits_that_are_painted_together_equal_those_painted_alone(on_cpu, shape):
    rng = np.random.default_rng(0)
    frame = cv2.resize(rng.integers(0, 256, (200, 200, 3), np.uint8), shape[::-1])
    corners = rng.integers(0, np.subtract(shape[::-1], 1), (40, 2))
    rects = np.hstack([corners, np.minimum(corners + rng.integers(1, 60, (40, 2)), shape[::-1])])
    edits, letterbox = Edits(rects, lambda index: (index, 255, 0)), on_cpu.letterbox(shape)
    painter = Painter(letterbox, frame)
    windows = same_size(changed_pixels(letterbox, rects), whole(letterbox.canvas))
    for index, crop in enumerate(painter.crops(edits, range(40), windows)):
        top, left, bottom, right = windows[index]
        canvas = painter.canvas.copy()
        canvas[top:bottom, left:right] = crop
        with edits.applied(index, frame):
            assert np.array_equal(canvas, letterbox.apply(frame))


@cards.needs_card
@pytest.mark.parametrize("name", [name for name in FAMILIES if not name.startswith("onnx")])
def test_every_family_on_a_real_card(name, model_file):
    detector, frame = load_detector(model_file(name), device="cuda"), flies()
    for mode in detector.identity_modes:
        subject = Subject.find(detector, frame, 0, Settings(identity_mode=mode))
        edits = edits_near(subject, 80)
        assert proved_like_the_plain_pass(detector, frame, subject.target, edits) == 80


@cards.needs_card
def test_another_thread_may_use_the_card_during_a_capture(sample_frame):
    detector, other = (load_detector(MODEL, device="cuda") for _ in range(2))
    wanted, seen, done = other.detect(sample_frame), [], threading.Event()

    def keep_detecting():
        while not done.is_set():
            seen.append(other.detect(sample_frame))

    thread = threading.Thread(target=keep_detecting)
    thread.start()
    try:
        assert_replayed_exactly(detector, sample_frame, 0, {})
    finally:
        done.set()
        thread.join()
    assert seen
    assert all(found == wanted for found in seen)
