"""The units table, and sampling for each class and unit."""

import numpy as np
import pytest

from napari_yoru_explain import ExplainError, average_maps, open_run
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import Filter, SampleOptions
from napari_yoru_explain.sources.made_frames import MadeFrames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.header import SourceRecord
from napari_yoru_explain.studies.sampling import Pool, sample_steps
from napari_yoru_explain.studies.units import assign_units
from tests.support.command import QUICK, call, succeed
from tests.support.reports import write_table
from tests.support.runs import toy_run
from tests.support.toys import LEFT, RIGHT, Toy, light, two_squares

PATHS = ("/lab/day1/a.mp4", "/lab/day2/a.mp4", "/lab/day2/b.mp4")
VIDEOS = [
    SourceRecord(source_id=f"src-00{n}", path=path, kind="video") for n, path in enumerate(PATHS, 1)
]


def members(tmp_path, content):
    (tmp_path / "units.csv").write_bytes(content.encode())
    units = assign_units(VIDEOS, {}, tmp_path / "units.csv")
    return [(one.unit_id, one.groups) for one in units.by_source.values()], " ".join(units.notes)


@pytest.mark.parametrize(
    "content",
    [
        "video,unit_id,系統\n/lab/day1/a.mp4,007,WT\nsrc-002,007,WT\nb.mp4,Fly 2,\n",
        "\ufeffMy flies;;\r\n;;\r\nVideo;Unit ID;系統\r\nday1\\A.MP4;007;WT \r\n;;\r\n"
        "SRC-2; 007;wt\r\nb;Fly  2;NA\r\n",
        '"","video","unit_id","系統"\n"1","day1/a.mp4","007","WT"\n"2","day2/a.mp4","007","WT"\n'
        '"3","b.mp4","Fly 2",NA\n',
    ],
    ids=["clean", "excel", "r"],
)
def test_a_units_table_as_it_is_saved(tmp_path, content):
    expected = [("007", {"系統": "WT"}), ("007", {"系統": "WT"}), ("Fly 2", {})]
    assert members(tmp_path, content) == (expected, "")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("a.mp4,x", "line 2: 2 sources or images are called a.mp4"),
        ("b.mp4,x\nsrc-003,y", "lines 2 and 3: b.mp4 is named twice"),
        ("c.mp4,x", "gives a unit to none of the sources"),
        ("b.mp4,x\n,y", "line 3: video is ''"),
    ],
)
def test_a_doubtful_units_table_is_refused(tmp_path, rows, words):
    with pytest.raises(ExplainError, match=rf"units\.csv.*{words}"):
        members(tmp_path, f"video,unit_id\n{rows}\n")


def test_what_was_assumed_is_said(tmp_path):
    found, notes = members(tmp_path, "video,unit_id\nD:\\old\\b.mp4,a.mp4\nc.mp4,y\n")
    assert [unit for unit, _ in found] == ["a.mp4 (2)", "a.mp4 (3)", "a.mp4"]
    for words in ("no unit for a.mp4 and a.mp4", "no source here: c.mp4", "only by their end"):
        assert words in notes
    copies = assign_units([one.but(quick_id="q1:0") for one in VIDEOS], {})
    assert "are copies of one file" in copies.notes[-1]


def test_loose_images_are_one_unit_unless_the_user_knows_better(tmp_path):
    folder = [SourceRecord(source_id="src-001", path="/lab/stills", kind="images")]
    images = {"src-001": ["1.png", "2.png", "3.png"]}

    def units_of(*table, **options):
        units = assign_units(folder, images, *table, **options)
        assert "Loose images have no known unit" in units.notes[0]
        return [units.of("src-001", name).unit_id for name in images["src-001"]]

    assert units_of() == ["stills"] * 3
    assert units_of(each_image=True) == images["src-001"]
    table = write_table(tmp_path / "units.csv", "video,unit_id", "2.png,fly")
    assert units_of(table) == ["stills", "fly", "stills"]


