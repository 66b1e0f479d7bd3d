"""The sample video: three flies walk, and two of them pair up."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import platformdirs

from napari_yoru_explain.core.files import complete_file, sha256
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.sample.drawing import Fly, draw_arena, draw_scene
from napari_yoru_explain.sources.video_writing import video_writer

MODEL = Path(__file__).with_name("flies.pt")
SHAPE = (384, 512)
LENGTH = 120
PAIRED_FRAME = 100
"""A frame on which the pair has formed."""


def _on_oval(x: float, y: float, across: float, down: float, angle: float, length: float) -> Fly:
    heading = np.arctan2(down * np.cos(angle), -across * np.sin(angle))
    return Fly(x + across * np.cos(angle), y + down * np.sin(angle), heading, length)


def scenes(
    length: int = LENGTH, seed: int = 1, size: float = 1
) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each frame with its true boxes. `seed` draws the floor, and `size` scales the flies."""
    arena = draw_arena(SHAPE, np.random.default_rng(seed))
    for time in np.linspace(0, 1, length):
        female = _on_oval(190, 192, 115, 125, 3.6 + 4.4 * time, 80 * size)
        gap = float(np.interp(time, (0, 0.5, 0.6), (1.7, 1.15, 0.42)))
        male = female.follower(gap, -0.3 * (gap - 0.42))
        other = _on_oval(435, 192, 28, 120, 1.5 + 3.6 * time, 72 * size)
        yield draw_scene(
            arena, [[female, male], [other]] if gap < 0.7 else [[female], [male], [other]]
        )


def sample_video() -> Path:
    """Made on first use, with its model beside it, in the user's data folder."""
    folder = Path(platformdirs.user_data_dir("napari-yoru-explain")) / f"sample-{sha256(MODEL)[:8]}"
    video, model = folder / "flies.mp4", folder / MODEL.name
    if not model.exists():
        with complete_file(model, replace=True) as draft:
            shutil.copyfile(MODEL, draft)
    if not video.exists():
        with complete_file(video, replace=True) as draft, video_writer(draft, SHAPE, 30) as add:
            for frame, _ in scenes():
                add(frame)
    return video
