import json
import math
import shutil

import pytest

from napari_yoru_explain.sources.opening import open_source, runs_folder
from tests.support.projects import CONFIG, make_project


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "ハエ")


def test_frames_labels_models_and_videos_are_found_despite_stale_paths(project, video):
    weights = ["exp_yolo11s-2/weights/best.pt", "train/ssd_best.pt", "exp/weights/last.pt"]
    for name in weights:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    for name in ("a.mp4", "a_render_.mp4"):
        shutil.copy(video, project / name)
    source = open_source(project / "config.yaml")
    assert (len(source.frames), len(source.table), source.videos) == (3, 8, [project / "a.mp4"])
    assert set(source.models) == {project / name for name in (*weights, "exp/weights/best.pt")}
    assert source.models[-1].name == "last.pt"
    assert [one.label for one in source.table.on_frame(2)] == ["pair", "solo"]
    assert runs_folder(open_source(project / "a.mp4").frames) == project / "runs"


def test_files_edited_in_notepad(project):
    images = project / "all_label_images"
    config = CONFIG.replace("pair", "交尾").replace("solo", "no")
    (project / "config.yaml").write_bytes(f"\ufeff{config}\n\n".replace("\n", "\r\n").encode())
    (images / "classes.txt").write_bytes("\ufeff交尾 \r\nno\r\n\r\n".encode())
    (images / "fly_0.txt").write_bytes(b"\xef\xbb\xbf\r\n0\t0.5  0.5 0.25 0.5 \r\n")
    source = open_source(project)
    assert (source.table.class_names, source.frames.note) == ({0: "交尾", 1: "no"}, "")
    assert source.table[0][1].box == (192, 96, 320, 288)


def test_a_rotated_label(project):
    corners = [(200, 100), (300, 200), (280, 220), (180, 120)]
    line = " ".join(f"{x / 512} {y / 384}" for x, y in corners)
    (project / "all_label_images" / "fly_0.txt").write_text(f"1 {line}")
    wanted = (240, 160, 100 * 2**0.5, 20 * 2**0.5, math.pi / 4)
    assert open_source(project).table[0][1].obb == pytest.approx(wanted)


def test_the_split_folders_serve_when_the_labelled_one_is_gone(project):
    for pattern, name in (("*.png", "images"), ("fly*.txt", "labels")):
        (project / "train" / name).mkdir(parents=True)
        for file in (project / "all_label_images").glob(pattern):
            shutil.move(file, project / "train" / name)
    shutil.rmtree(project / "all_label_images")
    table = open_source(project).table
    assert (len(table), table.class_names) == (8, {0: "pair", 1: "solo"})


def test_yaml_cannot_run_code(project):
    call = f"x: !!python/object/apply:os.mkdir [{str(project / 'made')!r}]\n"
    (project / "config.yaml").write_text(CONFIG + call, "utf-8")
    assert len(open_source(project).frames) == 3
    assert not (project / "made").exists()


def test_a_real_time_recording_brings_its_table_and_model(project, video):
    shutil.copy(video, project / "x_1_vid.avi")
    (project / "x_1.yaml").write_text(r"model: {yolo_model_path: 'D:\fly\exp\weights\best.pt'}")
    (project / "x_1_log.csv").write_text("frame,total_time\n0,1\n1,2\n")
    columns = "x1,y1,x2,y2,confidence,class,class_name,total_time"
    (project / "x_1_detect.csv").write_text(f"{columns}\n1,1,2,2,0.5,0,a,2\n")
    for name in ("x_1_vid.avi", "x_1.yaml", "x_1_detect.csv"):
        source = open_source(project / name)
        assert (len(source.frames), source.table.frames.tolist()) == (120, [1])
        assert source.models[0] == project / "exp" / "weights" / "best.pt"


def test_a_project_of_yoru_explain(video):
    content = {
        "kind": "yoru-explain-project",
        "sources": [{"source_id": "s1", "path": r"E:\old\flies.mp4", "v_flip": True}],
        "models": [{"model_id": "m1", "path": "flies.pt"}],
    }
    (video.parent / "project.json").write_text(json.dumps(content))
    columns = "event_id,source_id,frame_index,class_id,class_name,x1,y1,x2,y2,score,track_id,note"
    rows = "e1,s1,7,1,solo,1,2,3,4,0.5,,=1+1\ne2,s2,8,1,solo,1,2,3,4,0.5,,\n"
    (video.parent / "events.csv").write_text(f"{columns}\n{rows}")
    source = open_source(video.parent)
    assert (source.frames.path, source.frames.flip) == (video, (True, False))
    assert (source.table.frames.tolist(), source.models) == ([7], [video.with_suffix(".pt")])