def long_video(name, count=100_000):
    """A solo animal throughout, and a pair on one frame in four."""

    def frame(index):
        pixels = two_squares()
        pixels[:, 64:] *= index % 4 == 0
        pixels[0, 0] = list(index.to_bytes(3))
        return pixels

    return MadeFrames(name, [(64, 128)] * count, frame)


def draw(pools, per_unit=4, seed=0, units=None, **options):
    toy = Toy(lambda frame: [[0.8 * light(frame, LEFT), 0], [0, 0.9 * light(frame, RIGHT)]])
    records = [SourceRecord.of(p.frames, p.source_id).but(unit_id=units) for p in pools]
    known, asked = assign_units(records, {}), SampleOptions(**options)
    sample = finish(sample_steps(toy, pools, known, per_unit, asked, Filter(), seed))
    assert len(toy.batches) == sample.n_searched
    return sample


def frames_of(sample, source_id, name):
    return [index for index, one in sample.targets[source_id] if one.class_name == name]


def test_sampling_is_seeded_spaced_and_looks_at_few_frames():
    pools = [Pool(f"src-00{n}", long_video(f"{n}.mp4")) for n in (1, 2)]
    sample = draw(pools, min_gap=300)
    for pool in pools:
        for name in ("solo", "pair"):
            numbers = frames_of(sample, pool.source_id, name)
            assert len(numbers) == 4
            assert np.diff(numbers).min() >= 300 * 30
    assert sample.n_searched <= 160
    assert draw(pools[1:], min_gap=300).targets["src-002"] == sample.targets["src-002"]
    assert draw(pools, seed=1, min_gap=300).targets != sample.targets
    shared = draw(pools, units="one fly")
    assert [len(frames_of(shared, pool.source_id, "solo")) for pool in pools] == [2, 2]


def test_a_result_file_spares_the_search_and_a_shortfall_is_told():
    frames = long_video("a.mp4")
    solo = Toy().detect(frames[1])[0]
    table = DetectionTable.of("a.csv", [(index, solo) for index in (5, 6, 7, 90_000)])
    sample = draw([Pool("src-001", frames, table)])
    assert (sample.n_searched, len(sample), len(sample.notes)) == (0, 2, 2)
    still = MadeFrames("still", [(64, 128)] * 500, lambda index: two_squares())
    assert len(draw([Pool("src-001", still)], search=20)) == 2


def test_run_samples_and_across_counts_its_units(video, tmp_path):
    table = write_table(tmp_path / "units.csv", "video,unit_id", "flies.mp4,dish 7")
    command = ("run", video, "--model", video.with_name("flies.pt"), *QUICK[:4], "--class", "solo")
    succeed(*command, "--per-unit", 2, "--units", table, "--out", tmp_path / "run")
    run = open_run(tmp_path / "run")
    first, second = (event.frame_index for event in run.finished())
    assert second - first >= 30
    assert run.header.sources["src-001"].unit_id == "dish 7"
    assert "in 1 unit (too few units" in succeed("across", run.folder).err
    assert "go with --per-unit" in call(*command, "--min-gap", 2).err


def test_across_weighs_units_and_not_frames(tmp_path):
    pictures = [two_squares(), two_squares(), two_squares() // 5 * 3]
    run = toy_run(tmp_path, Toy(lambda f: [[0.8 * light(f, LEFT), 0]], [LEFT]), pictures)
    run.finish()
    table = write_table(tmp_path / "u.csv", "video,unit_id", "0.png,a", "1.png,a", "2.png,b")
    by_unit = average_maps(run.folder, units=table)
    assert [row.unit_id for row in by_unit.rows] == ["a", "a", "b"]
    assert np.nanmax(by_unit.arrays["mean"]) == pytest.approx((0.2 + 0.12) / 2)
    assert np.nanmax(average_maps(run.folder).arrays["mean"]) == pytest.approx(0.52 / 3)
