"""Choose the animals of the scene test, cut them out, and run their controls."""

from collections import Counter, defaultdict
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.frames import Frame, frame_sha1
from napari_yoru_explain.core.progress import Progress, between
from napari_yoru_explain.core.same_animal import distinct_animals
from napari_yoru_explain.core.settings import SceneOptions
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.arena import (
    INPAINTED,
    MEDIAN_FRAMES,
    Arena,
    Seen,
    given_arena,
    median_arena,
)
from napari_yoru_explain.methods.cutouts import CutFrame, Cutout
from napari_yoru_explain.methods.silhouettes import Labels
from napari_yoru_explain.methods.transplants import Transplant, answer_to
from napari_yoru_explain.runs.arenas import detected, evenly, is_recording
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.studies.scene.rows import AnimalRow

_FEWEST_FRAMES_OF_A_VIDEO = 9


class FrameId(NamedTuple):
    source: int
    """The source's place among those that are tested, from 0."""
    frame: int


def source_id(source: int) -> str:
    return f"src-{source + 1:03}"


@dataclass(frozen=True)
class Survey:
    """What the search of the sources found."""

    sources: Sequence[Frames]
    arenas: dict[int, Arena] = field(default_factory=dict)
    """By source. One that was not searched has none."""
    detections: dict[FrameId, Sequence[Detection]] = field(default_factory=dict)
    unreadable: list[ExplainError] = field(default_factory=list)
    copies: list[FrameId] = field(default_factory=list)
    """Frames that were passed over, because they have the pixels of an earlier one."""


@dataclass(frozen=True, eq=False)
class Animal:
    """A sampled detection. It is moved, and it is a host to the others."""

    row: AnimalRow
    frames: Frames
    detection: Detection
    scene: CutFrame
    cutout: Cutout | None

    @property
    def frame_id(self) -> tuple[str, int]:
        return self.row.video_id, self.row.frame_index

    def frame(self) -> Frame:
        """Its untouched frame, read again."""
        return self.frames[self.row.frame_index]


def survey_steps(
    detector: Detector,
    sources: Sequence[Frames],
    options: SceneOptions,
    rng: np.random.Generator,
    also: Sequence[FrameId] = (),
) -> Generator[Progress, None, Survey]:
    """Detect on frames that are spread over the sources, and on those of `also`."""
    survey, hashes = Survey(sources), set()
    plan = _frames_to_search(sources, options, rng)
    for source, index in also:
        plan[source] = sorted({*plan.get(source, ()), index})
    total, done = sum(map(len, plan.values())), 0
    for source, numbers in sorted(plan.items()):
        frames, samples, arena = sources[source], [], INPAINTED
        if options.arena_picture is not None:
            arena = given_arena(options.arena_picture, frames.flip)
        needs_median = arena is INPAINTED and is_recording(frames) and len(frames) > 1
        for_median = {numbers[place] for place in evenly(len(numbers), MEDIAN_FRAMES)}
        for index, seen in detected(detector, frames, numbers):
            done += 1
            yield Progress("finding animals", done / total)
            if not isinstance(seen, Seen):
                survey.unreadable.append(seen)
                continue
            if needs_median and index in for_median:
                samples.append(seen)
            if (pixels := frame_sha1(seen.frame)) in hashes:
                survey.copies.append(FrameId(source, index))
            else:
                hashes.add(pixels)
                survey.detections[FrameId(source, index)] = seen.detections
        if needs_median:
            arena = yield from between(done / total, done / total, median_arena(samples))
        survey.arenas[source] = arena
        frames.close()
    if survey.unreadable and not survey.detections:
        raise survey.unreadable[0]
    return survey


