"""What users stored with an earlier release opens whole, exports and resumes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_yoru_explain as api
from napari_yoru_explain.sample.video import MODEL
from napari_yoru_explain.store.locating import RunSource
from tests.support.command import call, succeed


@pytest.fixture
def lab(tmp_path):
    lab = shutil.copytree(Path(__file__).parents[1] / "released" / "schema-0.2.0", tmp_path / "lab")
    shutil.copy(MODEL, lab)
    return lab


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("name", ["finished", "gradients", "mistakes", "stopped", "stopped_images"])
def test_a_run_opens_whole_and_exports(lab, name):
    run, table = api.open_run(lab / "runs" / name), cells(lab / "runs" / name / "results.csv")
    for event, (_, written) in zip(run.events, table.iterrows(), strict=True):
        read = {
            column: "" if event.row[column] is None else str(event.row[column]) for column in table
        }
        assert read == written.to_dict()
    assert run.header.model_name == "flies.pt"
    assert run.header.model.options.conf == (0.3 if name == "finished" else 0.25)
    for suffix in ("tif", "npz", "csv", "mp4", "svg"):
        succeed("export", run.folder, "--event", "ev-0001", "--out", lab / f"out.{suffix}")
    assert ("Fixed candidate" in (lab / "out.svg").read_text("utf-8")) == (name != "gradients")
    np.testing.assert_array_equal(
        api.open_stack(lab / "out.tif").events[0].map(), run.events[0].map()
    )
    succeed("export", run.folder, "--out", lab / "elsewhere" / "deeper" / "copy")
    succeed("across", lab / "elsewhere" / "deeper" / "copy")


def test_its_video_is_read_as_it_was_then(lab):
    run = api.open_run(lab / "runs" / "stopped")
    source = RunSource.find(run, "src-0001")
    assert (source.frames.decoding.follow_colour_tags, source.frames.flip) == (True, (False, True))
    (lab / "flies.mp4").write_bytes((lab / "flies.mp4").read_bytes()[:-1] + b"!")
    assert "has changed" in call("resume", run.folder).err


@pytest.mark.parametrize("name", ["stopped", "stopped_images"])
def test_a_stopped_run_is_resumed_and_each_event_says_what_it_has(lab, name):
    folder = lab / "runs" / name
    before = {table: cells(folder / f"{table}.csv") for table in ("results", "perturbations")}
    settings = api.load_settings(folder)
    succeed("resume", folder)
    run = api.open_run(folder)
    assert (run.header.manifest.status, run.header.settings) == ("completed", settings)
    kinds = [event.delta_kind for event in run.finished()]
    assert kinds == ["candidate"] * 2 + ["reported"] * (len(run.requests) - 2)
    for table, old in before.items():
        kept = old[old.event_id < "ev-0003"]
        pd.testing.assert_frame_equal(cells(folder / f"{table}.csv")[list(old)][: len(kept)], kept)
    succeed("export", folder, "--out", lab / "mixed.npz")
    scored = np.isfinite(np.load(lab / "mixed.npz")["reported_delta_map"]).any((1, 2))
    assert sorted(scored.tolist()) == [kind == "reported" for kind in kinds]


def test_a_stopped_run_on_images_is_not_resumed_on_other_ones(lab):
    images = lab / "project" / "all_label_images"
    (images / "fly_0.jpg").rename(images / "fly_2.jpg")
    assert "gained or lost images" in call("resume", lab / "runs" / "stopped_images").err


def test_its_studies_are_kept_and_added_to(lab):
    folder = lab / "runs" / "finished"
    regions = cells(folder / "regions.csv")
    succeed(
        "regions",
        folder,
        "--event",
        "ev-0001",
        "--masks",
        folder / "regions" / "ev-0001-1.npz",
        "--places",
        2,
    )
    now = cells(folder / "regions.csv")
    pd.testing.assert_frame_equal(now[list(regions)][:1], regions)
    assert now.delta_kind.tolist() == ["", "reported"]
    # Its verdict was given before fills and hand-overs were tested, so it is not repeated.
    (row,) = api.check_run(folder, ["ev-0001"], steps=3, orders=2)
    assert (row.endorsed, "may be a hand-over" in row.verdict) == (False, True)
    assert api.average_maps(folder).plot.name == "across-2.png"


@pytest.mark.parametrize("name", ["maps.tif", "maps.npz"])
def test_a_stack(lab, name):
    stack, run = api.open_stack(lab / name), api.open_run(lab / "runs" / "finished")
    assert (stack.header.settings, stack.header.model.options) == (
        run.header.settings,
        run.header.model.options,
    )
    for exported, event in zip(stack.events, run.events, strict=True):
        assert exported.row == event.row
        np.testing.assert_array_equal(exported.map("delta_map"), event.map("delta_map"))
    assert RunSource.find(stack, "src-0001").frames.path == lab / "flies.mp4"


def test_saved_settings(lab):
    assert api.load_settings(lab / "settings.json") == api.Settings(
        baseline="blur",
        sigma=3.5,
        patch_size=(40, 48),
        skip_nms=True,
        engine="exact",
        against_class="solo",
    )
