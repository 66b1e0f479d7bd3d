"""What a run folder holds, and that it reads back."""

import hashlib
import json
import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_yoru_explain import (
    Detection,
    ExplainError,
    Run,
    Settings,
    load_detector,
    load_settings,
    open_run,
)
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.store.config import save_settings
from napari_yoru_explain.store.locating import RunSource, Whereabouts
from tests.support.command import call, succeed
from tests.support.runs import add_again, image_folder, rewrite, toy_run
from tests.support.toys import LEFT, Toy, light, two_squares

ARRAYS = {
    "float32": "delta_map lost_fraction patch_pixel_change",
    "uint16": "coverage coverage_all",
    "int32": "patch_id patch_xyxy roi frame_shape",
    "float64": "patch_score patch_delta target_box target_obb",
    "bool": "patch_counted",
    "int8": "patch_status",
}


def test_files_columns_and_missing_numbers(tmp_path):
    lost = load_detector(lambda frame: [(*LEFT, 0.5, 0)] * (light(frame, LEFT) == 1))
    run = toy_run(tmp_path, lost, [two_squares()], previews=True)
    add_again(run, (0, Detection(Box(0, 0, 5, 5), 0.5, 0)))
    run.finish()
    folder = tmp_path / "runs" / "run"
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")} - {
        "logs/run.lock"
    }
    assert files == {
        *("config.json", "manifest.json", "results.csv", "perturbations.csv", "logs/run.log"),
        *("maps/ev-0001__occlusion.npz", "previews/ev-0001__occlusion.png"),
    }
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    assert (manifest["status"], manifest["error_codes"]) == (
        "completed",
        {"target_not_reproduced": 1},
    )
    assert manifest["identity_check"]["status"] == "not_applicable"
    results, patches = (
        pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
        for name in ("results", "perturbations")
    )
    assert results.columns[0] == patches.columns[0] == "schema_version"
    assert results.status.tolist() == ["ok", "failed"]
    assert results.loc[0, ["full_region_score", "n_disappeared"]].tolist() == ["", "4"]
    assert patches.patch_id.tolist() == [str(number) for number in range(-1, 21)]
    gone = patches[patches.status == "disappeared"]
    assert {*gone.perturbed_score, *gone.delta_score, *gone.counted} == {"", "false"}
    assert not (patches == "nan").any(axis=None)
    with np.load(folder / results.map_file[0], allow_pickle=False) as arrays:
        assert all(arrays[n].dtype == kind for kind, names in ARRAYS.items() for n in names.split())
        assert json.loads(str(arrays["meta_json"]))["reference_score"] == 0.5
        assert np.isnan(arrays["delta_map"][16:48, 16:48]).all()


@settings(max_examples=15)
@given(
    name=st.sampled_from(["=1+1", "{x}", "$a$", "<b>", "交尾", "NA", " a", "a\rb", 'a,"b"\n']),
    score=st.floats(0.3, 1),
    size=st.tuples(st.integers(16, 40), st.integers(16, 40)),
    baseline=st.sampled_from(["constant", "blur", "noise"]),
)
def test_a_run_reads_back_unchanged(tmp_path_factory, name, score, size, baseline):
    folder = tmp_path_factory.mktemp("round")
    toy = Toy(lambda frame: [[score * light(frame, LEFT), 0]], [LEFT])
    toy.info = replace(toy.info, class_names={0: name})
    run = toy_run(folder, toy, [two_squares()], patch_size=size, baseline=baseline)
    (written,), saved = run.finish(), open_run(folder / "runs" / "run")
    (read,) = saved.events
    assert read.row == written.row
    assert (read.detection.class_name, read.row["reference_score"]) == (name, score)
    assert load_settings(saved.folder) == run.header.settings


def test_nothing_is_overwritten(tmp_path):
    toy_run(tmp_path).finish()
    before = (tmp_path / "runs" / "run" / "results.csv").read_bytes()
    with pytest.raises(ExplainError, match="already exists and is kept"):
        toy_run(tmp_path)
    assert (tmp_path / "runs" / "run" / "results.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("manifest.json", '"0.3.0"', '"1.0.0"', "schema version 1.0.0"),
        ("results.csv", "maps/ev-0001", "../../ev-0001", "outside the run"),
        ("config.json", '"context"', '"all"', "bad setting"),
        ("config.json", "{", "", r"config\.json cannot be read"),
    ],
)
def test_a_run_that_cannot_be_read_says_why(tmp_path, name, old, new, words):
    toy_run(tmp_path).finish()
    rewrite(tmp_path / "runs" / "run" / name, old, new)
    with pytest.raises(ExplainError, match=words):
        open_run(tmp_path / "runs" / "run")


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a right that few have")
def test_a_link_cannot_lead_a_write_out_of_the_run(tmp_path):
    run = toy_run(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    (run.folder / "maps").rmdir()
    (run.folder / "maps").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ExplainError, match="outside the run"):
        run.finish()
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_map_file_cannot_run_code(tmp_path):
    (event, *_) = toy_run(tmp_path).finish()
    np.savez(event.content, delta_map=np.array([{"a": 1}]))
    with pytest.raises(ExplainError, match="allow_pickle"):
        event.map("delta_map")


