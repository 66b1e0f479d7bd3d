"""The report, on detectors that deserve opposite answers."""

import re
import shutil
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from napari_yoru_explain import ExplainError, load_detector, open_frames, open_run
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Filter, ReportOptions, SourceOptions
from napari_yoru_explain.sources.yoru_csv import write_detections
from napari_yoru_explain.studies.report import gallery, page, writing
from napari_yoru_explain.studies.report.making import plan_report, report_steps
from tests.support import scenes
from tests.support.browser import browser, needs_chromium
from tests.support.command import call, succeed
from tests.support.reports import (
    cages,
    quick_report,
    reads_the_animal,
    reads_the_mark,
    write_table,
)
from tests.support.runs import image_folder
from tests.support.shared import DATA, PROJECT, needs_shared

MARKUP, FORMULA = '$a^$ <img src="x.png">', "=1+1"
GROUPS = ["video,unit_id,genotype", f"cage1,{FORMULA},wild"]
GROUPS += [f"cage{n},fly {n},{'wild' if n < 4 else MARKUP}" for n in range(2, 7)]


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a toy report's time."""
    monkeypatch.setattr(writing, "figure_files", lambda panels: {})
    monkeypatch.setattr(page, "panel_picture", lambda panel: b"")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    units = write_table(folder / "table.csv", *GROUPS)
    return quick_report(reads_the_animal(), cages(folder), folder / "report", units=units)


def sentences(made):
    return [answer.sentence for answer in made.answers]


def test_the_numbers_are_those_that_can_be_worked_out_by_hand(made):
    events, units, summary = (
        pd.read_csv(made.folder / f"{name}.csv") for name in ("events", "units", "summary")
    )
    assert list(events.baseline.unique()) == ["black", "image mean"]  # pink leaves it bright
    assert (len(events), len(units), events.unit_id[0]) == (24, 12, f"'{FORMULA}")
    # Of the patches centred in the box, one hides all of it, four hide half and four a quarter.
    expected = 0.9 * np.array([250, 235, 245, 160, 150, 175]) / 255 * 4 / 9
    assert units[units.baseline == "black"].animal_delta.tolist() == pytest.approx(expected)
    assert (events.surroundings_delta == 0).all()

    black = summary[summary.baseline == "black"].set_index("analysis")
    for row, test in (
        (black.loc["animal_vs_surroundings"], stats.ttest_rel(expected, 0 * expected)),
        (black.loc["group_vs_group"], stats.ttest_ind(expected[:3], expected[3:], equal_var=False)),
    ):
        wanted = (*test.confidence_interval(), test.pvalue, 6)
        assert (row.low, row.high, row.p_value, row.n_units) == pytest.approx(wanted)
    dictionary = pd.read_csv(made.folder / "dictionary.csv").groupby("table").column.agg(list)
    assert dictionary.tolist() == [list(table.columns) for table in (events, summary, units)]
    assert len(open_run(made.folder / "runs" / "black").finished()) == 12


def test_the_words_are_true_to_what_was_run(made):
    assert sentences(made)[0].startswith("For solo, the score is lower with part of the animal")
    assert "For solo, the animal's effect differs by genotype." in sentences(made)
    assert "No detection of pair was found" in made.text
    assert not any(answer.is_warning for answer in made.answers)
    methods = (made.folder / "methods.txt").read_text("utf-8")
    for words in ("0" * 64, "seed 0", "12 detections (12 solo) in 6 units", "genotype by Welch"):
        assert words in methods
    assert "head and tail are not told apart" in methods
    assert "scene test" not in methods


def test_the_figure_has_a_journals_width_and_text_that_stays_text(made):
    svg = ElementTree.parse(made.folder / "figure.svg").getroot()
    assert float(svg.get("width").removesuffix("pt")) == pytest.approx(180 / 25.4 * 72)
    assert "$a^$" in " ".join(svg.itertext())
    assert b"/FontFile2" in (made.folder / "figure.pdf").read_bytes()


@needs_chromium
def test_the_page_in_a_browser(made, tmp_path):
    alone = tmp_path / "report.html"
    shutil.copy(made.page, alone)
    with browser(tmp_path / "profile") as tab:
        tab.open(alone, width=360)
        assert tab.value("[...document.images].every(one => one.naturalWidth > 0)")
        assert tab.value("document.documentElement.scrollWidth") <= 360
        assert MARKUP in tab.value("document.getElementById('answers').innerText")
        choose = "one = document.querySelector('[name=unit]'); one.selectedIndex = 2;"
        shown = "document.querySelectorAll('.card:not([hidden])').length"
        assert tab.value(shown) == 12
        assert tab.value(f"{choose} one.dispatchEvent(new Event('change')); {shown}") == 2
        assert (tab.requests, tab.complaints) == ([alone.as_uri()], [])

        alone.write_text("<img src='absent.png'><script>absent()</script>", "utf-8")
        tab.open(alone, width=360)
        assert (len(tab.requests), bool(tab.complaints)) == (2, True)


def test_a_gallery_of_a_thousand_noisy_detections_stays_small(made):
    event = open_run(made.folder / "runs" / "black").finished()[0]
    pictures = gallery.Gallery([event.event_id, *map(str, range(999))], n_fills=2)
    noise = np.random.default_rng(0).integers(0, 256, (80, 80, 3), np.uint8)
    pictures.add(made.events[:2], [event, event], noise)
    assert 1000 * len(pictures.cards[0].jpeg) * 4 / 3 < 15e6


