"""Say why an NVIDIA card is not being used, and how to get a torch that uses it."""

import os
import shutil
import subprocess
import sys
from functools import cache
from typing import NamedTuple

_PYTORCH_BUILDS = "https://download.pytorch.org/whl"
_SECONDS_FOR_DRIVER = 10


class Card(NamedTuple):
    name: str
    driver: int
    """The driver's major version."""
    capability: float


@cache
def nvidia_card() -> Card | None:
    """Give the first card that NVIDIA's driver reports, if there is such a driver."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return None
    try:
        printed = subprocess.run(
            [program, "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=_SECONDS_FOR_DRIVER,
            check=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ).stdout
        name, driver, capability = printed.splitlines()[0].rsplit(",", 2)
        return Card(name, int(driver.partition(".")[0]), float(capability))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return Card("The NVIDIA card", 0, 0)  # an old driver does not know these questions


def pip_arguments(card: Card) -> list[str]:
    """Give what pip needs to replace torch by a build for this card and its driver."""
    # CUDA 13 needs driver 580 and has dropped the cards before 7.5; 12.6 lacks those from 10.0.
    is_for_13 = card.capability >= 10 or (card.driver >= 580 and card.capability >= 7.5)
    index = f"{_PYTORCH_BUILDS}/{'cu130' if is_for_13 else 'cu126'}"
    # On Windows the wheel holds CUDA's libraries, so nothing else has to be replaced.
    alone = ["--no-deps"] if sys.platform == "win32" else []
    return ["install", "--force-reinstall", *alone, "torch", "torchvision", "--index-url", index]


def missing_cuda_build() -> list[str]:
    """Give pip's arguments if there is an NVIDIA driver and torch has no CUDA, and else none."""
    import torch

    card = None if torch.version.cuda else nvidia_card()
    return pip_arguments(card) if card else []


def why_on_cpu() -> str:
    """Say why no card is used although there is an NVIDIA driver. Otherwise say nothing."""
    import torch

    card = None if torch.cuda.is_available() else nvidia_card()
    if card is None:
        return ""
    line = " ".join(["python -m pip", *pip_arguments(card)])
    if not torch.version.cuda:
        return (
            f"{card.name} is not used, because this torch was built without CUDA. "
            f"Close the program and run: {line}"
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"{card.name} is not used, because CUDA_VISIBLE_DEVICES is {visible or 'empty'}."
    return (
        f"{card.name} is not used, because this torch's CUDA {torch.version.cuda} does not start "
        f"with its driver. Update the driver, or close the program and run: {line}"
    )
