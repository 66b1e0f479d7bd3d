import os
import shutil

import numpy as np
import onnx
import pytest
import torch

from napari_yoru_explain import ExplainError, load_detector
from napari_yoru_explain.detectors.checkpoint import read_checkpoint
from napari_yoru_explain.sample.video import MODEL
from tests.support.families import flies, onnx_of


class Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"model": Runs(os.mkdir, (str(tmp_path / "made"),))}, tmp_path / "best.pt")
    with pytest.raises(ExplainError, match=r"best\.pt is not supported: it calls for \w+\.mkdir"):
        load_detector(tmp_path / "best.pt")
    assert not (tmp_path / "made").exists()


def test_an_allowed_class_is_never_constructed(tmp_path):
    from ultralytics.nn.tasks import DetectionModel

    config = {"nc": 1, "activation": f"open({str(tmp_path / 'made')!r}, 'w')", "backbone": []}
    torch.save({"model": Runs(DetectionModel, (config,))}, tmp_path / "best.pt")
    with pytest.raises(ExplainError, match=r"best\.pt"):
        load_detector(tmp_path / "best.pt")
    assert not (tmp_path / "made").exists()


def test_onnx_metadata_cannot_run_code(tmp_path, model_file):
    model = onnx.load(model_file("onnx-yolov8"), format="protobuf")
    onnx.helper.set_model_props(model, {"names": f"open({str(tmp_path / 'made')!r}, 'w')"})
    onnx.save(model, tmp_path / "best.onnx")
    with pytest.raises(ExplainError, match=r"best\.onnx"):
        load_detector(tmp_path / "best.onnx")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "folder"),
        (lambda path: path.write_bytes(MODEL.read_bytes()[:9000]), "cut short"),
        (lambda path: torch.save({"a": torch.ones(1)}, path), "holds no YOLOv5"),
        (lambda path: path.write_bytes(b"\x08junk"), "damaged"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, make, words):
    make(tmp_path / "yolo11n.pt")  # a name that ultralytics would download
    with pytest.raises(ExplainError, match=rf"yolo11n\.pt .*{words}"):
        load_detector(tmp_path / "yolo11n.pt")


@pytest.mark.parametrize("metadata", [{}, {"task": "obb"}])
def test_an_export_that_would_be_misread_is_refused(tmp_path, metadata):
    onnx_of("yolo11n-obb", tmp_path / "best.onnx", **metadata)
    with pytest.raises(ExplainError, match="an OBB"):
        load_detector(tmp_path / "best.onnx")


@pytest.mark.parametrize("fused", [False, True])
def test_a_checkpoint_that_was_saved_with_dill(tmp_path, sample_detector, sample_frame, fused):
    dill = pytest.importorskip("dill")
    checkpoint = torch.load(MODEL, weights_only=False)
    if fused:
        checkpoint["model"].float().fuse(verbose=False)
    checkpoint["train_results"] = {"fitness": np.float64(1), "curve": np.arange(3), "at": tmp_path}
    torch.save(checkpoint, tmp_path / "last.pt", pickle_module=dill)
    found = load_detector(tmp_path / "last.pt").detect(sample_frame)
    assert found == sample_detector.detect(sample_frame) != []


def test_dill_cannot_run_code_either(tmp_path):
    dill = pytest.importorskip("dill")
    call = Runs(lambda path: open(path, "w").close(), (str(tmp_path / "made"),))  # noqa: PTH123
    torch.save({"model": call}, tmp_path / "last.pt", pickle_module=dill)
    with pytest.raises(ExplainError, match=r"last\.pt .*no file may run code"):
        load_detector(tmp_path / "last.pt")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("family", ["yolov5", "yolov8"])
@pytest.mark.parametrize(
    ("layer", "attribute", "value", "words"),
    [
        ("SPPF", "cv1", None, "its layer SPPF is not the known one"),
        ("Conv2d", "in_channels", 1, "not trained on three colour channels, but on 1"),
    ],
)
def test_a_forks_layer_and_one_channel_are_refused_on_loading(
    model_file, monkeypatch, family, layer, attribute, value, words
):
    def change(shell):
        if shell.name.endswith(f".{layer}"):
            state = shell.state if attribute in shell.state else shell.state["_modules"]
            state[attribute] = value
        for child in filter(None, shell.state["_modules"].values()):
            change(child)

    checkpoint = read_checkpoint(model_file(family))
    change(checkpoint["model"])
    monkeypatch.setattr(
        "napari_yoru_explain.detectors.loading.read_checkpoint", lambda _: checkpoint
    )
    with pytest.raises(ExplainError, match=words) as raised:
        load_detector(model_file(family))
    assert raised.value.code == "model_unsupported"


def test_an_export_with_a_dynamic_size_is_refused(tmp_path, model_file):
    model = onnx.load(model_file("onnx-yolov8"), format="protobuf")
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    onnx.save(model, tmp_path / "best.onnx")
    with pytest.raises(ExplainError, match="no fixed height and width"):
        load_detector(tmp_path / "best.onnx")


def test_yolov5_takes_bgr_unless_told_otherwise(model_file):
    bgr, rgb = (load_detector(model_file("yolov5"), rgb_input=flag) for flag in (False, True))
    assert bgr.detect(flies()) == rgb.detect(flies()[..., ::-1]) != rgb.detect(flies())


def test_grey_is_replicated_and_alpha_dropped(sample_detector, sample_frame):
    grey, detect = sample_frame[..., 1], sample_detector.detect
    assert detect(grey) == detect(np.dstack([grey] * 3))
    assert detect(np.dstack([sample_frame, grey])) == detect(sample_frame) != []
    with pytest.raises(ExplainError, match="uint8"):
        detect(sample_frame / 255)


def test_devices(monkeypatch):
    from napari_yoru_explain.detectors.loading import choose_device

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device("auto") == "mps"
    with pytest.raises(ExplainError, match="cuda is not available here"):
        choose_device("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert (choose_device("auto"), choose_device("cuda:1")) == ("cuda:0", "cuda:1")


def test_a_path_in_japanese(tmp_path):
    assert load_detector(shutil.copy(MODEL, tmp_path / "ハエ.pt")).info.class_names[0] == "pair"
