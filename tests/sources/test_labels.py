"""Labels are found in every YOLO layout, named by the right list, and read by their shape."""

import math

import numpy as np
import pytest
from PIL import Image

from napari_yoru_explain import ExplainError
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.sources.project import model_file
from napari_yoru_explain.viewer.io.reader import get_reader

SOLO, BOX = "1 0.5 0.5 0.2 0.4", (80, 30, 120, 70)
NAMES = "names: [pair, solo]\n"
CONFIG = f"system_ver: 0.1.0\n{NAMES}"
LIST = "pair\nsolo\n"


def make(root, files):
    """Write texts, bytes, and for None a picture of 200 × 100."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.fromarray(np.zeros((100, 200), np.uint8)).save(root / name)
        else:
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def labelled(*images, labels="labels"):
    texts = {name.replace("images/", f"{labels}/")[:-3] + "txt": SOLO for name in images}
    return dict.fromkeys(images) | texts


def project(root, **more):
    files = labelled("all_label_images/a.png", "all_label_images/b.png", labels="images")
    more = {f"all_label_images/{name}.txt": text for name, text in more.items()}
    return make(root, {"config.yaml": CONFIG} | files | more)


SPLIT_FIRST = labelled("train/images/a.png", "val/images/a.png")
ROBOFLOW = labelled("train/images/a.jpg", "valid/images/a.jpg", "test/images/a.jpg") | {
    "data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"
}
ULTRALYTICS = labelled("images/fit/day1/cage/2/a.png", "images/held/a.png") | {
    "flies.yaml": "path: C:/gone\ntrain: [images/fit]\nval: C:\\gone\\images\\held\ntest:\n"
    "names: {0: pair, 1: solo}\ndownload: exit(1)"
}
LISTED = labelled("images/a.png", "images/b.png", "images/unused.png") | {
    "data.yaml": f"train: train.txt\nval: val.txt\n{NAMES}",
    "train.txt": "./images/a.png\r\n",
    "val.txt": "data/images/b.png\n",
}
DARKNET = labelled("obj_train_data/a.PNG") | {"obj.names": LIST}
LAYOUTS = [
    (SPLIT_FIRST | {"config.yaml": CONFIG}, ".", ["train", "val"]),
    (SPLIT_FIRST | {"config.yaml": CONFIG}, "val/images", ["val"]),
    (SPLIT_FIRST | {"classes.txt": LIST}, ".", ["train", "val"]),
    (ROBOFLOW, ".", ["train", "val", "test"]),
    (ROBOFLOW, "data.yaml", ["train", "val", "test"]),
    (ROBOFLOW, "valid", ["val"]),
    (ULTRALYTICS, ".", ["train", "val"]),
    (ULTRALYTICS, "flies.yaml", ["train", "val"]),
    (LISTED, ".", ["train", "val"]),
    (DARKNET, ".", ["train"]),
    (DARKNET, "obj_train_data", ["train"]),
    (labelled("images/val2017/a.png") | {"data.yaml": NAMES}, "data.yaml", ["val"]),
    (labelled("images/a.png") | {"labels/classes.txt": LIST}, ".", [""]),
    (labelled("images/a.png", labels="images") | {"images/classes.txt": LIST}, "images", [""]),
    (labelled("a.png") | {"data.yaml": NAMES}, ".", [""]),
]


@pytest.mark.parametrize(("files", "opened", "splits"), LAYOUTS)
def test_every_layout(tmp_path, files, opened, splits):
    path = make(tmp_path / "set", files) / opened
    source = open_source(path)
    frames, indices = source.frames, range(len(splits))
    assert [frames.split_of(index) for index in range(len(frames))] == splits
    for index in indices:
        assert [(one.label, one.box) for one in source.table.on_frame(index)] == [("solo", BOX)]
    assert len({frames.name_of(index) for index in indices}) == len(splits)
    assert (source.table.class_names, frames.note) == ({0: "pair", 1: "solo"}, "")
    assert get_reader(path) is not None


def test_a_missing_split_is_not_filled_from_outside(tmp_path):
    files = {name: content for name, content in ROBOFLOW.items() if not name.startswith("test")}
    make(tmp_path, {"images/holiday.png": None})
    assert len(open_source(make(tmp_path / "set", files)).frames) == 2


def test_foreign_folders_and_yaml_files_are_declined(tmp_path):
    make(tmp_path, {"images/logo.png": None, "test/a.py": "", "config.yaml": "title: A site"})
    make(tmp_path, {"other.yml": "names: [a]"})
    assert [get_reader(tmp_path / name) for name in (".", "config.yaml", "other.yml")] == [None] * 3
    with pytest.raises(ExplainError, match=r"other\.yml describes no data set"):
        open_source(tmp_path / "other.yml")


def test_a_projects_frames_have_the_split_that_holds_their_copy(tmp_path):
    copies = ("train/images/a.png", "val/images/a.png", "val/images/b.png")
    make(project(tmp_path), dict.fromkeys((*copies, "all_label_images/c.png")))
    frames = open_source(tmp_path).frames
    assert [frames.split_of(index) for index in range(3)] == ["train", "val", ""]


@pytest.mark.parametrize(
    "classes", ["solo\n", "solo\npair\n", "", "a\n\nb", "交尾".encode("cp932")]
)
@pytest.mark.parametrize("opened", [".", "all_label_images", "all_label_images/a.png"])
def test_the_projects_names_win_and_the_user_is_told(tmp_path, classes, opened):
    source = open_source(project(tmp_path, classes=classes) / opened)
    assert (source.table[0][1].label, source.table.class_names[0]) == ("solo", "pair")
    assert "classes.txt" in source.frames.note


def test_a_data_set_inside_a_project_keeps_its_own_names(tmp_path):
    make(project(tmp_path) / "other", ROBOFLOW | {"data.yaml": "names: [ant, bee]"})
    assert open_source(tmp_path / "other" / "train" / "images").table[0][1].label == "bee"


def test_a_class_without_a_name_has_its_number(tmp_path):
    source = open_source(project(tmp_path / "project", a="7 0.5 0.5 0.2 0.4"))
    assert source.table.class_names == {0: "pair", 1: "solo", 7: "7"}
    assert "class 7, which config.yaml lacks" in source.frames.note
    source = open_source(make(tmp_path / "plain", labelled("a.png") | {"classes.txt": ""}))
    assert (source.table[0][1].label, "by their numbers" in source.frames.note) == ("1", True)


def test_a_damaged_config_is_named_and_the_other_list_serves(tmp_path):
    source = open_source(make(project(tmp_path, classes=LIST), {"config.yaml": "names: [a\nb: c"}))
    assert source.table[0][1].label == "solo"
    assert "config.yaml, line 2 is not valid YAML" in source.frames.note


def test_the_encoding_reaches_class_lists_and_condition_files(tmp_path, video):
    make(tmp_path / "set", labelled("a.png") | {"classes.txt": "交尾\n単独".encode("cp932")})
    assert open_source(tmp_path / "set", "cp932").table[0][1].label == "単独"
    assert "cp932" in open_source(tmp_path / "set").frames.note
    text = "model:\n  yolo_model_path: C:/実験/重み.pt\n".encode("cp932")
    folder = make(video.parent, {"flies.yaml": text, "重み.pt": ""})
    condition, model = folder / "flies.yaml", folder / "重み.pt"
    assert get_reader(condition) is not None
    assert model_file(condition, "cp932") == open_source(condition, "cp932").models[0] == model
    assert "flies.yaml is not utf-8 text" in open_source(condition).note


@pytest.mark.parametrize(
    "text",
    ["1 10 10 5 5", "solo .5 .5 .2 .4", "1 .5 .5", "1 .5 .5 -.2 .4", "1 .5 .5 nan 1", b"\xff"],
)
def test_an_odd_file_is_named_and_its_frame_is_not_taken_for_empty(tmp_path, text):
    source = open_source(project(tmp_path, a=text))
    assert (len(source.frames), source.table.labelled, len(source.table)) == (2, [1], 1)
    assert "a.txt" in source.frames.note


def first_label(root, line, settings=""):
    source = open_source(make(project(root, a=line), {"config.yaml": CONFIG + settings}))
    return source.table[0][1], source.frames.note


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        (f"{SOLO} 0.87", ""),
        (f"{SOLO} 0.87 12", ""),
        (f"{SOLO} 0.45 0.4 2 0 0 0", ""),
        (f"{SOLO} 0.45 0.4 2 0.9 0.9 1 0.87", ""),
        (f"{SOLO} 0.9 0.1 0.1 0.1", "kpt_shape: [2, 2]"),
        (f"{SOLO} 0.9 0.1 0.97 0.1 0.1 0.93 0.87", "kpt_shape: [2, 3]"),
        ("1 0.4 0.5 0.45 0.3 0.6 0.5 0.45 0.7", ""),
        ("1 0.4 0.5 0.45 0.3 0.6 0.5 0.45 0.7 0.87", ""),
        ("1 0.4 0.3 0.6 0.3 0.5 0.7", ""),
        (f"{SOLO} 0.45 0.4 1 0 0 0", ""),
        ("1 0.4 0.3 0.5 0.35 0.6 0.3 0.55 0.7 0.45 0.6", ""),
        ("1 0.4 0.3 0.6 0.3 0.6 0.7 0.4 0.7", "task: segment"),
    ],
)
def test_confidences_keypoints_and_polygons_give_an_upright_box(tmp_path, line, settings):
    label, note = first_label(tmp_path, line, settings)
    assert (label.box, label.obb, note) == (pytest.approx(BOX), None, "")


def test_a_corner_on_the_frames_edge_is_no_keypoints_flag(tmp_path):
    label, _ = first_label(tmp_path, "1 0.1 0.2 0.5 0.1 0.6 0.9 0 0.5")
    assert label.box == pytest.approx((0, 10, 120, 90))


def test_keypoints_that_could_be_a_polygon_are_pointed_out(tmp_path):
    line = f"{SOLO} 0.45 0.4 0.55 0.6"
    label, note = first_label(tmp_path, line)
    assert (label.box, label.obb, "kpt_shape" in note) == (pytest.approx(BOX), None, True)
    label, note = first_label(tmp_path, line, "task: segment")
    assert (label.box, note) == (pytest.approx((40, 40, 110, 60)), "")


@pytest.mark.parametrize(
    ("corners", "ending", "settings"),
    [
        ([(50, 10), (100, 60), (80, 80), (30, 30)], " 0.87", ""),
        ([(50, -6), (100, 44), (80, 64), (30, 14)], "", ""),
        ([(14, -6), (64, 44), (44, 64), (-6, 14)], "", "task: obb"),
    ],
)
def test_a_rectangle_is_a_rotated_box_even_if_it_was_clamped(tmp_path, corners, ending, settings):
    numbers = (np.array(corners) / (200, 100)).clip(0, 1).ravel()
    label, _ = first_label(tmp_path, f"1 {' '.join(map(str, numbers))}{ending}", settings)
    assert label.obb[:2] == pytest.approx(np.mean(corners, 0), abs=1.51)
    assert label.obb.angle == pytest.approx(math.pi / 4, abs=0.04)
