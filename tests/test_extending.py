"""A new baseline, and a new family, each touch one source file."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import torch

import napari_yoru_explain
from tests.support.command import PROGRAM
from tests.support.runs import image_folder
from tests.support.toys import two_squares

BASELINE = """
def _dimmed(frame, settings):
    return lambda rect, patch_id, mask=None: frame[rect.slices] // 3

BASELINES["dimmed"] = Baseline(_dimmed, "a third of its brightness")
"""
FAMILY = """
from tests.support.toys import Toy

def load(info, checkpoint):
    return Toy() if checkpoint == {"kind": "toy"} else None
"""


def test_a_baseline_and_a_family_reach_the_command_line(tmp_path):
    package = Path(napari_yoru_explain.__file__).parent
    copy = shutil.copytree(package, tmp_path / package.name)
    with (copy / "core" / "baselines.py").open("a") as file:
        file.write(BASELINE)
    (copy / "detectors" / "families" / "a_toy.py").write_text(FAMILY)
    torch.save({"kind": "toy"}, tmp_path / "toy.pt")
    image_folder(tmp_path / "images", [two_squares()])
    words = "run images --model toy.pt --baseline dimmed --region box --detection 0 --out run"
    roots = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])])
    subprocess.run(
        PROGRAM + words.split(), cwd=tmp_path, env=os.environ | {"PYTHONPATH": roots}, check=True
    )
    (event,) = pd.read_csv(tmp_path / "run" / "results.csv").itertuples()
    assert (event.baseline, round(event.delta_score, 9)) == ("dimmed", 0.6)
