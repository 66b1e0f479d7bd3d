"""The trials of the scene test: each changes one thing about an animal's scene, or all three."""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.cutouts import CutFrame, Cutout
from napari_yoru_explain.methods.transplants import Answer, Transplant, answer_to, arranged
from napari_yoru_explain.runs.arenas import is_recording
from napari_yoru_explain.studies.scene.rows import HOST_KINDS, TESTS, TestName, TrialRow
from napari_yoru_explain.studies.scene.sampling import Animal

_HOSTS_TRIED = 5  # for each that is wanted
_LEAST_DIFFERENCE = 12  # grey levels, anywhere in a small copy of the floor
_LEAST_MOVE = 0.25  # of the animal's size


@dataclass(frozen=True, eq=False)
class Trial:
    row: TrialRow
    animal: Animal
    host: Animal
    transplant: Transplant
    answer: Answer

    def picture(self) -> Frame:
        """The frame that the detector was given, made again."""
        return self.transplant.picture()

    @property
    def boxes(self) -> list[Detection]:
        """Every animal on that frame, the moved one first, with its original class and score."""
        return self.transplant.boxes

    @property
    def title(self) -> str:
        row = self.row
        return f"{row.trial_id}: {row.test}, {row.host_kind} host ({row.host_class})"

    @property
    def text(self) -> str:
        row = self.row
        where = row.image_name or f"frame {row.frame_index}"
        before = f"Before, on {where}: {self.animal.detection.label}"
        return f"{self.title}\n{before}\nAfter: {self.answer.text}"

    @property
    def strength(self) -> tuple[int, float]:
        """Another class is stronger than no detection, and that is stronger than a lower score."""
        fate, found = self.answer.fate, self.answer.found
        rank = ("failed", "kept", "not_detected", "class_changed").index(fate)
        if found is None:
            return rank, self.row.original_score
        is_kept = fate == "kept"
        return rank, self.row.original_score - found.confidence if is_kept else found.confidence


class Movable(Protocol):
    """An animal that has been cut out of its scene."""

    @property
    def detection(self) -> Detection: ...
    @property
    def scene(self) -> CutFrame: ...
    @property
    def cutout(self) -> Cutout | None: ...


def transplant_for(test: TestName, animal: Movable, host: Movable) -> Transplant | None:
    """The animal with the host's arena, place or company, or all. None if there is no room."""
    floor, place, company = (
        host if test in (changed, "host") else animal for changed in ("arena", "place", "company")
    )
    assert animal.cutout is not None
    assert company.cutout is not None
    centre = _place_on(floor.scene.floor, place)
    return arranged(floor.scene.floor, animal.cutout, centre, company.scene, company.cutout)


def _place_on(floor: Frame, animal: Movable) -> Floats:
    """The animal's centre. On a frame of another size it keeps its shares of width and height."""
    scale = np.divide(shape_of(floor), shape_of(animal.scene.floor))[::-1]
    return np.asarray(scale * animal.detection.box.centre)


def nothing_to_change(test: TestName, animals: Sequence[Animal]) -> str | None:
    """Why this test would leave every animal's scene as it is."""
    if test == "company" and not any(one.row.n_neighbours for one in animals):
        return "No sampled frame has a second detected animal."
    if test == "place" and all(
        math.dist(_place_on(animals[0].scene.floor, one), animals[0].detection.box.centre)
        < _LEAST_MOVE * one.detection.size
        for one in animals
    ):
        return "All sampled animals are at the same place."
    return None


def one_arena(animals: Sequence[Animal]) -> str | None:
    """Why the arena test had little to find, if that is so. It can still find a faint cue."""
    if len({one.row.video_id for one in animals}) == 1 and is_recording(animals[0].frames):
        return "All hosts come from one video, so no other arena was tried."
    floors = (
        cv2.resize(one.scene.floor, (64, 48), interpolation=cv2.INTER_AREA) for one in animals
    )
    if animals and np.ptp(list(floors), axis=0).max() < _LEAST_DIFFERENCE:
        return "All hosts' arenas look alike, so no other arena was tried."
    return None


def trial_steps(
    detector: Detector, animals: Sequence[Animal], hosts: int, rng: np.random.Generator
) -> Generator[Progress, None, list[Trial]]:
    """Try each animal with so many like and unlike hosts, which come from other frames."""
    tests = [test for test in TESTS if nothing_to_change(test, animals) is None]
    trials: list[Trial] = []
    answers: dict[object, Answer] = {}
    uses = {kind: Counter[Animal]() for kind in HOST_KINDS}
    for done, animal in enumerate(animals):
        queues = {kind: _hosts_for(animal, kind, animals, uses[kind], rng) for kind in HOST_KINDS}
        for kind, queue in queues.items():
            uses[kind].update(queue[:hosts])
        for place, test in enumerate(tests):
            for kind, queue in queues.items():
                for host, transplant in _with_room(test, animal, queue, hosts):
                    yield Progress("trials", (done + place / len(tests)) / len(animals))
                    # Hosts without neighbours all give the same picture in the company test.
                    content = (id(transplant.floor), *transplant.shown)
                    if content not in answers:
                        answers[content] = answer_to(detector, transplant)
                    answer = answers[content]
                    row = _row(len(trials) + 1, test, kind, animal, host, transplant, answer)
                    trials.append(Trial(row, animal, host, transplant, answer))
    return trials


def _hosts_for(
    animal: Animal,
    kind: str,
    animals: Sequence[Animal],
    uses: Counter[Animal],
    rng: np.random.Generator,
) -> list[Animal]:
    """In random order, but the least used first, so that no few hosts decide the result."""
    hosts = [
        one
        for one in animals
        if one.frame_id != animal.frame_id
        and (one.row.class_id == animal.row.class_id) == (kind == "like")
    ]
    return sorted((hosts[place] for place in rng.permutation(len(hosts))), key=uses.__getitem__)


def _with_room(
    test: TestName, animal: Animal, hosts: Sequence[Animal], wanted: int
) -> Iterator[tuple[Animal, Transplant]]:
    found = 0
    for host in hosts[: _HOSTS_TRIED * wanted]:
        if found < wanted and (transplant := transplant_for(test, animal, host)):
            found += 1
            yield host, transplant


def _row(
    number: int,
    test: TestName,
    kind: str,
    animal: Animal,
    host: Animal,
    transplant: Transplant,
    answer: Answer,
) -> TrialRow:
    own = ("animal_id", "video_id", "frame_index", "image_name", "behavior_class", "original_score")
    found = answer.found
    return TrialRow(
        trial_id=f"tr-{number:04}",
        test=test,
        host_kind=kind,
        **{name: animal.row[name] for name in own},
        host_id=host.row.animal_id,
        host_video_id=host.row.video_id,
        host_frame_index=host.row.frame_index,
        host_class=host.row.behavior_class,
        **transplant.animal.detection.box._asdict(),
        n_neighbours=len(transplant.neighbours),
        outcome=answer.fate,
        kept=None if answer.fate == "failed" else answer.fate == "kept",
        reported_class=(found.class_text) if found else None,
        reported_score=answer.score,
        message=answer.message or None,
    )
