"""Mistakes by their kind, the scorecard, and two models side by side."""

import shutil

import pandas as pd
import pytest

import napari_yoru_explain as api
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import succeed
from tests.support.projects import make_project
from tests.support.runs import image_folder
from tests.support.toys import LEFT, RIGHT, Toy, two_squares


def labelled(folder, labels, names=("solo", "pair")):
    """One picture, whose `labels` are rows of box and class name."""
    image_folder(folder, [two_squares()])
    (folder / "classes.txt").write_text("\n".join(names))
    sized = [(names.index(name), *Box(*box).centre, *Box(*box).size) for box, name in labels]
    lines = [f"{n} {x / 128} {y / 64} {w / 128} {h / 64}" for n, x, y, w, h in sized]
    (folder / "0.txt").write_text("\n".join(lines))
    return folder


def finding(*found):
    """A model that always reports these rows of box, class and confidence."""
    scores = [[score * (kind == "solo"), score * (kind == "pair")] for _, kind, score in found]
    return Toy(lambda frame: scores, [box for box, *_ in found], nms_iou=0.99)


def mistakes_of(folder, found, labels, names=("solo", "pair")):
    mistakes = api.find_mistakes(finding(*found), labelled(folder, labels, names))
    return [(one.kind, round(one.iou, 2)) for one in mistakes]


SHIFTED = (27.25, 16, 59.25, 48)


@pytest.mark.parametrize(
    ("found", "wanted"),
    [
        ([(LEFT, "solo", 0.9)], []),
        ([(LEFT, "solo", 0.9), (LEFT, "pair", 0.6)], [("wrong_class", 1)]),
        ([(LEFT, "pair", 0.6)], [("wrong_class", 1)]),
        ([(SHIFTED, "solo", 0.9)], [("poorly_placed", 0.48)]),
        ([(LEFT, "solo", 0.9), ((18, 16, 50, 48), "solo", 0.5)], [("duplicate", 0.88)]),
        ([(RIGHT, "solo", 0.9)], [("missed", 0), ("background", 0)]),
        ([(LEFT, "solo", 0.1)], [("missed", 0)]),
    ],
)
@pytest.mark.parametrize("names", [("solo", "pair"), ("pair", "solo")])
def test_each_mistake_is_counted_once_by_its_kind(tmp_path, found, wanted, names):
    assert mistakes_of(tmp_path, found, [(LEFT, "solo")], names) == wanted


def test_labels_of_other_classes_than_the_models_are_refused(tmp_path):
    with pytest.raises(api.ExplainError, match=r"classes \(ant\) are not the model's \(solo, pair"):
        mistakes_of(tmp_path, [(LEFT, "solo", 0.9)], [(LEFT, "ant")], ("ant",))


FLOOR = (50, 0, 70, 12)


def test_precision_recall_and_confusions_by_hand(tmp_path):
    folder = labelled(tmp_path, [(LEFT, "solo"), (RIGHT, "solo"), ((0, 50, 14, 64), "pair")])
    model = finding((LEFT, "solo", 0.9), (RIGHT, "pair", 0.8), (FLOOR, "solo", 0.4))
    card = api.assess_models([model], folder).scorecard
    assert [(row.behavior_class, row.precision, row.recall) for row in card.scores] == [
        ("pair", 0, 0),
        ("solo", 0.5, 0.5),
        ("all", 1 / 3, 1 / 3),
    ]
    assert {(row.label_class, row.reported_class) for row in card.confusions if row.count} == {
        *(("solo", "solo"), ("solo", "pair")),
        *(("pair", "(nothing)"), ("(nothing)", "solo")),
    }
    solo = {row.threshold: row for row in card.thresholds if row.behavior_class == "solo"}
    assert min(solo) == 0.25  # a toy cannot be run below its own threshold
    assert (solo[0.3].precision, solo[0.5].precision, solo[0.95].precision) == (0.5, 1, None)
    assert (solo[0.95].recall, card.scores[1].average_precision) == (0, None)
    assert "may have been trained on" in card.text


def test_fixed_newly_wrong_and_wrong_in_both(tmp_path):
    folder = labelled(tmp_path, [(LEFT, "solo"), (RIGHT, "solo")])
    first = finding((LEFT, "pair", 0.9), (RIGHT, "solo", 0.9), (FLOOR, "solo", 0.5))
    second = finding((LEFT, "solo", 0.9), (RIGHT, "solo", 0.1), ((51, 0, 71, 12), "pair", 0.6))
    found = api.assess_models([first, second], folder)
    assert [(change.kind, change.mistake.kind) for change in found.changes] == [
        ("fixed", "wrong_class"),
        ("newly_wrong", "missed"),
        ("wrong_in_both", "background"),
    ]
    assert "1 fixed, 1 newly wrong, 1 wrong in both" in found.text
    assert {change.kind for change in api.assess_models([first, first], folder).changes} == {
        "wrong_in_both"
    }


def test_training_and_validation_frames_are_kept_apart(tmp_path, sample_detector):
    project = make_project(tmp_path / "fly")
    images = project / "all_label_images"

    def split(name, *numbers):
        (project / name / "images").mkdir(parents=True)
        for number in numbers:
            shutil.copy(images / f"fly_{number}.png", project / name / "images")

    split("train", 0, 1, 2)
    assert "Only training frames" in api.assess_models([sample_detector], project).text
    (project / "train" / "images" / "fly_2.png").unlink()
    split("val", 2)
    with (images / "fly_2.txt").open("a") as labels:
        labels.write("1 0.6 0.9 0.12 0.12\n")
    words = ("--model", MODEL, "--model", MODEL, "--explain", 0, "--out", tmp_path / "run")
    assert "Only training" not in succeed("mistakes", project, *words).err
    tables = tmp_path / "run" / "mistakes"
    solo = pd.read_csv(tables / "scorecard-1.csv").query("behavior_class == 'solo'")
    assert (
        solo[["split", "n_frames", "recall"]].to_numpy().tolist()
        == [["val", 1, 0.5], ["train", 2, 1]] * 2
    )
    assert solo.average_precision.tolist() == pytest.approx([0.5, 1] * 2, abs=0.02)
    assert pd.read_csv(tables / "thresholds-1.csv").threshold.min() == 0.01
    (change,) = pd.read_csv(tables / "comparison-1.csv").itertuples()
    assert (change.change, change.image_name, change.split) == (
        "wrong_in_both",
        "all_label_images/fly_2.png",
        "val",
    )
