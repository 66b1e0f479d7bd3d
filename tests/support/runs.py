"""Runs of toy detectors on frames in memory or in a folder."""

from dataclasses import replace

from napari_yoru_explain import Run, Settings, open_frames
from napari_yoru_explain.core.opencv import cv2
from tests.support.toys import BLACK, Toy, two_squares


def image_folder(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{index}.png"), picture)
    return open_frames(folder)


def toy_run(folder, toy=None, pictures=None, name="run", tracked=False, **settings):
    """A run of every detection on each picture, saved but not yet worked through."""
    toy = toy or Toy()
    frames = image_folder(folder / "images", pictures or [two_squares()] * 2)
    run = Run(toy, Settings(**BLACK | settings))
    found = [(index, one) for index, frame in enumerate(frames) for one in toy.detect(frame)]
    run.add(frames, [(i, replace(d, track_id=d.candidate) if tracked else d) for i, d in found])
    run.save_in(folder / "runs" / name)
    return run