def _frames_to_search(
    sources: Sequence[Frames], options: SceneOptions, rng: np.random.Generator
) -> dict[int, list[int]]:
    """One frame at random from each of equal stretches of a source.

    Sources share the frames equally, but a video gets enough of them for a median.
    """
    order = rng.permutation(len(sources)).tolist()
    videos = [source for source in order if is_recording(sources[source])][: options.animals]
    others = [source for source in order if not is_recording(sources[source])][: options.search]
    chosen = sorted([*videos, *others], key=lambda source: len(sources[source]))
    plan, left = {}, options.search
    for done, source in enumerate(chosen):
        fewest = _FEWEST_FRAMES_OF_A_VIDEO if is_recording(sources[source]) else 1
        count = min(max(left // (len(chosen) - done), fewest), len(sources[source]))
        edges = np.arange(count + 1) * len(sources[source]) // count
        plan[source] = rng.integers(edges[:-1], edges[1:]).tolist()
        left -= count
    return plan


def choose_animals(
    survey: Survey, count: int, rng: np.random.Generator, preferred: Sequence[FrameId] = ()
) -> list[tuple[FrameId, Detection]]:
    """Classes take turns, and so do the sources and the frames within a class."""
    by_class = defaultdict(list)
    for where, detections in survey.detections.items():
        for animal in distinct_animals(detections):
            by_class[animal.class_id].append((where, animal))
    queues = []
    for class_id in sorted(by_class):
        found = by_class[class_id]
        on_frame, in_source, ranked = Counter[FrameId](), Counter[tuple[int, int]](), []
        for place in rng.permutation(len(found)):
            where = found[place][0]
            on_frame[where] += 1
            in_source[where.source, on_frame[where]] += 1
            turn = in_source[where.source, on_frame[where]]
            ranked.append(((on_frame[where], where not in preferred, turn), found[place]))
        queues.append([one for _, one in sorted(ranked, key=lambda pair: pair[0])])
    chosen = list(filter(None, chain.from_iterable(zip_longest(*queues))))[:count]
    return sorted(chosen, key=lambda one: (one[0], -one[1].confidence))


def control_steps(
    detector: Detector,
    survey: Survey,
    chosen: Sequence[tuple[FrameId, Detection]],
    silhouettes: Mapping[FrameId, Labels],
) -> Generator[Progress, None, list[Animal]]:
    """Cut the animals out. Removed, each must not be detected, and put back it must be."""
    scenes: dict[FrameId, CutFrame] = {}
    animals: list[Animal] = []
    for number, (where, found) in enumerate(chosen, 1):
        yield Progress("controls", (number - 1) / len(chosen))
        frames, arena = survey.sources[where.source], survey.arenas[where.source]
        if where not in scenes:
            frame, detections = frames[where.frame], survey.detections[where]
            scenes[where] = CutFrame.of(frame, detections, arena, silhouettes.get(where))
        if number == len(chosen) or chosen[number][0].source != where.source:
            frames.close()
        scene, file = scenes[where], frames.file_of(where.frame)
        cutout = scene.cutouts[scene.animals.index(found)]
        row = AnimalRow(
            animal_id=f"an-{number:04}",
            video_id=source_id(where.source),
            source_path=None if file is None else str(file),
            frame_index=where.frame,
            image_name=frames.name_of(where.frame) or None,
            behavior_class=found.class_text,
            class_id=found.class_id,
            original_score=found.confidence,
            **found.box._asdict(),
            n_neighbours=len(scene.animals) - 1,
            arena_kind=scene.arena.kind,
            left_out="no_silhouette",
        )
        if cutout is not None:
            row = _with_controls(detector, row, Transplant.at_home(scene, cutout))
        animals.append(Animal(row, frames, found, scene, cutout))
    return animals


def _with_controls(detector: Detector, row: AnimalRow, at_home: Transplant) -> AnimalRow:
    removed = answer_to(detector, replace(at_home, shows_animal=False))
    put_back = answer_to(detector, at_home)
    left_out = None
    if "failed" in (removed.fate, put_back.fate):
        left_out = "failed"
    elif removed.found is not None:
        left_out = "still_detected"
    elif put_back.fate != "kept":
        left_out = "not_restored"
    return replace(
        row,
        silhouette_px=int(at_home.animal.cutout.mask.sum()),
        removed_outcome=removed.fate,
        removed_score=removed.score,
        put_back_outcome=put_back.fate,
        put_back_score=put_back.score,
        left_out=left_out,
    )
