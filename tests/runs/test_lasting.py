"""Whatever stops a run, the finished events are whole and it can be taken up."""

import errno
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from napari_yoru_explain import ExplainError, Run, open_run
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import PROGRAM, QUICK, call, succeed, tables
from tests.support.runs import add_again, image_folder, stop_at, toy_run
from tests.support.toys import Toy, by_brightness, two_squares


def resumed_equals_unbroken(tmp_path):
    Run.resume(tmp_path / "runs" / "run", detector=Toy()).finish()
    toy_run(tmp_path, name="../unbroken").finish()
    assert tables(tmp_path / "runs" / "run") == tables(tmp_path / "unbroken")
    assert open_run(tmp_path / "runs" / "run").header.manifest.status == "completed"


def test_cancel_and_resume(tmp_path):
    steps = toy_run(tmp_path).steps()
    next(step for step in steps if step.request.event_id == "ev-0003")
    with pytest.raises(ExplainError, match="another process"):
        Run.resume(tmp_path / "runs" / "run", detector=Toy())
    steps.close()
    saved = open_run(tmp_path / "runs" / "run")
    assert [event.row["status"] for event in saved.events] == ["ok", "ok", "cancelled"]
    assert saved.header.manifest.status == "cancelled"
    resumed_equals_unbroken(tmp_path)


@pytest.mark.parametrize("victim", ["ev-0002__occlusion.npz", "perturbations.csv", "results.csv"])
def test_a_full_disk(tmp_path, monkeypatch, victim):
    run, real = toy_run(tmp_path), Path.open

    def full(path, mode="r", *args, **kwargs):
        if path.name.endswith(victim) and mode in ("wb", "r+b") and "ev-0002" in run.store.events:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        with pytest.raises(ExplainError, match="No space left"):
            run.finish()
    assert len(open_run(run.folder).events) == len(run.store.unsaved) == 1
    assert "ev-0002" not in tables(run.folder)[1]
    resumed_equals_unbroken(tmp_path)


def test_a_row_cut_off_in_the_middle(tmp_path):
    toy_run(tmp_path).finish()
    results, manifest = (tmp_path / "runs" / "run" / n for n in ("results.csv", "manifest.json"))
    results.write_bytes(results.read_bytes()[:-40])
    manifest.write_text(manifest.read_text().replace('"completed"', '"running"'))
    assert len(open_run(results.parent).events) == 3
    resumed_equals_unbroken(tmp_path)


