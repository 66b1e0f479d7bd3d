"""Each study on a saved run."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest
from skimage.draw import ellipse

import napari_yoru_explain as api
from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.methods.alignment import SIDE, aligned, body_of
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import QUICK, call, succeed
from tests.support.projects import make_project
from tests.support.runs import add_again, image_folder, toy_run
from tests.support.toys import BLACK, LEFT, RIGHT, Toy, light, twins, two_squares, with_floor_mark


def test_check_writes_a_row_for_each_event_and_keeps_earlier_ones(tmp_path):
    run = toy_run(tmp_path, pictures=[two_squares()], patch_size=8, stride=8)
    add_again(run, (0, api.Detection(Box(0, 0, 4, 4), 0.5, 0)))
    run.finish()
    folder, toy = run.folder, Toy()
    api.check_run(folder, ["ev-0002"], detector=toy)
    api.check_run(folder, detector=toy)
    table = pd.read_csv(folder / "validity.csv")
    assert table.status.tolist() == ["ok", "ok", "skipped"]
    assert (table.deletion_auc < table.random_deletion_auc)[:2].all()
    assert np.load(folder / table.check_file[0])["consensus"].shape == (64, 128)
    assert (folder / table.plot_file[0]).stat().st_size > 10_000
    toy.batches.clear()
    assert api.check_run(folder, detector=toy)[0]["verdict"] == table.verdict[0]
    assert not toy.batches
    with pytest.raises(api.ExplainError, match="other options"):
        api.check_run(folder, detector=toy, steps=4)


def test_check_and_regions_from_the_command_line(tmp_path, video):
    run = tmp_path / "run"
    words = ("--frames", 100, "--class", "pair", "--method", "odam", "--out", run)
    succeed("run", video, "--model", MODEL, *words)
    assert "beats random order" in succeed("check", run, "--steps", 8, "--orders", 3).err
    assert np.isnan(pd.read_csv(run / "validity.csv").baseline_agreement[0])

    labels = np.zeros((384, 512), np.uint8)
    labels[api.open_run(run).events[0].detection.box.pixels(labels.shape).slices] = 1
    labels[:20, -20:] = 2
    cv2.imwrite(str(tmp_path / "labels.png"), labels)
    succeed("regions", run, "--masks", tmp_path / "labels.png", "--names", "=body", "--places", 4)
    succeed("regions", run, "--masks", run / "regions" / "ev-0001-1.npz", "--places", 4)
    table = pd.read_csv(run / "regions.csv")
    assert table.region.tolist() == ["'=body", "label 2"] * 2
    assert table.delta[0] == table.delta[2] > 0.5 > 0.01 > abs(table.delta[1])
    cv2.imwrite(str(tmp_path / "colour.png"), np.dstack([labels] * 3))
    assert "no picture of labels" in call("regions", run, "--masks", tmp_path / "colour.png").err


def test_mistakes_come_worst_first_and_are_explained(tmp_path, sample_detector):
    project = make_project(tmp_path / "fly")
    assert api.find_mistakes(sample_detector, project) == []
    images = project / "all_label_images"
    first, *rest = (images / "fly_0.txt").read_text().splitlines()
    (images / "fly_0.txt").write_text("\n".join(["0" + first[1:], rest[0], "1 0.1 0.9 0.15 0.15"]))
    (images / "fly_1.txt").unlink()  # not labelled, so nothing on it is a false alarm
    run = tmp_path / "run"
    succeed("mistakes", project, "--model", MODEL, "--out", run, *QUICK)
    table = pd.read_csv(run / "mistakes" / "mistakes-1.csv")
    assert (table.kind[0], sorted(table.kind[1:])) == ("missed", ["background", "wrong_class"])
    assert table.severity.is_monotonic_decreasing
    events = api.open_run(run).finished()
    assert [event.row["candidate_fate"] for event in events] == ["below_threshold", None, None]
    assert events[0].row["reference_score"] == pytest.approx(1 - table.severity[0])
    succeed("check", run, "--event", "ev-0001", "--steps", 2, "--orders", 2)


def test_a_detector_that_reads_a_background_mark_is_flagged(tmp_path):
    frame, mark = two_squares(), (48, 0, 64, 16)
    frame[:16, 48:64] = 255

    def scores(frame):
        return [
            [(0.1 + 0.9 * light(frame, mark)) * (light(frame, LEFT) > 0.5), 0],
            Toy().scores(frame)[1],
        ]

    run = toy_run(tmp_path, Toy(scores), [frame], region="full")
    run.finish()
    marked, honest = api.average_maps(run.folder).rows
    assert (marked["outside_share"], marked["background"]) == (1, True)
    assert (honest["outside_share"], honest["background"]) == (0, None)
    table = pd.read_csv(run.folder / "across" / "across-1.csv", dtype=str)
    assert table.background.fillna("").tolist() == ["true", ""]


def test_each_animal_counts_once_however_many_frames_it_has(tmp_path):
    alone = two_squares()
    alone[:, 64:] = 0
    run = toy_run(tmp_path, pictures=[two_squares(), alone, alone], tracked=True, region="box")
    run.finish()
    arrays, centre = api.average_maps(run.folder).arrays, (SIDE // 2, SIDE // 2)
    assert arrays["mean"][centre] == pytest.approx((0.2 + 0.225) / 2)
    assert arrays["spread"][centre] == pytest.approx(0.025 / 2**0.5)
    assert (arrays["count"][centre], arrays["count_frames"][centre]) == (2, 4)
    assert (np.isnan(arrays["mean"][0, 0]), arrays["count"][0, 0]) == (True, 0)
    assert api.average_maps(run.folder, track=0).arrays["mean"][centre] == pytest.approx(0.2)
    assert (
        "In 4 maps nothing outside the box was hidden"
        in succeed("across", run.folder, "--class", "solo").err
    )


@pytest.mark.parametrize("angle", [0, 0.5, 1.2, math.pi / 2, 2.4])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_body_is_turned_to_lie_along_x(angle, rotated):
    frame = np.full((200, 200, 3), 220, np.uint8)
    y, x = ellipse(90, 110, 10, 30, rotation=-angle)
    frame[y, x] = 20
    obb = RotatedBox(110.5, 90.5, 20, 60, angle + math.pi / 2) if rotated else None
    box = Box(x.min() - 1, y.min() - 1, x.max() + 2, y.max() + 2)
    dark = aligned(frame[..., 0], body_of(frame, api.Detection(box, 1, 0, obb=obb))) < 100
    assert dark.any(0).sum() == pytest.approx(SIDE / 3, abs=7)
    assert dark.any(1).sum() == pytest.approx(SIDE / 9, abs=4)


@pytest.mark.parametrize(
    ("toy", "settings", "share", "words"),
    [
        (Toy(lambda f: [[0.9 - light(f, (120, 56, 128, 64)), 0]], [LEFT]), {}, None, "no drop"),
        (twins(), {"region": "box"}, None, "nothing outside the box was hidden"),
        (twins(), {}, 0.05 / 0.85, "6% for solo"),
        (
            twins(),
            {
                "skip_nms": True,
            },
            0.5,
            "may be a hand-over",
        ),
    ],
)
def test_across_says_only_what_was_measured(tmp_path, toy, settings, share, words):
    run = toy_run(tmp_path, toy, [with_floor_mark()], **settings)
    run.finish()
    finding = api.average_maps(run.folder)
    assert finding.rows[0].background is None
    assert finding.rows[0].outside_share == pytest.approx(share)
    assert words in finding.text
    assert "cannot show that the score is independent of the scene" in finding.text


def test_classes_get_a_mean_each_unless_they_are_to_be_pooled(tmp_path):
    toy = Toy(lambda f: [[0.8 * light(f, LEFT), 0], [0, 0.4 * light(f, RIGHT)]])
    run = toy_run(tmp_path, toy, [two_squares()], region="box")
    run.finish()
    arrays, centre = api.average_maps(run.folder).arrays, (SIDE // 2, SIDE // 2)
    assert (arrays["classes"].tolist(), "mean" in arrays) == (["solo", "pair"], False)
    assert (arrays["mean_0"][centre], arrays["mean_1"][centre]) == pytest.approx((0.2, 0.1))
    pooled = api.average_maps(run.folder, pool_classes=True).arrays
    assert pooled["mean"][centre] == pytest.approx(0.15)


def test_a_check_that_fails_keeps_the_earlier_one_and_the_users_column(tmp_path):
    run = toy_run(tmp_path, pictures=[two_squares()])
    run.finish()
    quick = {"detector": Toy(), "steps": 2, "orders": 2}
    api.check_run(run.folder, **quick)
    table = pd.read_csv(run.folder / "validity.csv").assign(Mine=["a", "b"])
    table.to_csv(run.folder / "validity.csv", index=False)
    api.check_run(run.folder, again=True, **quick)
    shutil.rmtree(tmp_path / "images")
    assert [row.status for row in api.check_run(run.folder, again=True, **quick)] == ["failed"] * 2
    pd.testing.assert_frame_equal(pd.read_csv(run.folder / "validity.csv"), table)


def test_painted_masks_lie_on_the_unflipped_video(tmp_path):
    from napari_yoru_explain.core.frames import Flip
    from napari_yoru_explain.studies.regions import read_masks

    frame = two_squares()
    frame[:, :64] = 0  # the one animal is on the right in the file, and on the left when flipped
    frames = image_folder(tmp_path / "images", [frame]).flipped(Flip(horizontal=True))
    run = api.Run(Toy(), BLACK)
    run.add(frames, [(0, Toy().detect(frames[0])[0])])
    run.save_in(tmp_path / "run")
    run.finish()
    cv2.imwrite(str(tmp_path / "labels.png"), frame[..., 0] // 255)
    for file in (tmp_path / "labels.png", run.folder / "regions" / "ev-0001-1.npz"):
        masks = read_masks(file, ["body"], frames.flip)
        (row,) = api.measure_regions(run.folder, masks, detector=Toy(), places=1).rows
        assert row.delta == pytest.approx(0.8)
    assert read_masks(file, [], Flip())["body"][20, 90]
