"""Several short recordings of the sample's flies, with a units table, for a first report."""

from pathlib import Path

from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.sample.video import SHAPE, sample_video, scenes
from napari_yoru_explain.sources.delimited import csv_lines
from napari_yoru_explain.sources.video_writing import video_writer

_SIZES = {"small": (0.88, 0.92, 0.95), "large": (1.05, 1.09, 1.13)}
_LENGTH, _FPS = 12, 3


def sample_recordings() -> tuple[list[Path], Path]:
    """The videos, each with its own floor and flies, and their table. Made on first use."""
    folder, rows = sample_video().parent / "recordings", []
    sized = [(group, size) for group, own in _SIZES.items() for size in own]
    for number, (group, size) in enumerate(sized, 1):
        video = folder / f"dish_{number}.mp4"
        rows.append((video.name, f"dish {number}", group))
        if not video.exists():
            with (
                complete_file(video, replace=True) as draft,
                video_writer(draft, SHAPE, _FPS) as add,
            ):
                for frame, _ in scenes(_LENGTH, seed=number, size=size):
                    add(frame)
    if not (table := folder / "units.csv").exists():
        with complete_file(table, replace=True) as draft:
            draft.write_bytes(csv_lines([("video", "unit_id", "size"), *rows]))
    return [folder / name for name, *_ in rows], table
