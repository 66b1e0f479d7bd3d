"""How often the model is really wrong on the frames that label-next chooses, and on even ones.

python -m benchmarks.label_next [drawn or real]

A frame is wrong if `mistakes` finds any on it. The drawn videos have their true boxes as labels.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import V5, V11, chosen, print_table
from napari_yoru_explain import find_mistakes, label_next, load_detector, open_frames
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.runs.arenas import evenly
from napari_yoru_explain.sample.drawing import CLASS_NAMES, Fly, draw_arena, draw_scene
from napari_yoru_explain.sample.video import MODEL
from napari_yoru_explain.sources.video_writing import video_writer
from napari_yoru_explain.studies.improving.training_frames import training_folder
from tests.support.shared import PROJECT

SHAPE, LENGTH = (288, 384), 300
CHOSEN_OF_DRAWN, CHOSEN_OF_REAL = 15, 6


def wandering_flies(rng):
    """Three flies on smooth paths. They cross, which the sample's network has never seen."""
    arena = draw_arena(SHAPE, rng)
    speeds, phases = rng.uniform(0.01, 0.03, (3, 2)), rng.uniform(0, 2 * np.pi, (3, 2))
    centre = np.array(SHAPE[::-1]) / 2
    for time in range(LENGTH):
        angles = speeds * time + phases
        places, steps = centre + (centre - 45) * np.sin(angles), speeds * np.cos(angles)
        flies = [
            Fly(*place, np.arctan2(step[1], step[0]), 72)
            for place, step in zip(places, steps, strict=True)
        ]
        yield draw_scene(arena, [[fly] for fly in flies])


def write_drawn(home, seed):
    """The video, and its decoded frames with their true labels."""
    video, labelled, labels = home / f"{seed}.mp4", home / f"labelled {seed}", []
    with video_writer(video, SHAPE, 30) as add:
        for frame, rows in wandering_flies(np.random.default_rng(seed)):
            add(frame)
            labels.append([Detection(r[1:], 1, int(r[0]), CLASS_NAMES[int(r[0])]) for r in rows])
    with training_folder(labelled, list(CLASS_NAMES.values()), "Drawn flies.") as folder:
        for index, frame in enumerate(open_frames(video)):
            folder.add(f"{index:04}", frame, labels[index])
    return video, labelled


def row(name, detector, source, labelled, count, second=None):
    total = len(open_frames(labelled))
    wrong = {one.frame_index for one in find_mistakes(detector, labelled)}
    with tempfile.TemporaryDirectory() as out:
        picked = label_next(detector, source, out, count=count, second=second).rows
    return {
        "Frames": name,
        "Wrong of all": f"{len(wrong)} of {total}",
        "Of evenly spaced": f"{len(wrong & set(evenly(total, count)))} of {count}",
        "Of `label-next`": f"{len(wrong & {one.frame_index for one in picked})} of {len(picked)}",
    }


def rows(kinds, home):
    if "drawn" in kinds:
        detector = load_detector(MODEL)
        for seed in range(3):
            yield row(
                f"Drawn video {seed + 1}", detector, *write_drawn(home, seed), CHOSEN_OF_DRAWN
            )
    if "real" in kinds:
        v5, v11 = load_detector(V5), load_detector(V11)
        yield row("Real, YOLOv5s", v5, PROJECT, PROJECT, CHOSEN_OF_REAL)
        yield row("Real, YOLO11n", v11, PROJECT, PROJECT, CHOSEN_OF_REAL)
        yield row("Real, YOLO11n with YOLOv5s", v11, PROJECT, PROJECT, CHOSEN_OF_REAL, v5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(rows(chosen(["drawn", "real"]), Path(folder)))
