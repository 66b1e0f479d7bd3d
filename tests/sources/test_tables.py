import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_yoru_explain import Detection, ExplainError, open_frames, read_detections
from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.sources.yoru_csv import is_detection_file, write_detections
from tests.support.shared import DATA, needs_shared

V1 = """frame,x1,y1,x2,y2,x_center,y_center,confidence,class,class_name,tracking_id
3,10.5,20.25,30.0,40.0,20.25,30.125,0.75,0.0,交尾,4
3,1.0,2.0,3.0,4.0,2.0,3.0,0.5,1.0,solo,-1
"""
FOUND = [
    (3, Detection(Box(10.5, 20.25, 30, 40), 0.75, 0, "交尾", track_id=4)),
    (3, Detection(Box(1, 2, 3, 4), 0.5, 1, "solo")),
]
LIVE = "x1,y1,x2,y2,confidence,class,class_name,total_time"


def read(folder, text, name="a.csv", encoding="utf-8", **options):
    (folder / name).write_bytes(text.encode(encoding))
    table = read_detections(folder / name, **options)
    return [table[index] for index in range(len(table))], table.note


def each_line(change):
    return "\n".join(change(number, line) for number, line in enumerate(V1.splitlines()))


SAVED_AGAIN = {
    "as written": V1,
    "semicolons and decimal commas": V1.replace(",", ";").replace(".", ","),
    "tabs": V1.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + V1.replace("\n", "\r\n"),
    "R": each_line(
        lambda n, line: f'"{n or ""}",' + (line if n else f'"{line}"'.replace(",", '","'))
    ),
    "pandas index": each_line(lambda n, line: f"{n - 1 if n else ''},{line}"),
    "capitals": each_line(lambda n, line: line if n else line.upper()),
    "empty rows": V1.replace("\n", "\n,,,,,,,,,,\n\n"),
    "title line": "Flies, day 3\n\n" + V1,
    "a separator after each row": each_line(lambda n, line: line + "," * bool(n)),
    "sep line": "sep=;\n" + V1.replace(",", ";"),
    "R row names without a heading": each_line(lambda n, line: f'"{n}",{line}' if n else line),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_a_table_as_spreadsheets_save_it(tmp_path, form):
    assert read(tmp_path, SAVED_AGAIN[form])[0] == FOUND


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.75", "high", "line 2: confidence is 'high'"),
        ("0.75", "75", "between 0 and 1"),
        ("0.5,1.0", ",1.0", "line 3: confidence is ''"),
        ("\n3,10.5", '\n"1,003",10.5', "points and commas"),
        ("\n3,10.5", "\n1.003,10.5", "whole number"),
        ("x_center", "x1", "two columns called x1"),
        ("frame,", "picture,", "no column frame"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, old, new, words):
    with pytest.raises(ExplainError, match=rf"a\.csv.*{words}"):
        read(tmp_path, V1.replace(old, new))


def test_rotated_boxes_and_upright_ones_with_an_angle_of_zero(tmp_path):
    head = "frame,x1,y1,x2,y2,x_center,y_center,w,h,angle,confidence,class,class_name\n"
    for angle, obb in ((0.5, RotatedBox(5, 5, 8, 2, 0.5)), (0, None)):
        ((_, found),), _ = read(tmp_path, f"{head}0,1,1,9,9,5,5,8,2,{angle},0.5,0,a")
        assert found.obb == obb


def test_image_analysis_names_files(tmp_path):
    for name in ("b10.png", "b2.png", "007.jpg"):
        cv2.imwrite(str(tmp_path / name), np.zeros((8, 8, 3), np.uint8))
    rows = "".join(f"{name},1,1,2,2,0.5,0\n" for name in ("b10", "7", "gone"))
    text = f"file_name,x1,y1,x2,y2,confidence,class\n{rows}"
    found, note = read(tmp_path, text, frames=open_frames(tmp_path))
    assert ([frame for frame, _ in found], "1 rows" in note) == ([0, 2], True)


@pytest.mark.parametrize("exact", [False, True])
def test_real_time_rows_find_their_frames_once(tmp_path, exact):
    (tmp_path / "x_log.csv").write_text("frame,total_time\n0,5.0\n1,5.1\n2,5.2\n3,5.3\n")
    head, tail = (",cx,cy,w,h,angle", ",2,2,2,2,0") if exact else ("", "")
    rows = "".join(f"1,1,3,3,0.5,0,交尾,{time}{tail}\n" for time in (4.5, 5.1, 5.1, 5.1, 5.3))
    text = f"{LIVE}{head}\n{rows}"
    with pytest.raises(ExplainError, match="encoding setting"):
        read(tmp_path, text, "x_detect.csv", "cp932")
    table = read_detections(tmp_path / "x_detect.csv", encoding="cp932")
    assert (table.frames.tolist(), table.class_names) == ([1, 3], {0: "交尾"})
    assert ("approximate" in table.note) != exact


def test_the_trackers_files_without_empty_frames_and_guesses(tmp_path):
    columns = f"{LIVE},cx,cy,w,h,angle"
    empty, row = ",,,,,,,0.1,,,,,", "1,1,3,3,0.5,0,a,0.2,2,2,2,2,0"
    found, _ = read(tmp_path, f"frame_id,{columns}\n0,{empty}\n1,{row}\n")
    assert [frame for frame, _ in found] == [1]
    guess = row.replace("0.5", "")
    tracks = (
        f"{columns},frame_id,track_id,track_state,predicted\n{row},1,7,ok,0\n{guess},2,7,lost,1\n"
    )
    assert [(frame, one.track_id) for frame, one in read(tmp_path, tracks)[0]] == [(1, 7)]


def test_other_tables_are_not_ours(tmp_path):
    (tmp_path / "results.csv").write_text("epoch,train/box_loss\n0,0.1\n")
    assert not is_detection_file(tmp_path / "results.csv")


@given(
    name=st.sampled_from(
        ["=1+1", "'=x", "{x}", "$a$", "<b>", " a,b ", 'q"', "NA", "-", "@x", "a\nb"]
    ),
    x=st.floats(0, 1e4),
    score=st.floats(0, 1),
)
def test_what_is_written_reads_back_unchanged(tmp_path_factory, name, x, score):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    found = (
        2,
        Detection(Box(x, 1, x + 1, 2), score, 0, name, RotatedBox(x, 1, 2, 3, 0.1), track_id=0),
    )
    write_detections(path, [found], None, tracked=True)
    assert read_detections(path)[0] == found
    assert ",=" not in path.read_text()


@needs_shared
def test_real_files():
    sizes = [len(read_detections(path)) for path in sorted((DATA / "yoru_csv").glob("*.csv"))]
    assert sorted(sizes) == [16_700, 19_503]
