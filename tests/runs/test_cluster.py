"""Other processes compute, and the tables are those of one process."""

import os
import signal
from contextlib import closing
from functools import partial

import psutil
import pytest
from distributed import Client, LocalCluster

from napari_yoru_explain import ExplainError, Run, open_frames, open_run
from napari_yoru_explain.core.environment import restored
from napari_yoru_explain.runs import cluster as clusters
from napari_yoru_explain.runs import processes
from napari_yoru_explain.runs.executing import Waiting
from napari_yoru_explain.sample.video import MODEL
from tests.support.command import QUICK, succeed, tables

LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(autouse=True)
def own_environment():
    """dask's LocalCluster sets these for the whole process."""
    with restored("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        yield


def test_workers_give_the_local_tables_also_when_one_is_lost(tmp_path, video):
    copy = video.with_name("second.mp4")
    copy.write_bytes(video.read_bytes())
    words = ["run", video, copy, "--model", MODEL, "--frames", "0-1", *QUICK, "--no-cache", "--out"]
    succeed(*words, tmp_path / "local", "--jobs", 1)
    succeed(*words, tmp_path / "whole", "--jobs", 2)
    results = tmp_path / "whole" / "results.csv"
    assert tables(results.parent) == tables(tmp_path / "local")

    results.write_bytes(results.read_bytes().splitlines(True)[0])
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        run, original = Run.resume(results.parent), copy.read_bytes()
        copy.write_bytes(original + b"\0\0\0\x08free")
        for step in run.steps(executor=partial(clusters.compute_on_cluster, client)):
            if step.event and step.event.event_id == "ev-0003":
                os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert [event.row.error_code for event in run.events] == [None] * 6 + ["frame_mismatch"] * 6
        copy.write_bytes(original)
        succeed("resume", results.parent, "--scheduler", cluster.scheduler_address)
    assert tables(results.parent) == tables(tmp_path / "local")
    assert open_run(results.parent).header.manifest.events.ok == 12


@pytest.fixture
def planned(video, sample_detector):
    run, frames = Run(sample_detector), open_frames(video)
    found = sample_detector.detect(frames[0])[0]
    run.add(frames, [(index, found) for index in range(100)])
    run.save_in(video.parent / "run")
    return run


def test_a_scheduler_without_workers_is_said_and_a_dead_one_is_an_error(planned):
    cluster = LocalCluster(n_workers=0, **LOOPBACK)
    with (
        clusters.connected(cluster.scheduler_address) as client,
        closing(planned.steps(executor=partial(clusters.compute_on_cluster, client))) as steps,
    ):
        waiting = next(steps).progress
        assert (isinstance(waiting, Waiting), "no workers" in waiting.stage) == (True, True)
        cluster.close()
        with pytest.raises(ExplainError, match=r"The cluster has failed .* resume the run"):
            list(steps)
    assert open_run(planned.folder).header.manifest.status == "failed"


def test_a_run_gives_up_when_its_workers_stay_away(monkeypatch):
    class Dwindling:
        status, counts = "running", [{}, {"one": 1}]

        def nthreads(self):
            return self.counts.pop() if self.counts else {}

    now = [0.0]
    monkeypatch.setattr(clusters.time, "monotonic", lambda: now[0])
    watch = clusters._Watch(Dwindling())
    assert not isinstance(watch.progress(), Waiting)
    now[0] += 5
    assert "All workers are gone" in watch.progress().stage
    now[0] += clusters.PATIENCE_SECONDS
    with pytest.raises(ConnectionError):
        watch.progress()


@pytest.mark.parametrize(
    ("cores", "gigabytes", "jobs"), [(2, 64, 1), (16, 64, 8), (16, 7, 3), (128, 512, 12)]
)
def test_the_default_number_of_jobs(planned, monkeypatch, cores, gigabytes, jobs):
    memory = processes.psutil.virtual_memory()._replace(available=gigabytes * 1e9)
    monkeypatch.setattr(processes.torch, "get_num_threads", lambda: cores)
    monkeypatch.setattr(processes.psutil, "virtual_memory", lambda: memory)
    assert processes.default_jobs(planned) == jobs


def test_workers_are_born_with_their_share_of_threads_and_the_script_keeps_its_own(
    planned, monkeypatch
):
    """A script's own imports come first in a worker, and torch reads these only once."""
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "77")
    monkeypatch.setattr(processes.torch, "get_num_threads", lambda: 6)
    with processes.chosen_executor(planned, 2, None):
        children = [one.environ() for one in psutil.Process().children()]
    shares = [(one.get("OMP_NUM_THREADS"), one.get("OMP_WAIT_POLICY")) for one in children]
    assert shares.count(("3", "PASSIVE")) >= 2
    assert (os.environ["OMP_NUM_THREADS"], os.getenv("OMP_WAIT_POLICY")) == ("77", None)
