"""The scene test names the planted cause, and no other."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from napari_yoru_explain import Detection, ExplainError, load_detector, scene_test
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.sample.video import MODEL
from napari_yoru_explain.sources.video_writing import video_writer
from napari_yoru_explain.studies.scene.statistics import summarise
from napari_yoru_explain.studies.scene.steps import scene_steps
from tests.support import scenes
from tests.support.command import call, succeed
from tests.support.runs import image_folder
from tests.support.scenes import confounded, reader
from tests.support.shared import DATA, PROJECT, needs_shared

FRAMES = confounded()
SMALL = {"animals": 12, "hosts": 2}


def verdicts(result):
    return {row.test: row.verdict for row in result.summary if row.behavior_class == "all"}


def by_distance(frame, blob, blobs):
    return any(0 < np.hypot(*np.subtract(blob.centroid, one.centroid)) < 60 for one in blobs)


@pytest.mark.parametrize(
    ("rule", "cause", "where"),
    [
        (scenes.by_shape, None, None),
        (scenes.by_place, "place", None),
        (scenes.by_count, "company", None),
        (by_distance, "company", None),
        (scenes.by_lamp, "arena", "The top right of the host's arena"),
        (scenes.by_light, "arena", "spread out"),
    ],
)
def test_each_cause_is_named_alone(rule, cause, where):
    result = scene_test(reader(rule), FRAMES, hosts=2)
    expected = {
        test: "depends" if cause and test in (cause, "host") else "no_sign"
        for test in ("arena", "place", "company", "host")
    }
    assert verdicts(result) == expected
    assert result.findings[0].startswith("For this model" if cause else "There is no sign")
    assert where in result.findings[1] if where else result.arena_map is None


def test_a_fickle_reader_of_the_animal_is_rarely_called_dependent():
    """It errs on a sixth of all pictures, and more on some animals, whatever their scene."""

    def fickle(frame, blob, blobs):
        errs = (int(frame[::5, ::5].sum()) + sum(blob.bbox)) % 12 < blob.area % 5
        return scenes.by_shape(frame, blob, blobs) != errs

    results = [scene_test(reader(fickle), FRAMES, seed=seed, **SMALL) for seed in range(20)]
    assert all(0.5 < np.mean([row.kept for row in one.rows]) < 1 for one in results)
    assert sum(bool(one.dependences) for one in results) <= 1


def test_ants_in_a_crowd_and_a_mouse_on_bedding():
    rng = np.random.default_rng(1)
    crowds = [scenes.ants(rng).frame for _ in range(8)]
    joined = lambda frame: scenes.ndimage.binary_dilation(frame[..., 1] < 90)  # noqa: E731
    by_colour = reader(lambda f, blob, _: f[blob.slice][blob.image][:, 2].min() > 90, joined)
    result = scene_test(by_colour, crowds, **SMALL)
    assert (result.dependences, result.summary_of("host").n_animals) == ([], 12)
    assert scene_test(reader(scenes.by_place, joined), crowds, **SMALL).dependences == [
        "place",
        "host",
    ]
    cages = [scenes.mouse(rng, index % 2).frame for index in range(12)]
    result = scene_test(reader(scenes.by_shape, lambda f: f[..., 0] > 180, 200), cages, **SMALL)
    assert [result.summary_of("host")[name] for name in ("n_animals", "kept_unlike")] == [12, 1]
    assert "second detected animal" in result.summary_of("company").reason
    assert result.summary_of("arena").reason is None


def test_finding_nothing_on_one_floor_says_so():
    rng = np.random.default_rng(0)
    floor, places = scenes.rough_floor(rng, roughness=1), rng.uniform(20, 76, (12, 2))
    frames = [scenes.drawn(floor, [scenes.oval(*place)]).frame for place in places]
    result = scene_test(reader(scenes.by_place), frames, hosts=1)
    assert "no other arena was tried" in result.summary_of("arena").reason


def test_a_lamp_that_blinks_in_one_video_is_found(tmp_path):
    rng = np.random.default_rng(0)
    floor = scenes.rough_floor(rng)
    with video_writer(tmp_path / "lamp.mp4", scenes.SHAPE, 30) as add:
        for index in range(30):
            frame = scenes.drawn(floor, [scenes.oval(*rng.uniform((15, 25), (100, 80)))]).frame
            frame[scenes.LAMP] = 255 if index % 10 < 4 else 120
            add(frame)
    result = scene_test(reader(scenes.by_lamp), tmp_path / "lamp.mp4", **SMALL)
    assert {one.row.arena_kind for one in result.animals} == {"median"}
    assert result.dependences == ["arena", "host"]
    assert result.arena_map.spot == (0.875, 0.125)
    assert "describe the tested videos and no others" in result.text


def test_not_detected_has_no_score_and_the_tables_agree(tmp_path):
    def needs_its_light(frame, blob, blobs):
        is_long = scenes.by_shape(frame, blob, blobs)
        return is_long if is_long == scenes.by_lamp(frame, blob, blobs) else None

    folders = [tmp_path / "=day 1", tmp_path / "day $2$"]
    for folder, frames in zip(folders, (FRAMES[::2], FRAMES[1::2]), strict=True):
        image_folder(folder, frames)
    detector = reader(needs_its_light)
    result = scene_test(detector, folders, out=tmp_path / "out", **SMALL)
    trials = pd.read_csv(tmp_path / "out" / "scene.csv")
    lost = trials[trials.outcome == "not_detected"]
    assert set(lost.test) == {"arena", "host"}
    assert lost.reported_score.isna().all()
    summary = pd.read_csv(
        tmp_path / "out" / "scene_summary.csv", index_col=["test", "behavior_class"]
    )
    arena = summary.loc["arena", "all"]
    assert (arena.verdict, arena.gap, arena.n_unlike_not_detected) == ("depends", 1, len(lost) / 2)
    assert len(json.loads((tmp_path / "out" / "scene.json").read_text("utf-8"))["inputs"]) == 2
    for trial in result.trials[::7]:
        found = [one for one in detector.detect(trial.picture()) if one.iou(trial.boxes[0]) > 0.5]
        assert [one.confidence for one in found] == list(filter(None, [trial.row.reported_score]))
    with pytest.raises(ExplainError, match="already exists"):
        scene_test(detector, folders, out=tmp_path / "out")
    with pytest.raises(ExplainError, match="is no folder that may be written to"):
        next(scene_steps(detector, folders, out=tmp_path / "out" / "scene.csv" / "below"))


def test_the_stronger_of_two_classes_on_the_animal_is_the_answer():
    inner = reader(scenes.by_place)

    def both(frame):
        found = inner.detect(frame)
        return [replace(one, class_id=1 - one.class_id, confidence=0.3) for one in found] + [
            replace(one, candidate=7)
            for one in found  # as a wrapper around a model gives them
        ]

    assert scene_test(load_detector(both), FRAMES, **SMALL).dependences == ["place", "host"]


def test_animals_that_fail_a_control_are_left_out_and_counted():
    inner, lamp = reader(scenes.by_shape), Detection(Box(112, 0, 128, 14), 0.9, 2, "lamp")
    floor = Detection(Box(2, 40, 12, 52), 0.8, 3, "nothing")
    originals = {frame.tobytes() for frame in FRAMES}

    def detect(frame):
        found = [one for one in inner.detect(frame) if one.class_id or frame.tobytes() in originals]
        return [*found, lamp, floor]

    frames = FRAMES[:6]
    result = scene_test(load_detector(detect), frames, animals=12, hosts=1)
    reasons = {}
    for one in result.animals:
        reasons.setdefault(one.row.behavior_class, set()).add(one.row.left_out)
    assert (reasons["pair"], reasons["solo"]) == ({None}, {"not_restored"})
    assert "still_detected" in reasons["lamp"]
    assert {row.behavior_class for row in result.rows} == {"pair"}
    assert result.summary_of("host").n_left_out == 9
    assert "The controls left out 9" in result.text


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        (FRAMES[1::2], "Only the class pair"),
        (FRAMES[:2] * 12, "Too few trials"),
        ([np.full((20, 20, 3), 200, np.uint8)], "detects nothing"),
    ],
    ids=["one class", "copies", "no animal"],
)
def test_what_cannot_be_tested_says_why(tmp_path, frames, reason):
    result = scene_test(reader(scenes.by_lamp), frames, out=tmp_path, **SMALL)
    assert {(row.verdict, row.gap) for row in result.summary} == {("not_tested", None)}
    assert reason in result.summary_of("arena").reason
    assert reason in (tmp_path / "scene.txt").read_text("utf-8")


def test_the_interval_counts_frames_and_not_trials():
    result = scene_test(reader(scenes.by_shape), FRAMES)
    animals, rng = [one.row for one in result.animals], np.random.default_rng(0)
    trials = [row for row in result.rows if row.test == "arena"]
    frames = range(len(FRAMES))

    def simulated():
        """Some animals are easily swayed and some hosts sway, which gives a true gap of 0.25."""
        weak, strong = rng.random((2, len(frames))) < 0.5
        return [
            replace(row, kept=not (weak[row.frame_index] and strong[row.host_frame_index]))
            if row.host_kind == "unlike"
            else row
            for row in trials
        ]

    untested = dict.fromkeys(("place", "company", "host"), "skipped")
    found = [summarise(simulated(), animals, untested)[0] for _ in range(400)]
    assert np.mean([row.gap_low <= 0.25 <= row.gap_high for row in found]) >= 0.92
    once = simulated()
    single, copied = (summarise(rows, animals, untested)[0] for rows in (once, once * 5))
    assert (copied.gap_low, copied.gap_high) == pytest.approx((single.gap_low, single.gap_high))
    assert verdicts(scene_test(reader(scenes.by_shape), FRAMES[:8]))["arena"] == "unclear"


def test_a_seed_repeats_and_cancelling_writes_nothing(tmp_path):
    first, again, other = (
        scene_test(reader(scenes.by_place), FRAMES, seed=seed, animals=6).rows for seed in (1, 1, 2)
    )
    assert first == again != other
    work = scene_steps(reader(scenes.by_place), FRAMES, out=tmp_path / "out")
    fractions = [progress.fraction for progress in islice(work, 90)]
    work.close()
    assert fractions == sorted(fractions)
    assert not (tmp_path / "out").exists()


def test_the_command_on_a_video(video, tmp_path):
    words = ["scene", video, "--model", MODEL, "--animals", 6, "--hosts", 1, "--search", 12]
    done = succeed(*words, "--out", tmp_path / "out")
    assert "median of the video's frames" in done.err
    assert "no other arena was tried" in done.err
    assert (tmp_path / "out" / "arenas" / "src-001.png").is_file()
    assert pd.read_csv(tmp_path / "out" / "scene_animals.csv").left_out.isna().all()
    refused = call(*words, "--arena-picture", tmp_path / "absent.png")
    assert (refused.code, "absent.png cannot be read" in refused.err) == (1, True)


@needs_shared
def test_a_network_that_reads_the_floor():
    detector = load_detector(DATA.parent / "scene" / "models" / "floor.pt")
    assert scene_test(detector, PROJECT, hosts=1).dependences == ["arena", "host"]
