"""With a stand-in for NVIDIA's driver, the user learns why the card is idle."""

import subprocess

import pytest
import torch

from napari_yoru_explain.detectors import devices


@pytest.fixture
def machine(monkeypatch):
    def describe(driver_says, built_with=None, works=False):
        def run(command, **options):
            return subprocess.CompletedProcess(command, 0, driver_says)

        monkeypatch.setattr(devices.shutil, "which", lambda name: driver_says and name)
        monkeypatch.setattr(devices.subprocess, "run", run)
        monkeypatch.setattr(torch.version, "cuda", built_with)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: works)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        devices.nvidia_card.cache_clear()

    yield describe
    devices.nvidia_card.cache_clear()


@pytest.mark.parametrize(
    ("driver_says", "build"),
    [
        ("NVIDIA GeForce RTX 4070, 581.29, 8.9\n", "cu130"),
        ("NVIDIA GeForce RTX 4070, 560.94, 8.9\n", "cu126"),
        ("NVIDIA GeForce GTX 1080, 581.29, 6.1\n", "cu126"),
        ("NVIDIA GeForce RTX 5080, 576.02, 12.0\n", "cu130"),
        ("Field compute_cap is not valid\n", "cu126"),
    ],
)
def test_a_torch_without_cuda_gets_the_line_that_cures_it(machine, driver_says, build):
    machine(driver_says)
    arguments = devices.missing_cuda_build()
    assert arguments[-1].endswith(build)
    assert "built without CUDA" in devices.why_on_cpu()
    assert devices.why_on_cpu().endswith(f"python -m pip {' '.join(arguments)}")


def test_a_cuda_build_that_does_not_start(machine, monkeypatch):
    machine("NVIDIA T400, 535.98, 7.5\n", built_with="13.0")
    assert "Update the driver" in devices.why_on_cpu()
    assert not devices.missing_cuda_build()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "CUDA_VISIBLE_DEVICES is -1" in devices.why_on_cpu()


@pytest.mark.parametrize("state", [(None,), ("NVIDIA T400, 581.29, 7.5\n", "13.0", True)])
def test_nothing_is_said_without_a_driver_or_with_a_working_card(machine, state):
    machine(*state)
    assert (devices.why_on_cpu(), devices.missing_cuda_build()) == ("", [])