def hear_ctrl_c():
    """A shell starts its background jobs deaf to it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_ctrl_c_and_then_kill(tmp_path, video):
    run, unbroken = tmp_path / "run", tmp_path / "other" / "run"
    words = ["run", video, "--model", MODEL, "--frames", "0-4", *QUICK, "--no-previews", "--out"]
    for arguments, stop, event in (
        ([*words, run], signal.SIGINT, 2),
        (["resume", run], signal.SIGKILL, 8),
    ):
        with subprocess.Popen(
            [*PROGRAM, *map(str, arguments)], stderr=subprocess.PIPE, preexec_fn=hear_ctrl_c
        ) as process:
            wait_for((run / "maps" / f"ev-{event:04}__occlusion.npz").exists, process)
            process.send_signal(stop)
            assert b"Traceback" not in process.communicate()[1]
        saved = open_run(run)
        assert event - 1 <= len(saved.finished()) < 15
        assert all(one.map("delta_map").shape == (384, 512) for one in saved.finished())
    succeed("resume", run)
    succeed(*words, unbroken)
    assert tables(run) == tables(unbroken)


def test_the_cache_reuses_only_what_is_the_same(tmp_path):
    def reused(name, toy=None, **changes):
        events = toy_run(tmp_path, toy, name=name, **changes).finish()
        return [bool(event.row.get("cached_from")) for event in events]

    assert not any(reused("first"))
    assert all(reused("same"))
    assert tables(tmp_path / "runs" / "same") == tables(tmp_path / "runs" / "first")
    retrained, darker = Toy(), two_squares()
    retrained.info, darker[0, 0] = replace(retrained.info, sha256="1" * 64), 1
    assert not any(reused("model", retrained) + reused("conf", Toy(conf=0.3)))
    assert not any(reused("seed", seed=1) + reused("off", cache=False))
    assert reused("pixel", pictures=[two_squares(), darker]) == [True, True, False, False]
    for file in (tmp_path / "runs").glob("*/maps/*"):
        file.write_bytes(file.read_bytes()[:-30])
    assert not any(reused("damaged"))


def test_a_changed_model_is_not_resumed_with(tmp_path, video):
    model = video.with_suffix(".pt")
    succeed("run", video, "--model", model, "--frames", 0, *QUICK, "--out", tmp_path / "run")
    model.write_bytes(model.read_bytes() + b"\0")
    assert "has changed" in call("resume", tmp_path / "run").err


def test_the_cache_does_not_take_the_map_of_a_run_that_was_made_anew(tmp_path):
    toy_run(tmp_path, name="first").finish()
    run = toy_run(tmp_path, name="second")
    steps = run.steps()
    next(steps)  # it has read the rows of the first run
    shutil.rmtree(tmp_path / "runs" / "first")
    toy_run(tmp_path, name="first", patch_size=32).finish()
    events = [step.event for step in steps if step.event]
    assert [len(event.array("patch_id")) for event in events] == [20] * 4
    assert not any(event.row.cached_from for event in events)


def test_asking_again_after_a_cancel_keeps_one_event(tmp_path):
    run = toy_run(tmp_path)
    stop_at(run, "ev-0002")
    again = add_again(run, *[(0, one) for one in Toy().detect(two_squares())])
    assert [request.event_id for request in again] == ["ev-0001", "ev-0002"]
    assert [step.event.event_id for step in run.steps(again) if step.event] == ["ev-0002"]
    resumed_equals_unbroken(tmp_path)


def test_a_passing_fault_is_tried_again_and_its_cause_is_in_the_log(tmp_path):
    def short_of_memory(frame):
        if not frame[16:32, 16:32].any() and frame[16:48, 80:112].all() and not failures:
            failures.append(1)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return by_brightness(frame)

    failures = []
    run = toy_run(tmp_path, Toy(short_of_memory))
    assert [event.row.error_code for event in run.finish()] == [None, "cuda_oom", None, None]
    assert open_run(run.folder).header.manifest.status == "failed"
    assert "in short_of_memory" in (run.folder / "logs" / "run.log").read_text("utf-8")
    resumed_equals_unbroken(tmp_path)


def test_an_image_is_known_by_its_name_and_its_content(tmp_path):
    upside_down = two_squares()[::-1, ::-1]
    run = toy_run(tmp_path, pictures=[two_squares(), two_squares(), upside_down])
    stop_at(run, "ev-0002")
    images, swapped = tmp_path / "images", two_squares()
    shutil.copy(images / "2.png", images / "00.png")  # it sorts before the others
    original = (images / "1.png").read_bytes()
    swapped[0, 0] = 9
    image_folder(tmp_path / "other", [swapped])
    shutil.copy(tmp_path / "other" / "0.png", images / "1.png")
    events = Run.resume(run.folder, detector=Toy()).finish()
    assert [(Path(e.row.source_path).name, e.row.error_code) for e in events if e.ok] == [
        ("0.png", None),
        ("2.png", None),
        ("2.png", None),
    ]
    assert [e.row.error_code for e in events if not e.ok] == ["frame_mismatch"] * 2
    (images / "1.png").write_bytes(original)
    assert [e.row.image_name for e in Run.resume(run.folder, detector=Toy()).finish()] == [
        "1.png"
    ] * 2


def test_a_run_is_not_resumed_with_other_model_options(tmp_path):
    stop_at(toy_run(tmp_path), "ev-0002")
    with pytest.raises(ExplainError, match=r"made with conf 0\.25 \(not 0\.3\)"):
        Run.resume(tmp_path / "runs" / "run", detector=Toy(conf=0.3))


@pytest.mark.parametrize("saved_as", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_columns_that_the_user_added_are_kept(tmp_path, saved_as):
    run = toy_run(tmp_path)
    stop_at(run, "ev-0003")
    notes = ["wing, left", "=A1*2", "look again"]
    for name in ("results", "perturbations"):
        table = pd.read_csv(run.folder / f"{name}.csv", float_precision="round_trip")
        table.insert(3, "My Note", notes if name == "results" else "seen")
        table.to_csv(run.folder / f"{name}.csv", index=False, **saved_as)
    Run.resume(run.folder, detector=Toy()).finish()
    results, patches = (pd.read_csv(run.folder / f"{n}.csv") for n in ("results", "perturbations"))
    assert results["My Note"].fillna("").tolist() == [*notes, ""]
    assert results.status.tolist() == ["ok"] * 4
    assert results.delta_score.tolist() == pytest.approx([0.225, 0.2] * 2)
    assert patches.groupby("event_id")["My Note"].count().tolist() == [22, 22, 0, 0]
    assert patches.delta_score.dtype == float


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"PK")])
def test_one_lost_map_blocks_nothing_and_is_made_again(tmp_path, damage):
    run = toy_run(tmp_path)
    damage(run.finish()[1].content)
    assert "ev-0002" in succeed("export", run.folder, "--out", tmp_path / "maps.npz").err
    assert np.load(tmp_path / "maps.npz")["event_id"].tolist() == ["ev-0001", "ev-0003", "ev-0004"]
    assert "ev-0002" in succeed("across", run.folder).err
    resumed_equals_unbroken(tmp_path)


def test_a_run_whose_folder_was_renamed_writes_nothing_in_its_place(tmp_path):
    run = toy_run(tmp_path)
    stop_at(run, "ev-0002")
    run.folder.rename(tmp_path / "renamed")
    with pytest.raises(ExplainError, match="no longer at"):
        run.finish()
    assert not run.folder.exists()
    toy_run(tmp_path, color="#010101").finish()
    with pytest.raises(ExplainError, match="no longer at"):
        run.finish()


def refusing(monkeypatch, name, times):
    """As Windows does while another program has the file open."""
    left = [times]

    def refuse(real, is_write):
        def attempt(path, *arguments, **options):
            if left[0] and is_write(path, *arguments):
                left[0] -= 1
                raise PermissionError(errno.EACCES, "Permission denied")
            return real(path, *arguments, **options)

        return attempt

    opens = refuse(Path.open, lambda path, mode="r", *_: path.name == name and "+" in mode)
    monkeypatch.setattr(Path, "open", opens)
    monkeypatch.setattr(Path, "replace", refuse(Path.replace, lambda _, to: to.name == name))
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    return left


def test_a_refused_rename_is_tried_again(tmp_path, monkeypatch):
    run = toy_run(tmp_path)
    left = refusing(monkeypatch, "manifest.json", 3)
    assert len(run.finish()) == 4
    assert (left, open_run(run.folder).header.manifest.status) == ([0], "completed")


def test_a_table_that_is_open_in_excel_is_waited_for(tmp_path, monkeypatch):
    run = toy_run(tmp_path)
    stop_at(run, "ev-0002")
    refusing(monkeypatch, "results.csv", 30)
    with pytest.warns(UserWarning, match=r"results\.csv is open in another program"):
        assert len(run.finish()) == 3
    resumed_equals_unbroken(tmp_path)