@pytest.mark.usefixtures("undrawn")
class TestAnswers:
    def test_a_detector_that_reads_the_floor(self, tmp_path):
        sources = cages(tmp_path, (250, 200, 160), images=1)
        made = quick_report(reads_the_mark(), sources, tmp_path / "r", fills="black,white")
        outside, fills = (answer.sentence for answer in made.answers if answer.is_warning)
        assert "most of the effect lies outside the box" in outside
        assert fills == "Not every fill removes the animal for this model: solo under white."

    def test_many_frames_of_two_animals_give_no_interval(self, tmp_path):
        sources = cages(tmp_path, (250, 200), images=4)
        made = quick_report(reads_the_animal(), sources, tmp_path / "r")
        assert {(row.low, row.p_value) for row in made.summary} == {(None, None)}
        assert sentences(made)[0].startswith("In the sampled detections")
        assert "8 detections in 2 units, too few for an interval" in made.text
        assert "Loose images have no known unit" in made.text

    @pytest.mark.parametrize("rule", [scenes.by_count, scenes.by_shape])
    def test_a_black_box_that_counts_is_warned_of_first(self, tmp_path, rule):
        source = image_folder(tmp_path / "images", scenes.confounded()).path
        options = {"scene_animals": 12, "per_unit": 1}
        made = quick_report(scenes.reader(rule), source, tmp_path / "r", **options)
        counts = rule is scenes.by_count
        assert ("may be counting" in sentences(made)[0], "counting" in made.text) == (
            counts,
            counts,
        )
        assert "the detection is lost more often with part of the animal hidden" in made.text
        assert "patches that lost the detection" in (made.folder / "figure.txt").read_text("utf-8")
        assert {row.low for row in made.summary if row.analysis == "scene"} == {None}

    def test_a_failed_map_is_counted_and_is_never_zero(self, tmp_path):
        toy, (source,) = reads_the_animal(), cages(tmp_path, (250,))
        frames = open_frames(source)
        found = toy.detect(frames[0])[0]
        moved = replace(found, box=found.box.scaled(2))
        write_detections(tmp_path / "found.csv", [(0, found), (1, moved)], frames)
        made = quick_report(toy, source, tmp_path / "r", detections=[tmp_path / "found.csv"])
        assert "Of 4 maps, 2 failed (2 target_not_reproduced)" in made.text
        assert [row.animal_delta is None for row in made.events] == [False, True] * 2
        assert made.units[0].animal_delta == made.events[0].animal_delta

    def test_cancelling_resuming_and_reusing(self, tmp_path):
        toy, sources = reads_the_animal(), cages(tmp_path, (250, 200, 160))
        options = ReportOptions(scene_animals=0, patch_fraction=1)
        plan = plan_report(toy, sources, options, Filter(), SourceOptions())
        with closing(report_steps(plan, tmp_path / "first")) as steps:
            assert re.match(r"This will take about \d+ s", next(steps))
            next(one for one in steps if isinstance(one, Progress) and one.fraction > 0.45)
        assert not (tmp_path / "first" / "report.html").exists()
        with pytest.raises(ExplainError, match="already exists"):
            quick_report(toy, sources, tmp_path / "first", seed=1)
        begun = (tmp_path / "first/runs/black/results.csv").read_bytes()
        first = quick_report(toy, sources, tmp_path / "first")
        assert (tmp_path / "first/runs/black/results.csv").read_bytes() == begun
        with pytest.raises(ExplainError, match="already exists"):
            quick_report(toy, sources, tmp_path / "first")
        second = quick_report(toy, sources, tmp_path / "second")
        assert second.summary == first.summary
        assert open_run(second.folder / "runs" / "black").header.manifest.events.cached == 6

    def test_the_commands_with_a_head(self, video, tmp_path, sample_detector, monkeypatch):
        frames = open_frames(video)
        (pair,) = (one for one in sample_detector.detect(frames[100]) if one.class_name == "pair")
        write_detections(video.with_suffix(".csv"), [(100, pair)], frames)
        heads = write_table(
            tmp_path / "heads.csv",
            "video,frame_index,x,y",
            f"flies,100,{pair.box.x1},{pair.box.y1}",
        )
        command = ["report", video.parent, "--model", video.with_name("flies.pt"), "--heads", heads]
        command += ["--class", "pair", "--patch-fraction", 1, "--scene-animals", 0]

        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(writing, "page", interrupt)
            stopped = call(*command, "--out", tmp_path / "r")
        assert stopped.code == 130
        assert f'resume "{tmp_path / "r"}"' in stopped.err
        assert succeed("resume", tmp_path / "r").out.strip() == str(tmp_path / "r" / "report.html")
        methods = (tmp_path / "r" / "methods.txt").read_text("utf-8")
        assert "from YORU's result files for 1 source" in methods
        assert "The head points to the right." in methods
        assert "is finished" in call("resume", tmp_path / "r").err

    @needs_shared
    def test_a_real_network_that_counts(self, tmp_path):
        detector = load_detector(DATA.parent / "scene" / "models" / "company.pt")
        options = {"per_unit": 1, "scene_animals": 18}
        text = quick_report(detector, PROJECT, tmp_path / "r", **options).page.read_text("utf-8")
        assert "may be counting" in re.search(r'id="answers">(.*?)</p>', text, re.DOTALL)[1]


@pytest.mark.usefixtures("undrawn")
def test_labelled_frames_get_a_scorecard(tmp_path):
    (folder,) = cages(tmp_path, (250,))
    first, second = sorted(folder.glob("*.png"))
    first.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2\n")
    second.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2\n0 0.1 0.1 0.1 0.1\n")
    (folder / "classes.txt").write_text(reads_the_animal().info.class_name(0))
    made = quick_report(reads_the_animal(), folder, tmp_path / "report")
    assert "finds 2 of 3 labels, and 2 of its 2 detections are right" in made.text
    assert "may have been trained on" in made.text
    assert "Scorecard on the labels of cage1" in made.page.read_text("utf-8")
