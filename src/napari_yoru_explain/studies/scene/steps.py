"""Run the scene test from its sources to its result."""

import os
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_yoru_explain.core.errors import bad_setting, explained_errors
from napari_yoru_explain.core.frames import Frame, as_frame, shape_of
from napari_yoru_explain.core.progress import Progress, between, finish
from napari_yoru_explain.core.settings import SceneOptions, Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.silhouettes import Labels
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.made_frames import MadeFrames
from napari_yoru_explain.sources.opening import open_frames
from napari_yoru_explain.store.header import Header, SourceRecord
from napari_yoru_explain.store.locating import PathLike
from napari_yoru_explain.studies.scene.arena_map import map_steps
from napari_yoru_explain.studies.scene.files import refuse_unusable, save_scene
from napari_yoru_explain.studies.scene.result import SceneResult
from napari_yoru_explain.studies.scene.rows import TESTS, SummaryRow
from napari_yoru_explain.studies.scene.sampling import (
    Animal,
    FrameId,
    choose_animals,
    control_steps,
    source_id,
    survey_steps,
)
from napari_yoru_explain.studies.scene.statistics import summarise
from napari_yoru_explain.studies.scene.trials import nothing_to_change, one_arena, trial_steps

AnySources = PathLike | Frames | Sequence[PathLike | Frames] | Sequence[Frame]
"""A video, a folder or a project, opened or not; several of them; or a list of B,G,R frames."""
_DEFAULTS = SceneOptions()


def scene_steps(
    detector: Detector,
    sources: AnySources,
    options: SceneOptions = _DEFAULTS,
    *,
    out: PathLike | None = None,
    silhouettes: Mapping[tuple[int, int], Labels] | None = None,
) -> Generator[Progress, None, SceneResult]:
    """Yield progress and return the result. Nothing is written if it is closed before its end.

    `silhouettes` holds corrected label images by the source's place and the frame's number.
    Animals of those frames are sampled first.
    """
    with explained_errors():
        if out is not None:
            refuse_unusable(Path(out))
        opened, rng = _opened(sources), np.random.default_rng(options.seed)
        corrected = {FrameId(*key): np.asarray(one) for key, one in (silhouettes or {}).items()}
        for source, index in corrected:
            if not (0 <= source < len(opened) and 0 <= index < len(opened[source])):
                raise bad_setting(
                    f"There are silhouettes for no frame: {index} of source {source}."
                )
        searching = survey_steps(detector, opened, options, rng, list(corrected))
        survey = yield from between(0, 0.12, searching)
        chosen = choose_animals(survey, options.animals, rng, list(corrected))
        animals = yield from between(0.12, 0.22, control_steps(detector, survey, chosen, corrected))
        passed = [one for one in animals if one.row.left_out is None]
        trials = yield from between(0.22, 0.85, trial_steps(detector, passed, options.hosts, rng))

        untested = _untested(detector, animals, passed)
        summary = summarise([one.row for one in trials], [one.row for one in animals], untested)
        summary = _with_limit(summary, one_arena(passed))
        arena_map = None
        if any(row.test == "arena" and row.verdict == "depends" for row in summary):
            arena_map = yield from between(0.85, 0.97, map_steps(detector, trials, rng))
        header = Header.new(detector, Settings())
        for place, frames in enumerate(opened):
            header = header.with_source(SourceRecord.of(frames, source_id(place)))
        result = SceneResult(header, options, survey, animals, trials, summary, untested, arena_map)
        if out is None:
            return result
        yield Progress("saving", 0.97)
        return save_scene(result, Path(out))


def scene_test(
    detector: Detector,
    source: AnySources,
    *,
    out: PathLike | None = None,
    silhouettes: Mapping[tuple[int, int], Labels] | None = None,
    animals: int = _DEFAULTS.animals,
    hosts: int = _DEFAULTS.hosts,
    search: int = _DEFAULTS.search,
    seed: int = _DEFAULTS.seed,
    arena_picture: PathLike | None = None,
) -> SceneResult:
    """Move animals to other arenas, places and company, and see whether they keep their class.

    `out` is a new folder for tables and sheet. `SceneOptions` describes the later keywords.
    """
    options = SceneOptions(
        animals=animals, hosts=hosts, search=search, seed=seed, arena_picture=arena_picture
    )
    return finish(scene_steps(detector, source, options, out=out, silhouettes=silhouettes))


def _opened(sources: Any) -> list[Frames]:
    if isinstance(sources, str | os.PathLike | Frames):
        sources = [sources]
    if not len(sources):
        raise bad_setting("The scene test needs a video, a folder of images or a project.")
    if isinstance(sources[0], np.ndarray):
        shapes = [shape_of(as_frame(one)) for one in sources]
        return [MadeFrames("the frames", shapes, lambda index: as_frame(sources[index]).copy())]
    return [one if isinstance(one, Frames) else open_frames(one) for one in sources]


def _with_limit(summary: Sequence[SummaryRow], limit: str | None) -> list[SummaryRow]:
    """Finding nothing among arenas that hardly differ must not read as independence of them."""
    return [
        replace(row, reason=limit)
        if row.test == "arena" and row.verdict in ("no_sign", "unclear")
        else row
        for row in summary
    ]


def _untested(
    detector: Detector, animals: Sequence[Animal], passed: Sequence[Animal]
) -> dict[str, str]:
    """Why a test can give no verdict at all."""
    if not animals:
        return dict.fromkeys(TESTS, "The model detects nothing on the frames that were searched.")
    if not passed:
        return dict.fromkeys(TESTS, "No animal passed the controls.")
    if len({one.row.class_id for one in passed}) > 1:
        return {test: reason for test in TESTS if (reason := nothing_to_change(test, passed))}
    name = passed[0].row.behavior_class
    if len(detector.info.class_names) == 1:
        reason = "The model has one class, so there is no unlike host."
    elif len({one.row.class_id for one in animals}) > 1:
        reason = f"Only animals of the class {name} passed the controls, so no host is unlike."
    else:
        reason = (
            f"Only the class {name} was found, so there is no unlike host: add a source with "
            "another class, or search more frames."
        )
    return dict.fromkeys(TESTS, reason)
