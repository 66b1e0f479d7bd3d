"""What a run folder holds, and that it reads back."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_yoru_explain import Detection, ExplainError, Run, load_detector, load_settings, open_run
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.runs.reading import check_frame
from tests.support.runs import image_folder, toy_run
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
    run.add(run.sources["src-0001"], [(0, Detection(Box(0, 0, 5, 5), 0.5, 0))])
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
    name=st.sampled_from(["=1+1", "{x}", "$a$", "<b>", "交尾", "NA", 'a,"b"\n']),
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
    assert {k: v for k, v in read.row.items() if v is not None} == {
        k: v for k, v in written.row.items() if v is not None
    }
    assert (read.detection.class_name, read.row["reference_score"]) == (name, score)
    assert load_settings(saved.folder) == run.header.settings


def test_nothing_is_overwritten(tmp_path):
    toy_run(tmp_path).finish()
    before = (tmp_path / "runs" / "run" / "results.csv").read_bytes()
    with pytest.raises(ExplainError, match="already exists and is kept"):
        toy_run(tmp_path)
    assert (tmp_path / "runs" / "run" / "results.csv").read_bytes() == before


def rewrite(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("manifest.json", '"0.2.0"', '"1.0.0"', "schema version 1.0.0"),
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


def test_a_link_cannot_lead_a_write_out_of_the_run(tmp_path):
    run = toy_run(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    (run.writer.folder / "maps").rmdir()
    (run.writer.folder / "maps").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ExplainError, match="outside the run"):
        run.finish()
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_map_file_cannot_run_code(tmp_path):
    (event, *_) = toy_run(tmp_path).finish()
    np.savez(event.content, delta_map=np.array([{"a": 1}]))
    with pytest.raises(ExplainError, match="allow_pickle"):
        event.map("delta_map")


def test_a_moved_video_is_found_and_a_changed_one_reported(tmp_path, video, sample_detector):
    from napari_yoru_explain import Settings, open_frames

    run, frames = Run(sample_detector, Settings(method="odam")), open_frames(video)
    run.add(frames, [(5, sample_detector.detect(frames[5])[0])])
    run.save_in(video.parent / "runs" / "run")
    run.finish()
    moved = shutil.copytree(video.parent, tmp_path / "moved")
    video.write_bytes(b"another")
    saved = open_run(moved / "runs" / "run")
    assert saved.frames("src-0001").path == moved / "flies.mp4"
    renamed = (moved / "flies.mp4").rename(tmp_path / "renamed.mp4")
    with pytest.raises(ExplainError, match="has changed, or is another"):
        saved.frames("src-0001")
    assert saved.frames("src-0001", renamed).path == renamed


def test_images_that_came_or_changed_since_the_run(tmp_path):
    toy_run(tmp_path, pictures=[two_squares(), two_squares()[::-1, ::-1]]).finish()
    image_folder(tmp_path / "images", [two_squares() // 2])
    shutil.copy(tmp_path / "images" / "0.png", tmp_path / "images" / "0a.png")
    saved = open_run(tmp_path / "runs" / "run")
    frames = saved.frames("src-0001")
    assert [event.frame_index for event in saved.events] == [0, 0, 2, 2]
    assert check_frame(saved.events[2], frames).max() == 255
    with pytest.raises(ExplainError, match="Frame 0 of images has changed"):
        check_frame(saved.events[0], frames)
