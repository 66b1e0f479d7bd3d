"""The baseline arena: what it fills with, and that the run keeps that picture."""

import numpy as np
import pytest

from napari_yoru_explain import (
    ExplainError,
    Run,
    average_maps,
    check_run,
    measure_regions,
    occlusion,
    open_frames,
    open_run,
)
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.export.patches import patch_picture
from napari_yoru_explain.sample.drawing import draw_arena
from napari_yoru_explain.sample.video import SHAPE
from tests.support.runs import stop_at, toy_run
from tests.support.toys import Toy, two_squares

ARENA = {"baseline": "arena", "patch_size": 16, "stride": 16}


def grey(path, level):
    cv2.imwrite(str(path), np.full_like(two_squares(), level))
    return path


def test_a_lone_frame_is_inpainted_or_takes_a_picture():
    result = occlusion(Toy(), two_squares(), 0, ARENA)
    row = result.summary()
    assert (row["arena_kind"], row["silhouette_px"], row["baseline_removes"]) == (
        "inpainted",
        1024,
        True,
    )
    assert row["on_animal_mean_reported_delta"] > 0.1 > row["off_animal_mean_reported_delta"]
    given = occlusion(Toy(), two_squares(), 0, ARENA, arena=np.full_like(two_squares(), 51))
    assert given.controls.box_hidden.score == pytest.approx(0.9 * 0.2)
    with pytest.raises(ExplainError, match="10 × 10 pixels, and the frame has 128 × 64"):
        occlusion(Toy(), two_squares(), 0, ARENA, arena=np.zeros((10, 10, 3), np.uint8))


def test_the_cache_knows_the_pictures_pixels(tmp_path):
    def finished(name, file, level):
        picture = grey(tmp_path / file, level)
        return toy_run(tmp_path, name=name, arena_picture=picture, **ARENA).finish()[0]

    first, changed, renamed = (
        finished("a", "1.png", 0),
        finished("b", "1.png", 51),
        finished("c", "2.png", 0),
    )
    assert (changed.row.cached_from, renamed.row.cached_from[:2]) == (None, "a/")
    assert changed.row.box_hidden_score > first.row.box_hidden_score
    assert renamed.arena.is_relative_to(tmp_path / "runs" / "c")
    assert renamed.arena_picture().max() == 0


def test_all_that_comes_later_uses_the_stored_picture(tmp_path):
    picture = grey(tmp_path / "empty.png", 51)
    run = toy_run(tmp_path, arena_picture=picture, **ARENA)
    stop_at(run, "ev-0003")
    picture.unlink()
    Run.resume(run.folder, detector=run.detector).finish()
    saved = open_run(run.folder)
    assert [event.arena_picture().min() for event in saved.events] == [51] * 4
    (stored,) = (run.folder / "arenas").iterdir()

    (check,) = check_run(run.folder, ["ev-0001"], steps=2, orders=2, detector=run.detector)
    assert (check.status, check.curve_baseline) == ("ok", "arena")
    whole = {"all": np.ones((64, 128), bool)}
    (region,) = measure_regions(run.folder, whole, event="ev-0001", detector=run.detector).rows
    assert region.delta == pytest.approx(0.9 * 0.8)
    shown, _ = patch_picture(
        saved.events[0], run.sources["src-001"], run.header.settings, (96, 32), 90
    )
    assert (shown == 51).all(2).any()
    assert "says nothing about the floor" in average_maps(run.folder).text

    grey(stored, 52)
    (check,) = check_run(run.folder, ["ev-0002"], steps=2, orders=2, detector=run.detector)
    assert (check.status, "has been changed" in check.message) == ("failed", True)


def test_a_video_has_one_median_also_on_workers(video, sample_detector, tmp_path):
    from distributed import Client, LocalCluster

    from napari_yoru_explain.runs.cluster import compute_on_cluster

    frames = open_frames(video)
    run = Run(
        sample_detector, {"baseline": "arena", "patch_size": 48, "stride": 48, "region": "box"}
    )
    run.add(frames, [(index, sample_detector.detect(frames[index])[0]) for index in (0, 100)])
    run.save_in(tmp_path / "run")
    local = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with LocalCluster(**local) as cluster, Client(cluster) as client:
        list(run.steps(executor=lambda *job: compute_on_cluster(client, *job)))
    assert [(one.row.arena_kind, one.row.baseline_removes) for one in run.events] == [
        ("median", True)
    ] * 2
    assert len(list((run.folder / "arenas").iterdir())) == 1
    truth = draw_arena(SHAPE, np.random.default_rng(1))
    assert np.abs(run.events[0].arena_picture() - truth).max() < 30  # a fly differs by over 100
