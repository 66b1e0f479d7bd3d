"""The command that describes the installation and proves its engines."""

import re
from importlib.metadata import version

import pytest

from napari_yoru_explain.cli import doctor
from napari_yoru_explain.detectors import devices
from napari_yoru_explain.engines.incremental.engine import IncrementalEngine
from napari_yoru_explain.methods import explain
from tests.support.cards import needs_card, pretended_card
from tests.support.command import call, succeed


@pytest.fixture
def few_patches_on_cpu(monkeypatch):
    occlusion, cpu = explain.occlusion, list(doctor._devices())[-1:]
    monkeypatch.setattr(doctor, "_devices", lambda: cpu)
    monkeypatch.setattr(
        explain, "occlusion", lambda *a: occlusion(*a[:3], a[3] | {"context_scale": 1.6})
    )


@pytest.mark.usefixtures("few_patches_on_cpu")
def test_versions_devices_and_engines(monkeypatch):
    monkeypatch.setattr(devices, "why_on_cpu", lambda: "The card is not used, because of this.")
    out = succeed("doctor").out
    assert f"torch {version('torch')}" in out
    assert "The card is not used, because of this." in out
    assert re.search(r"cpu, exact: [\d.]+ s", out)
    assert float(re.search(r"cpu, incremental: .* difference (\S+): OK", out)[1]) <= 1e-5


@pytest.mark.usefixtures("few_patches_on_cpu")
def test_the_replay_engine_must_not_differ_at_all():
    with pretended_card():
        assert re.search(r"replay: .* difference 0: OK", succeed("doctor").out)


@pytest.mark.usefixtures("few_patches_on_cpu")
def test_an_engine_that_falls_back_fails_the_command(monkeypatch):
    monkeypatch.setattr(IncrementalEngine, "run", lambda *arguments, **options: 1 / 0)
    result = call("doctor")
    assert result.code == 1
    assert "FAILED. The fast engine failed (division by zero)" in result.out


@needs_card
def test_on_a_real_card():
    assert re.search(r"cuda:0, replay: .* difference 0: OK", succeed("doctor").out)
