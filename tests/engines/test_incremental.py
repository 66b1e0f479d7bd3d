"""The incremental engine against the plain pass."""

import numpy as np
import pytest
import torch
from torch import nn

from napari_yoru_explain import Detection, Settings, load_detector, occlusion
from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.incremental import trunk
from napari_yoru_explain.engines.incremental.evaluation import (
    Batch,
    Unchanged,
    passed_on,
    whole_outputs,
)
from napari_yoru_explain.engines.incremental.graph import Graph
from napari_yoru_explain.engines.incremental.tracing import UntraceableError
from napari_yoru_explain.methods.explain import explain_steps
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.methods.tiling import Tiling
from napari_yoru_explain.sample.video import MODEL
from tests.support.comparing import assert_same, proved_like_the_plain_pass
from tests.support.families import flies


def random_network(rng):
    """Known operations with odd kernels, strides and padding, among some that are not known."""

    def conv(inputs=4, stride=1, same=False):
        kernel, dilation = (
            int(rng.choice([1, 3, 5] if same else [1, 2, 3, 6])),
            int(rng.integers(1, 3)),
        )
        pad = dilation * (kernel - 1) // 2 + (0 if same else int(rng.integers(2)))
        groups = int(rng.choice([1, 4])) if inputs == 4 else 1
        return nn.Conv2d(inputs, 4, kernel, stride, pad, dilation, groups).requires_grad_(False)

    def block():
        one, two, joined = conv(same=True), conv(stride=int(rng.integers(1, 3))), conv(8, same=True)
        down, norm = nn.MaxPool2d(2), nn.BatchNorm2d(4).eval()
        up = nn.Upsample(scale_factor=2)
        blocks = [
            lambda x: nn.functional.silu(two(x)),
            lambda x: x + torch.tanh(one(x)),
            lambda x: joined(torch.cat([x, nn.functional.max_pool2d(x, 5, 1, 2)], 1)),
            lambda x: torch.cat([one(x).chunk(2, 1)[1], x[:, :2]], 1),
            lambda x: joined(
                torch.cat([up(down(x)), x[..., : x.shape[2] // 2 * 2, : x.shape[3] // 2 * 2]], 1)
            ),
            lambda x: nn.functional.leaky_relu(norm(x), 0.1, inplace=True),
            lambda x: nn.functional.avg_pool2d(x, 3, 1, 1),
            lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(),
            lambda x: one(x).flip(3),
            lambda x: nn.functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
            lambda x: nn.functional.pad(x, (1, 2, 0, 1), "reflect"),
            lambda x: nn.functional.pad(x, (1, 2, 0, 1), value=0.5),
            lambda x: nn.functional.max_pool2d(x, 2, 2, ceil_mode=True),
        ]
        return blocks[rng.integers(len(blocks))]

    layers = [conv(3, 2), *(block() for _ in range(5))]

    def network(x):
        maps = [x := layer(x) for layer in layers]
        return [maps[2], maps[-1]]

    return network


def patched(image, rng):
    """Five random patches, the changed images, and the function that crops those."""
    shape = image.shape[2:]
    corners = rng.integers(-10, shape, (5, 2))
    patches = w.overlap(
        np.hstack([corners, corners + rng.integers(11, 25, (5, 2))]), w.whole(shape)
    )
    changed = image.repeat(5, 1, 1, 1)
    for one, (top, left, bottom, right) in zip(changed, patches, strict=True):
        one[:, top:bottom, left:right] = torch.rand(3, 1, 1)

    def crop(windows):
        return torch.stack(
            [x[:, a:c, b:d] for x, (a, b, c, d) in zip(changed, windows, strict=True)]
        )

    return patches, changed, crop


@pytest.mark.parametrize("seed", range(60))
def test_windows_of_a_random_network_equal_its_plain_pass(seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network, shape = random_network(rng), tuple(rng.integers(70, 100, 2).tolist())
    image = torch.rand(1, 3, *shape)
    patches, changed, crop = patched(image, rng)
    graph, needs = Graph(network, image), {}
    for output in graph.outputs:
        low = rng.integers(graph.cells(output))
        needs[output] = np.array([[*low, *rng.integers(low, graph.cells(output)) + 1]])
    batch = Batch(Unchanged(graph, image, w.whole(shape)), patches, crop, needs, graph.outputs)
    with torch.no_grad():
        for output, plain in zip(graph.outputs, network(changed), strict=True):
            top, left, bottom, right = needs[output][0]
            wanted = plain[:, :, top:bottom, left:right].permute(0, 2, 3, 1)
            torch.testing.assert_close(batch.read(output, needs[output]), wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@torch.no_grad()
def test_windows_of_a_trunk_have_the_bits_of_the_plain_pass(layout):
    """Wide layers are summed in blocks, whose size depends on the size of the map."""
    torch.manual_seed(0)
    shapes = [(3, 64, 3, 2, 1), (64, 1024, 1), (1024, 64, 1), (64, 64, 3, 1, 2, 2), (64, 3, 1, 2)]
    layers = [nn.Conv2d(*shape).to(memory_format=layout).requires_grad_(False) for shape in shapes]

    def network(x):
        x = layers[0](x).relu()
        x = x + layers[3](layers[2](layers[1](x).relu()))
        return [x, layers[4](nn.functional.max_pool2d(x, 2, ceil_mode=True))]

    image = torch.rand(1, 3, 90, 102)
    patches, changed, crop = patched(image, np.random.default_rng(0))
    graph, area = Graph(network, image, same_bits=True), w.whole(image.shape[2:])
    left_out = passed_on(graph, np.vstack([patches, area]))
    assert left_out
    outputs = whole_outputs(Unchanged(graph, image, area, left_out), patches, crop)
    for place, one in enumerate(changed.split(1)):
        for fast, plain in zip(outputs, network(one), strict=True):
            assert torch.equal(fast[place], plain[0])


def test_a_region_that_is_too_large_to_keep_is_done_in_parts(model_file, monkeypatch):
    detector, frame = load_detector(model_file("rtdetr"), device="cpu"), flies()
    target = Subject.find(detector, frame, 0, Settings()).target
    edits = Edits(np.int32([(x, 9, x + 20, 29) for x in (5, 290, 10, 280)]), lambda index: 0)
    areas = []
    monkeypatch.setattr(trunk, "_SET_UP_PASSES", 2)
    monkeypatch.setattr(trunk, "stored_bytes", lambda _, area, __: w.sizes(area)[0, 1] * 1e7)
    monkeypatch.setattr(trunk, "Unchanged", lambda *a: areas.append(a[2]) or Unchanged(*a))
    assert proved_like_the_plain_pass(detector, frame, target, edits) == 4
    assert len(areas) == 2


def test_a_network_that_branches_on_values_is_not_traced():
    with pytest.raises(UntraceableError):
        Graph(lambda x: x if x.sum() > 0 else -x, torch.zeros(1, 3, 8, 8))


@pytest.mark.parametrize(
    "settings",
    [
        {"color": "#000000", "against_class": "solo"},
        {"identity_mode": "redetect", "baseline": "noise", "patch_size": (40, 33)},
    ],
)
def test_a_trained_model_on_a_frame_that_must_be_resized(sample_detector, sample_frame, settings):
    frame = np.pad(sample_frame, ((0, 37), (0, 91), (0, 0)), "edge")
    settings = settings | {"context_scale": 1.4, "stride": 18}
    fast = occlusion(sample_detector, frame, 0, settings)
    plain = occlusion(sample_detector, frame, 0, settings | {"engine": "exact"})
    assert (fast.engine, plain.engine) == ("incremental", "exact")
    assert fast.n_fallback < len(fast.outcomes) / 2
    assert (fast.reference_score, fast.noop_delta) == (plain.reference_score, 0)
    assert fast.audit_max_abs_diff <= 1e-5
    assert_same(fast.outcomes, plain.outcomes)


def test_a_candidate_below_the_threshold(sample_frame):
    detector = load_detector(MODEL, conf=0.99)
    sought = Detection(load_detector(MODEL).detect(sample_frame)[0].box, np.nan, 0)
    fast, plain = (
        occlusion(detector, sample_frame, sought, {"context_scale": 1.2, "engine": engine})
        for engine in ("auto", "exact")
    )
    assert (fast.engine, fast.summary()["candidate_fate"]) == ("incremental", "below_threshold")
    assert_same(fast.outcomes, plain.outcomes)


def test_the_weakest_detection_at_the_limit_on_detections(model_file):
    """Without NMS a candidate is reported once for each class, and each counts to the limit."""
    detector, frame = load_detector(model_file("yolov10-end-to-end"), conf=0.02), flies()
    found = detector.detect(frame)
    assert len(found) == 300 > len({one.candidate for one in found})
    settings = Settings(patch_size=24, stride=24, region="full")
    for place, least_proved in ((299, 0), (0, 100)):
        subject = Subject.find(detector, frame, place, settings)
        rects = Tiling.of(subject.detection, subject.frame_shape, settings).rects
        edits = Edits(rects, lambda index: (180, 105, 255))
        assert proved_like_the_plain_pass(detector, frame, subject.target, edits) > least_proved


def test_the_map_fills_in_from_the_box_outwards_with_its_reported_scores(
    sample_detector, sample_frame
):
    work = explain_steps(sample_detector, sample_frame, 0)
    first = next(work).snapshot()
    work.close()
    x, y = map(int, first.subject.detection.box.centre)
    assert np.isfinite(first.reported_delta_map[y, x])
    assert not first.patch_counted.all()
    np.testing.assert_array_equal(np.isfinite(first.patch_reported_score), first.patch_counted)
