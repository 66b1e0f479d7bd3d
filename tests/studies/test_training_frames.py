"""The frames that go back to YORU's training: those to label next, and counter-examples."""

import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import napari_yoru_explain as api
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.sample.video import MODEL
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.sources.video_writing import video_writer
from tests.support.command import call, succeed
from tests.support.projects import make_project
from tests.support.toys import LEFT, RIGHT

SURE = [(*LEFT, 0.9, 0), (*RIGHT, 0.9, 1)]
ODD = {
    10: [*SURE, (*LEFT, 0.7, 1)],
    11: [*SURE, (*LEFT, 0.7, 1)],
    25: SURE[1:],
    40: [(*LEFT, 0.9, 1), SURE[1]],
    55: [(*LEFT, 0.27, 0), SURE[1]],
}


def number_of(frame):
    tens, ones = (round(float(frame[4:12, x : x + 8].mean()) / 25) for x in (4, 20))
    return 10 * tens + ones


@pytest.fixture
def numbered(tmp_path):
    """A video whose corner says which frame it is, and whose frames all look different."""
    rng, path = np.random.default_rng(0), tmp_path / "clip.mp4"
    with video_writer(path, (64, 128), 30) as add:
        for index in range(80):
            frame = (
                rng.integers(0, 256, (4, 8, 1), np.uint8).repeat(16, 0).repeat(16, 1).repeat(3, 2)
            )
            frame[:16, :16], frame[:16, 16:32] = (25 * digit for digit in divmod(index, 10))
            add(frame)
    return path


def test_each_kind_of_doubt_is_found_and_named(numbered, tmp_path):
    model = api.load_detector(lambda frame: ODD.get(number_of(frame), SURE))
    second = api.load_detector(
        lambda f: SURE[:1] if number_of(f) == 70 else ODD.get(number_of(f), SURE)
    )
    chosen = api.label_next(model, numbered, tmp_path / "next", count=6, second=second)
    doubts = {row.frame_index: row.doubts for row in chosen.rows}
    assert [doubts.pop(index) for index in (25, 40, 55, 70)] == [
        "dropout",
        "flicker",
        "near_threshold",
        "models_disagree",
    ]
    assert sorted(doubts.values(), key=str) == [None, "two_classes"]  # 10 or 11, but not both
    assert min(b - a for a, b in pairwise(sorted(row.frame_index for row in chosen.rows))) > 3

    written = open_source(chosen.folder)
    names = [file.name for file in written.frames.files]
    assert sorted(names) == sorted(f"clip_{row.frame_index}.png" for row in chosen.rows)
    index = names.index("clip_25.png")
    np.testing.assert_array_equal(written.frames[index], api.open_frames(numbered)[25])
    assert [(one.box, one.class_id) for one in written.table.on_frame(index)] == [(RIGHT, 1)]
    assert len(written.table) == 11  # one box for each animal
    assert "model-labelled" in (chosen.folder / "README.md").read_text("utf-8")
    assert set(pd.read_csv(chosen.folder / "chosen.csv").labelled_by) == {"model"}


def test_a_long_video_is_not_searched_whole(numbered, tmp_path):
    seen = []
    model = api.load_detector(lambda frame: seen.append(number_of(frame)) or SURE)
    assert "18 of 80" in api.label_next(model, numbered, tmp_path / "next", count=2, search=20).text
    assert (len(seen), min(seen), max(seen)) == (18, 0, 79)


