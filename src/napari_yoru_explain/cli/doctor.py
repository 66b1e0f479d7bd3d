"""The command that describes this installation, and proves its engines on the sample."""

import platform
import re
import time
from collections.abc import Iterator
from importlib import metadata
from typing import TYPE_CHECKING

import typer

from napari_yoru_explain.cli.arguments import app
from napari_yoru_explain.core.errors import as_explain_error

if TYPE_CHECKING:
    from napari_yoru_explain.core.frames import Frame
    from napari_yoru_explain.detectors.base import Detector
    from napari_yoru_explain.methods.occlusion_map import OcclusionMap

_PROGRAM = "napari-yoru-explain"


@app.command()
def doctor() -> None:
    """Show versions and devices, and compare each engine with the plain pass on the sample."""
    from napari_yoru_explain.detectors.devices import why_on_cpu
    from napari_yoru_explain.sample.video import PAIRED_FRAME, sample_video
    from napari_yoru_explain.sources.opening import open_frames

    print(f"Python {platform.python_version()} on {platform.platform()}")
    for name, version in _versions():
        print(f"  {name} {version}")
    devices = dict(_devices())
    print("\nDevices")
    for device, description in devices.items():
        print(f"  {device}: {description}")
    if not any(device.startswith("cuda") for device in devices):
        print(" ", why_on_cpu() or "No NVIDIA card was found, so the replay engine is not run.")

    print("\nOne map of the sample on each engine")
    frame = open_frames(sample_video())[PAIRED_FRAME]
    sound = [_try_device(device, frame) for device in devices]
    if not all(sound):
        raise typer.Exit(1)


def _versions() -> Iterator[tuple[str, str]]:
    """The program's, and those of the packages that it always needs."""
    needed = [line for line in metadata.requires(_PROGRAM) or () if "extra ==" not in line]
    for name in (_PROGRAM, *(re.split(r"[^\w.-]", line)[0] for line in needed)):
        try:
            yield name, metadata.version(name)
        except metadata.PackageNotFoundError:
            yield name, "is not installed"


def _devices() -> Iterator[tuple[str, str]]:
    import torch

    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        memory = f"{card.total_memory / 2**30:.0f} GB"
        yield f"cuda:{index}", f"{card.name}, {memory}, CUDA {torch.version.cuda}"
    if torch.backends.mps.is_available():
        yield "mps", "Apple's GPU"
    kind = torch.backends.cpu.get_cpu_capability()
    yield "cpu", f"{platform.machine()}, {kind}, threads: {torch.get_num_threads()}"


def _try_device(device: str, frame: "Frame") -> bool:
    """Print a line for each engine, and return whether all is well."""
    from napari_yoru_explain.core.outcomes import SCORE_TOLERANCE
    from napari_yoru_explain.detectors.loading import load_detector
    from napari_yoru_explain.engines.audit import largest_difference
    from napari_yoru_explain.engines.evaluate import prepare
    from napari_yoru_explain.sample.video import MODEL

    try:
        detector = load_detector(MODEL, device=device)
        detector.detect(frame)  # the first pass sets the libraries up
        prepare(detector, (frame.shape[0], frame.shape[1]))
        plain, plain_seconds = _timed_map(detector, frame, "exact")
        print(f"  {device}, exact: {plain_seconds:.2f} s for {len(plain.outcomes)} patches")
        fast, seconds = _timed_map(detector, frame, "auto")
    except Exception as error:
        print(f"  {device}: FAILED. {as_explain_error(error)}")
        return False
    if fast.engine == "exact":
        notes = " ".join(fast.evaluation.notes)
        print(f"  {device}: FAILED. {notes}" if notes else f"  {device}: no fast engine is used.")
        return not notes
    exactly = fast.engine == "replay"
    difference = largest_difference(fast.outcomes, plain.outcomes, every_field=exactly)
    is_sound = difference <= (0 if exactly else SCORE_TOLERANCE)
    print(
        f"  {device}, {fast.engine}: {seconds:.2f} s, {plain_seconds / seconds:.1f} times as fast, "
        f"largest difference {difference:.2g}: {'OK' if is_sound else 'FAILED'}"
    )
    return is_sound


def _timed_map(detector: "Detector", frame: "Frame", engine: str) -> tuple["OcclusionMap", float]:
    from napari_yoru_explain.methods.explain import occlusion

    start = time.perf_counter()
    result = occlusion(detector, frame, 0, {"engine": engine})
    return result, time.perf_counter() - start
