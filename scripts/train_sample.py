"""Train the sample's network on drawn flies: python scripts/train_sample.py

A YOLO11 at half the width of YOLO11n, from scratch, on the CPU. It replaces the weights that
ship in the package.
"""

import argparse
import copy
import sys
from pathlib import Path

import numpy as np
import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from napari_yoru_explain import sample
from napari_yoru_explain.sample.drawing import CLASS_NAMES, Fly, draw_arena, draw_scene

CROP = 224
INPUT_SIZE = 512
BATCH = 16


def random_scene(rng):
    """Up to two well-separated singles or pairs, on a floor with coloured litter.

    The litter teaches the network that a coloured square is no fly.
    """
    arena = draw_arena((CROP, CROP), rng)
    for _ in range(rng.integers(4)):
        x, y, width, height = *rng.integers(CROP, size=2), *rng.integers(8, 48, size=2)
        arena[y : y + height, x : x + width] = rng.integers(256, size=3)
    groups = []
    for _ in range(3):
        fly = Fly(*rng.uniform(35, CROP - 35, 2), rng.uniform(0, 2 * np.pi), rng.uniform(62, 84))
        group = [fly]
        if rng.random() < 0.45:
            group.append(fly.follower(rng.uniform(0.3, 0.6), rng.normal(0, 0.15)))
        others = [other for placed in groups for other in placed]
        if all(np.hypot(a.x - b.x, a.y - b.y) > 66 for a in group for b in others):
            groups.append(group)
    return draw_scene(arena, groups)


def make_batch(scenes):
    """Square scenes in the layout that ultralytics' loss reads."""
    frames, labels = zip(*scenes, strict=True)
    images = torch.from_numpy(np.stack(frames)).flip(-1).permute(0, 3, 1, 2) / 255
    rows = torch.from_numpy(np.concatenate(labels))
    side = len(frames[0])
    low, high = rows[:, 1:3] / side, rows[:, 3:] / side
    return {
        "img": (images * torch.empty(len(frames), 1, 1, 1).uniform_(0.85, 1.1)).clamp(0, 1),
        "batch_idx": torch.cat([torch.full((len(x),), i) for i, x in enumerate(labels)]),
        "cls": rows[:, :1],
        "bboxes": torch.cat([(low + high) / 2, high - low], 1),
    }


def new_network():
    torch.manual_seed(0)
    config = yaml_model_load("yolo11n.yaml") | {"scales": {"n": [0.5, 0.125, 1024]}}
    model = DetectionModel(config, nc=len(CLASS_NAMES), verbose=False)
    model.names = CLASS_NAMES
    return model


def trained(network, scenes, steps, rng):
    """A copy of the network after that many steps on the scenes."""
    model = copy.deepcopy(network).float()
    model.args = get_cfg()
    model.to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, steps, pct_start=0.1)
    for step in range(steps):
        batch = make_batch([scenes[i] for i in rng.integers(len(scenes), size=BATCH)])
        loss = model.loss(batch)[0].sum()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step} of {steps}: loss {loss.item() / BATCH:.3f}", file=sys.stderr)
    model.zero_grad()
    del model.criterion, model.args
    return model.to(memory_format=torch.contiguous_format).eval().half()


def save(network, input_size, path):
    torch.save({"model": network, "train_args": {"imgsz": input_size}}, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--out", type=Path, default=Path(sample.__file__).with_name("flies.pt"))
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    scenes = [random_scene(rng) for _ in range(3000)]
    save(trained(new_network(), scenes, arguments.steps, rng), INPUT_SIZE, arguments.out)
