"""Whatever happens to a run, in whatever order, no event is lost, doubled or mislabelled."""

import shutil
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from napari_yoru_explain import ExplainError, Run, open_frames, open_run
from napari_yoru_explain.core.opencv import cv2
from tests.support.toys import BLACK, Toy, by_brightness, two_squares

NAMES = "cegi"


def picture(name):
    """Each image has a brightness of its own, so that a score says which one it came from."""
    return two_squares() // 255 * (255 - 10 * (ord(name) - ord("a")))


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.lab, self.name, self.count = self.home / "lab", "run", 0
        (self.lab / "images").mkdir(parents=True)
        for name in NAMES:
            self.write(name, picture(name))
        self.faults, self.swapped = 0, set()
        self.asked, self.done, self.notes = {}, set(), {}
        self.run = Run(Toy(self.scores), BLACK | {"region": "box", "cache": False})
        self.run.save_in(self.folder)

    @property
    def folder(self):
        return self.lab / "runs" / self.name

    def write(self, name, pixels):
        cv2.imwrite(str(self.lab / "images" / f"{name}.png"), pixels)

    def scores(self, frame):
        if self.faults:
            self.faults -= 1
            raise torch.OutOfMemoryError("CUDA out of memory")
        return by_brightness(frame)

    def work(self, steps=None):
        with closing(self.run.steps()) as work:
            self.done |= {s.event.event_id for s in islice(work, steps) if s.event and s.event.ok}

    @rule(name=st.sampled_from(NAMES), animal=st.integers(0, 1), steps=st.integers(1, 12))
    def add_and_cancel(self, name, animal, steps):
        if name not in self.swapped:
            frames = open_frames(self.lab / "images")
            index = [file.stem for file in frames.files].index(name)
            (request,) = self.run.add(frames, [(index, Toy().detect(frames[index])[animal])])
            assert self.asked.setdefault((name, animal), request.event_id) == request.event_id
            self.work(steps)

    @rule(faults=st.integers(0, 2))
    def work_to_the_end(self, faults):
        self.faults = faults
        self.work()
        self.faults = 0

    @rule()
    def reopen(self):
        self.run = Run.resume(self.folder, detector=Toy(self.scores))

    @rule(whole_lab=st.booleans())
    def move(self, whole_lab):
        before, self.count = self.folder, self.count + 1
        if whole_lab:
            self.lab = self.lab.rename(self.home / f"lab {self.count}")
        else:
            self.name = before.rename(before.with_name(f"run {self.count}")).name
        with pytest.raises(ExplainError, match="no longer at"):
            self.work()
        assert not before.exists()
        self.reopen()

    @rule(name=st.sampled_from("abdf"))
    def add_an_image(self, name):
        self.write(name, picture(name))

    @rule(name=st.sampled_from(NAMES))
    def swap_an_image_or_put_it_back(self, name):
        self.swapped ^= {name}
        self.write(name, picture("b" if name in self.swapped else name))

    @precondition(lambda self: self.done)
    @rule(data=st.data())
    def lose_a_map(self, data):
        name = data.draw(st.sampled_from(sorted(self.done)))
        (self.folder / "maps" / f"{name}__occlusion.npz").unlink()
        self.done.remove(name)
        self.reopen()

    @rule(separator=st.sampled_from(",;"), backwards=st.booleans())
    def write_notes(self, separator, backwards):
        table, self.count = self.table("results"), self.count + 1
        self.notes = {name: f"{name}, {self.count}" for name in table.event_id}
        table["note"] = list(self.notes.values())
        table[:: -1 if backwards else 1].to_csv(
            self.folder / "results.csv", sep=separator, index=False
        )

    def table(self, name):
        path = self.folder / f"{name}.csv"
        return pd.read_csv(path, sep=path.read_text("utf-8")[len("schema_version")], dtype=str)

    @invariant()
    def every_event_is_there_once_and_is_what_it_says(self):
        saved = open_run(self.folder)
        names = [event.event_id for event in saved.events]
        assert len(names) == len(set(names))
        assert [request.event_id for request in saved.requests] == list(self.asked.values())
        assert self.done <= {event.event_id for event in saved.finished()}
        which = {event_id: key for key, event_id in self.asked.items()}
        patches = self.table("perturbations").event_id.value_counts().to_dict()
        assert patches == {event.event_id: 6 for event in saved.events if event.row.status == "ok"}
        for event in saved.finished():
            name, animal = which[event.event_id]
            score = Toy().detect(picture(name))[animal].confidence
            assert (event.row.image_name, event.row.reference_score) == (f"{name}.png", score)
            assert np.nanmax(event.map()) == pytest.approx(score / 4)
        if self.notes:
            notes = self.table("results").set_index("event_id").note
            assert notes.dropna().to_dict() == self.notes

    def teardown(self):
        for name in list(self.swapped):
            self.swap_an_image_or_put_it_back(name)
        self.reopen()
        self.work()
        self.every_event_is_there_once_and_is_what_it_says()
        saved = open_run(self.folder)
        assert (len(saved.finished()), saved.header.manifest.status) == (
            len(self.asked),
            "completed",
        )
        shutil.rmtree(self.home)


def test_an_event_that_has_lost_its_map_keeps_its_patches_while_another_is_made():
    history = History()
    for name in "ce":
        history.add_and_cancel(name, animal=0, steps=None)
    for name in history.done:
        (history.folder / "maps" / f"{name}__occlusion.npz").unlink()
    history.done.clear()
    history.reopen()
    history.work(steps=2)
    history.every_event_is_there_once_and_is_what_it_says()
    assert "ev-0002" in set(history.table("perturbations").event_id)
    history.teardown()


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=15, stateful_step_count=15, phases=[Phase.generate])
