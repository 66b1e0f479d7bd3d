"""The runs and projects of the stand-alone program are read as what they are."""

import pytest

import napari_yoru_explain as api
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.store.locating import RunSource, find_model
from tests.support.command import call, succeed
from tests.support.runs import image_folder
from tests.support.toys import with_floor_mark
from tests.support.yoru_explain import OBB, source, write_project, write_run


@pytest.fixture
def flips(video):
    return [source(1, video, unit_id="cage 1"), source(2, video, h_flip=True)]


@pytest.fixture
def run(video, flips):
    frame = api.open_frames(video)[0]
    folder = video.parent / "runs" / "theirs"
    return write_run(folder, flips, [frame, frame[:, ::-1]], video.with_suffix(".pt"))


def test_a_run_has_its_own_settings_model_and_sources(run, video):
    saved = api.open_run(run)
    settings = saved.header.settings
    assert (settings.patch_size, settings.stride, settings.region) == ((16, 24), (32, 32), "box")
    assert (settings.baseline_text, settings.score_type) == ("blur σ 5", "obj_x_cls")
    assert (settings.batch_size, settings.iou_threshold, settings.cache) == (4, 0.4, False)
    assert saved.header.model.options == api.DetectorOptions(conf=0.4, nms_iou=0.6, rgb_input=True)
    assert (saved.header.model_name, find_model(saved)) == ("flies.pt", video.with_suffix(".pt"))
    first, second = (RunSource.find(saved, name) for name in ("src-001", "src-002"))
    assert (first.record.unit_id, first.frames.flip, second.frames.flip) == (
        "cage 1",
        (0, 0),
        (0, 1),
    )
    event = saved.events[0]
    assert (event.detection.obb, event.detection.confidence) == (tuple(OBB.values()), 0.75)
    assert (event.row.track_id, event.delta_kind, event.limit()) == ("left male", "candidate", 0.25)
    succeed("export", run, "--event", "ev-0002", "--out", video.parent / "a.svg")
    assert "patch 16×24 px" in (video.parent / "a.svg").read_text("utf-8")
    succeed("across", run)
    assert "another program" in call("resume", run).err
    words = ("run", video, "--model", "flies.pt", "--config", run)
    assert "read in different ways" in call(*words).err
    assert "larger than the patch size" in call(*words, "--h-flip").err


def test_a_replaced_video_is_noticed(run, video):
    video.write_bytes(video.read_bytes()[:-1] + b"!")
    assert "has changed" in call("export", run, "--event", "ev-0001", "--out", run / "a.png").err


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0"])
def test_a_run_on_images(tmp_path, version):
    image_folder(tmp_path, [with_floor_mark()])
    (tmp_path / "best.pt").write_bytes(b"weights")
    sources = [source(1, tmp_path / "0.png", "image")]
    fractions = {"patch_fraction": 0.25} if version == "0.3.0" else {}
    run = write_run(
        tmp_path / "run", sources, [with_floor_mark()], tmp_path / "best.pt", version, **fractions
    )
    assert api.load_settings(run).patch_fraction == fractions.get("patch_fraction")
    for suffix in ("png", "csv", "tif"):
        succeed("export", run, "--out", tmp_path / "out" / f"a.{suffix}")
    assert api.open_stack(tmp_path / "out" / "a.tif").header.model.options.rgb_input


def test_the_default_layer_of_a_gradient_run(tmp_path, video, flips):
    gradients = {"method": "gradcam", "layer": "auto", "score": None, "score_type": "cls_logit"}
    run = write_run(tmp_path / "run", [], [], video.with_suffix(".pt"), **gradients)
    settings = api.load_settings(run)
    assert (settings.method, settings.layer, settings.score_type) == ("gradcam", None, "cls_logit")


def test_a_project_with_one_video_under_two_flips(video, flips):
    project = write_project(video.parent / "project", flips, video.with_suffix(".pt"))
    first = open_source(project)
    assert first.other_sources == {"flies.mp4 (src-002, h_flip)": "src-002"}
    assert first.model_options[video.with_suffix(".pt")].conf == 0.4
    second = open_source(project, source_id="src-002")
    assert second.other_sources == {"flies.mp4 (src-001, cage 1)": "src-001"}
    (box,) = second.table.on_frame(0)
    assert (second.frames.flip, box.class_name, box.obb) == ((0, 1), "src-002", tuple(OBB.values()))
    video.write_bytes(video.read_bytes() + b"\0\0\0\x08free")
    changed = open_source(project)
    assert (changed.table, "has changed" in changed.note) == (None, True)