def test_the_layout_is_yoru_explains(tmp_path):
    run = toy_run(tmp_path, engine="exact", skip_nms=True, patch_fraction=0.5)
    event = run.finish()[0]
    config, manifest = (
        json.loads((run.folder / f"{name}.json").read_text("utf-8"))
        for name in ("config", "manifest")
    )
    switches = {"verify_identity", "use_cache", "write_previews"}
    assert set(config["request"]) == {"method", "method_config", *switches}
    assert set(config["method_config"]) == {
        *("method", "method_kind", "method_version", "patch_size", "stride", "baseline", "region"),
        *("context_scale", "score", "batch_size", "seed", "include_ambiguous", "patch_fraction"),
    }
    assert config["events"] == ["ev-0001", "ev-0002", "ev-0003", "ev-0004"]
    assert config["model_options"] == {"conf_thresh": 0.25, "iou_thresh": 0.45}
    assert (config["run_id"], manifest["inputs"][0]["source_id"]) == ("run", "src-001")
    assert manifest["events"] == {"requested": 4, "ok": 4, "failed": 0, "cancelled": 0, "cached": 0}
    pixels = b"(64, 128, 3)||u1|" + two_squares().tobytes()
    assert event.row["frame_sha1"] == hashlib.sha1(pixels).hexdigest()
    assert (event.row.patch_height_px, event.row.stride_x_px, event.row.target_size_px) == (
        16,
        8,
        32,
    )
    assert (event.row.reproduction, event.array("stride_px").tolist()) == ("same_candidate", [8, 8])
    assert load_settings(run.folder) == run.header.settings
    log = (run.folder / "logs" / "run.log").read_text("utf-8")
    assert "cancelled" not in log


@pytest.mark.parametrize("size", [5, 16 * 2**20, 17 * 2**20])
def test_a_videos_quick_id(tmp_path, size):
    from napari_yoru_explain.core.files import quick_id

    data, end = np.random.default_rng(0).bytes(size), 8 * 2**20
    (tmp_path / "video").write_bytes(data)
    read = data if size <= 2 * end else data[:end] + data[-end:]
    assert quick_id(tmp_path / "video") == f"q1:{hashlib.sha256(b'%d' % size + read).hexdigest()}"


@pytest.fixture
def two_videos(video, sample_detector):
    """A run of gradient maps on the sample and on a copy that differs."""
    from napari_yoru_explain import open_frames

    second = video.with_name("second.mp4")
    second.write_bytes(video.read_bytes() + b"\0\0\0\x08free")
    run = Run(sample_detector, {"method": "odam", "previews": False, "identity_check": False})
    for frames in map(open_frames, (video, second)):
        run.add(frames, [(5, sample_detector.detect(frames[5])[0])])
    run.save_in(video.parent / "runs" / "run")
    run.finish()
    return run.folder


def test_a_moved_video_is_found_and_a_changed_one_reported(tmp_path, video, two_videos):
    moved = shutil.copytree(video.parent, tmp_path / "moved")
    video.write_bytes(b"another")
    saved = open_run(moved / "runs" / "run")
    assert RunSource.find(saved, "src-001").frames.path == moved / "flies.mp4"
    renamed = (moved / "flies.mp4").rename(tmp_path / "renamed.mp4")
    with pytest.raises(ExplainError, match="has changed, or is another"):
        RunSource.find(saved, "src-001")
    where = Whereabouts.of(renamed)
    assert RunSource.find(saved, "src-001", where).frames.path == renamed
    assert RunSource.find(saved, "src-002", where).frames.path == moved / "second.mp4"
    words = ("export", saved.folder, "--video", renamed, "--out")
    succeed(*words, tmp_path / "b.png", "--source", "src-0002")
    assert "src-001, src-002" in call(*words, tmp_path / "c.png").err


def test_a_network_share_is_not_contacted_unasked(tmp_path, video, two_videos, monkeypatch):
    share = r"\\server\lab\clip.mp4"
    manifest = json.loads((two_videos / "manifest.json").read_text("utf-8"))
    manifest["inputs"][0] |= {"path": share, "relative_path": None}
    (two_videos / "manifest.json").write_text(json.dumps(manifest), "utf-8")
    looked, exists = [], os.path.exists

    def exists_locally(path):
        is_remote = str(path).replace("\\", "/").startswith("//")
        looked.extend([path] * is_remote)
        return not is_remote and exists(path)

    monkeypatch.setattr(os.path, "exists", exists_locally)
    words = ("export", two_videos, "--event", "ev-0001", "--out", tmp_path / "a.png")
    error = call(*words).err
    assert all(part in error for part in ("network share", "--allow-network", "--video"))
    assert not looked
    assert "cannot be found" in call(*words, "--allow-network").err
    assert set(looked) == {share}
    succeed(*words, "--video", video)


def test_images_that_came_or_changed_since_the_run(tmp_path):
    toy_run(tmp_path, pictures=[two_squares(), two_squares()[::-1, ::-1]]).finish()
    shutil.copy(tmp_path / "images" / "0.png", tmp_path / "images" / "0a.png")
    saved = open_run(tmp_path / "runs" / "run")
    succeed("export", saved.folder, "--out", tmp_path / "found.csv")
    assert pd.read_csv(tmp_path / "found.csv", dtype=str).file_name.tolist() == ["0", "0", "1", "1"]
    image_folder(tmp_path / "images", [two_squares() // 2])
    source = RunSource.find(saved, "src-001")
    assert [source.number_of(event) for event in saved.events] == [0, 0, 2, 2]
    assert source.frame_of(saved.events[2]).max() == 255
    with pytest.raises(ExplainError, match=r"0\.png of images has changed"):
        source.frame_of(saved.events[0])


def test_settings_cannot_name_a_picture_on_a_share(tmp_path, video):
    file = tmp_path / "sent.json"
    save_settings(Settings(baseline="arena", arena_picture="//server/lab/floor.png"), file)
    with pytest.raises(ExplainError, match="network share"):
        load_settings(file)
    assert "network share" in call("run", video, "--model", "none.pt", "--config", file).err
