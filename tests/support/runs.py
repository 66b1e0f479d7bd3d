"""Runs of toy detectors on frames in memory or in a folder."""

from contextlib import closing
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


def add_again(run, *targets):
    """Ask for more on the run's one source."""
    (source,) = run.sources.values()
    return run.add(source.frames, targets)


def stop_at(run, event_id):
    """Work until this event has been started, and cancel."""
    with closing(run.steps()) as steps:
        next(step for step in steps if step.request.event_id == event_id)


def rewrite(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
