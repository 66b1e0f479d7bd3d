"""Whatever stops a run, the finished events are whole and it can be taken up."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from napari_yoru_explain import ExplainError, Run, open_run
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import PROGRAM, QUICK, call, succeed, tables
from tests.support.runs import toy_run
from tests.support.toys import Toy, two_squares


def resumed_equals_unbroken(tmp_path):
    Run.resume(tmp_path / "runs" / "run", detector=Toy()).finish()
    toy_run(tmp_path, name="../unbroken").finish()
    assert tables(tmp_path / "runs" / "run") == tables(tmp_path / "unbroken")
    assert open_run(tmp_path / "runs" / "run").header.manifest["status"] == "completed"


def test_cancel_and_resume(tmp_path):
    steps = toy_run(tmp_path).steps()
    next(step for step in steps if step.request.event_id == "ev-0003")
    with pytest.raises(ExplainError, match="another process"):
        Run.resume(tmp_path / "runs" / "run", detector=Toy())
    steps.close()
    saved = open_run(tmp_path / "runs" / "run")
    assert [event.row["status"] for event in saved.events] == ["ok", "ok", "cancelled"]
    assert saved.header.manifest["status"] == "cancelled"
    resumed_equals_unbroken(tmp_path)


@pytest.mark.parametrize("victim", ["ev-0002__occlusion.npz", "perturbations.csv", "results.csv"])
def test_a_full_disk(tmp_path, monkeypatch, victim):
    run, real = toy_run(tmp_path), Path.open

    def full(path, mode="r", *args, **kwargs):
        if path.name.endswith(victim) and mode[0] in "aw" and len(run.pending) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        with pytest.raises(ExplainError, match="No space left"):
            run.finish()
    assert len(open_run(run.writer.folder).events) == len(run.unsaved) == 1
    assert "ev-0002" not in tables(run.writer.folder)[1]
    resumed_equals_unbroken(tmp_path)


def test_a_row_cut_off_in_the_middle(tmp_path):
    toy_run(tmp_path).finish()
    results, manifest = (tmp_path / "runs" / "run" / n for n in ("results.csv", "manifest.json"))
    results.write_bytes(results.read_bytes()[:-40])
    manifest.write_text(manifest.read_text().replace('"completed"', '"running"'))
    assert len(open_run(results.parent).events) == 3
    resumed_equals_unbroken(tmp_path)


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
        with subprocess.Popen([*PROGRAM, *map(str, arguments)], stderr=subprocess.PIPE) as process:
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


def test_a_cluster_that_loses_a_worker_gives_the_local_tables(tmp_path, video):
    from distributed import Client, LocalCluster

    from napari_yoru_explain.runs.cluster import work_on_cluster

    copy = video.with_name("second.mp4")
    copy.write_bytes(video.read_bytes())
    words = ["run", video, copy, "--model", MODEL, "--frames", "0-1", *QUICK, "--no-cache", "--out"]
    succeed(*words, tmp_path / "local")
    layout = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**layout) as cluster, Client(cluster) as client:
        succeed(*words, tmp_path / "whole", "--scheduler", cluster.scheduler_address)
        results = tmp_path / "whole" / "results.csv"
        assert tables(results.parent) == tables(tmp_path / "local")

        results.write_bytes(results.read_bytes().splitlines(True)[0])
        victim = next(iter(client.run(os.getpid).values()))
        run = Run.resume(results.parent)
        for step in run.steps(lambda run: work_on_cluster(client, run)):
            if step.request.event_id == "ev-0003":
                os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
    assert tables(results.parent) == tables(tmp_path / "local")
    assert json.loads((results.parent / "manifest.json").read_text())["events"]["ok"] == 12