def test_drafts_fit_the_project_and_stay_out_of_its_labels(tmp_path, video):
    project = make_project(tmp_path / "project")
    config, labels = project / "config.yaml", project / "all_label_images"
    swapped = config.read_text().replace("pair", "\0").replace("solo", "pair").replace("\0", "solo")
    config.write_text(swapped)
    clip = shutil.copy(video, project / "fly.mp4")
    before = {file: file.read_bytes() for file in labels.iterdir()}
    words = ("label-next", clip, "--model", MODEL, "--count", 20, "--search", 9, "--out")
    assert "project's own labels" in call(*words, labels / "new").err
    out = tmp_path / "next"
    succeed(*words, out)
    assert (out / "classes.txt").read_text() == "solo\npair\n"
    assert sorted(pd.read_csv(out / "chosen.csv").frame_index) == [3, 4, 5, 6, 7, 8]
    assert {line[0] for line in (out / "fly_3.txt").read_text().splitlines()} == {"0"}
    assert before == {file: file.read_bytes() for file in labels.iterdir()}
    assert "already exists" in call(*words, out).err


def by_the_floor(frame):
    """Finds dark animals, and takes their class from the brightness of the floor."""
    _, _, stats, _ = cv2.connectedComponentsWithStats((frame[..., 0] < 90).astype(np.uint8))
    kind = int(np.median(frame) > 190)
    return [(x, y, x + w, y + h, 0.9, kind) for x, y, w, h, area in stats[1:] if area > 50]


@pytest.fixture
def two_floors(tmp_path):
    """Round animals on a dim floor and square ones on a bright floor. Validation ones are blue."""
    rng = np.random.default_rng(0)
    for index in range(24):
        split, kind = "val" if index < 4 else "train", index % 2
        frame = np.full((96, 128, 3), (160, 220)[kind], np.uint8)
        (x, y), colour = (
            rng.integers(24, 72, 2).tolist(),
            (80, 0, 0) if split == "val" else (30,) * 3,
        )
        if kind:
            frame[y - 10 : y + 11, x - 10 : x + 11] = colour
        else:
            cv2.circle(frame, (x, y), 10, colour, -1)
        if split == "val":
            frame[-3:] = (255, 200, 200)
        for folder in ("images", "labels"):
            (tmp_path / "set" / split / folder).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "set" / split / "images" / f"{index}.png"), frame)
        label = f"{kind} {(x + 0.5) / 128} {(y + 0.5) / 96} {21 / 128} {21 / 96}"
        (tmp_path / "set" / split / "labels" / f"{index}.txt").write_text(label)
    (tmp_path / "set" / "data.yaml").write_text("train: train\nval: val\nnames: [round, square]\n")
    return tmp_path / "set"


def test_counter_examples_have_the_users_labels_and_no_validation_frame(two_floors, tmp_path):
    result = api.scene_test(api.load_detector(by_the_floor), two_floors)
    assert "arena" in result.dependences
    made = api.counter_examples(result, tmp_path / "counter", count=18)
    assert not any(
        "val"
        in (row.source_path + row.host_path).removeprefix(str(tmp_path)).replace(str(tmp_path), "")
        for row in made.rows
    )
    written, against = open_source(made.folder), 0
    for index, frame in enumerate(written.frames):
        (label,), (found,) = written.table.on_frame(index), by_the_floor(frame)
        assert label.box == pytest.approx(found[:4], abs=1.5)
        filled = (frame[label.box.pixels(frame.shape[:2]).slices][..., 0] < 90).mean()
        assert label.class_name == ("square" if filled > 0.8 else "round")
        assert np.ptp(frame, axis=2).max() < 20  # nothing blue
        against += label.class_id != found[5]
    assert (len(written.frames), against) == (18, 12)


def test_without_labels_they_are_marked_and_without_a_dependence_there_are_none(
    two_floors, tmp_path
):
    shutil.rmtree(two_floors / "train" / "labels")
    images = two_floors / "train" / "images"
    result = api.scene_test(api.load_detector(by_the_floor), images)
    made = api.counter_examples(result, tmp_path / "counter", count=2)
    assert ("model-labelled" in made.text, made.rows[0].labelled_by) == (True, "model")
    blind = api.load_detector(lambda frame: [(*one[:5], 0) for one in by_the_floor(frame)])
    with pytest.raises(api.ExplainError, match="no dependence"):
        api.counter_examples(api.scene_test(blind, images, animals=4), tmp_path / "none")
