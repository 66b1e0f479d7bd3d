"""Training frames that break a dependence on the scene: animals in the scenes of other classes."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_data, bad_setting
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import CounterExampleOptions
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.methods.arena import INPAINTED
from napari_yoru_explain.methods.cutouts import CutFrame, Cutout
from napari_yoru_explain.methods.transplants import Transplant
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import labels_of
from napari_yoru_explain.store.locating import PathLike
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row
from napari_yoru_explain.studies.improving.training_frames import (
    MODEL_LABELLED,
    class_list,
    labelled_numbers,
    refuse_users_folder,
    training_folder,
)
from napari_yoru_explain.studies.scene.result import SceneResult
from napari_yoru_explain.studies.scene.rows import TestName
from napari_yoru_explain.studies.scene.sampling import FrameId
from napari_yoru_explain.studies.scene.trials import transplant_for

_DEFAULTS = CounterExampleOptions()
_MOST_FRAMES = 80  # that are taken apart, and held in memory
_ATTEMPTS = 10  # for each picture that is wanted, since there may be no room for an animal
_HELD_OUT = ("val", "test")
_ABOUT = """\
The scene test found that the model's class depends on the scene. In these pictures, animals are
pasted into the scenes of other classes, so that the scene no longer tells the class. Every third
has a scene of the animal's own class, so that being pasted does not tell it either.

{labels} counter_examples.csv says where each picture comes from. No validation frame was used.

Look through them, and delete any that is wrong: a class that rightly depends on company must not
be moved out of it. Then add them to the **training** frames only.
"""


@dataclass(frozen=True, kw_only=True)
class CounterExampleRow(Row):
    schema_version: str = SCHEMA_VERSION
    file_name: str
    test: str
    behavior_class: str
    source_path: str | None
    frame_index: int
    host_class: str
    host_path: str | None
    host_frame_index: int
    labelled_by: str


class CounterExamples(NamedTuple):
    rows: list[CounterExampleRow]
    folder: Path
    text: str


@dataclass(frozen=True, eq=False)
class _Donor:
    """An animal that can be moved, with the scene that it can offer to others."""

    where: FrameId
    detection: Detection
    scene: CutFrame
    cutout: Cutout | None


def counter_example_steps(
    result: SceneResult, out: Path, options: CounterExampleOptions, encoding: str = "utf-8"
) -> Generator[Progress, None, CounterExamples]:
    refuse_users_folder(out)
    if not result.dependences:
        raise bad_setting("The scene test found no dependence, so there is nothing to break.")
    sources, rng = result.survey.sources, np.random.default_rng(result.options.seed)
    boxes, by_user = _boxes(result, encoding)
    donors: list[_Donor] = []
    for done, where in enumerate(taken := _balanced(boxes, rng)):
        yield Progress("cutting out", 0.5 * done / len(taken))
        donors += _donors(result, where, boxes[where])
    if len({one.detection.class_name for one in donors}) < 2:
        raise bad_data("Outside the validation frames, animals of only one class could be cut out.")

    # The test that changes everything at once is needed only where no single cause was found.
    tests = [test for test in result.dependences if test != "host"] or result.dependences
    names = class_list(sources, {}, [one.detection for one in donors])
    by = "user, moved with each animal" if by_user else MODEL_LABELLED
    labels = "The boxes and classes are your own labels, moved with each animal."
    if not by_user:
        labels = "**The boxes and classes are model-labelled: correct them before you train.**"
    rows: list[CounterExampleRow] = []
    with training_folder(out, names, _ABOUT.format(labels=labels)) as folder:
        made = islice(_transplants(donors, tests, options.count, rng), options.count)
        for number, (test, animal, host, transplant) in enumerate(made):
            yield Progress("writing", 0.5 + 0.5 * number / options.count)
            file = folder.add(f"counter-{test}_{number}", transplant.picture(), transplant.boxes)
            rows.append(_row(file, test, animal, host, sources, by))
        if not rows:
            raise bad_data("No animal has room in another frame's scene.")
        folder.write_table("counter_examples.csv", CounterExampleRow, rows)
    text = f"{counted(len(rows), 'counter-example')} against {' and '.join(tests)}. {labels}"
    return CounterExamples(rows, out.absolute(), text.replace("**", ""))


def counter_examples(
    result: SceneResult, out: PathLike, *, count: int = _DEFAULTS.count, encoding: str = "utf-8"
) -> CounterExamples:
    """Write training frames that break the dependences of a scene test into a new folder."""
    options = CounterExampleOptions(count=count)
    return finish(counter_example_steps(result, Path(out), options, encoding))


def _boxes(result: SceneResult, encoding: str) -> tuple[dict[FrameId, list[Detection]], bool]:
    """The user's labels if any source has some, and else the model's boxes. Says which it is."""
    sources, labelled = result.survey.sources, {}
    for source, frames in enumerate(sources):
        if (labels := labels_of(frames, encoding)) is None:
            continue
        for index in labels.labelled:
            shape = frames.shape_of(index)
            on_frame = [one.flipped(frames.flip, shape) for one in labels.on_frame(index)]
            labelled[FrameId(source, index)] = on_frame
    found = labelled or {where: list(own) for where, own in result.survey.detections.items()}
    grabbed = [labelled_numbers(frames, "val") for frames in sources]
    return {
        where: own
        for where, own in found.items()
        if own
        and sources[where.source].split_of(where.frame) not in _HELD_OUT
        and where.frame not in grabbed[where.source]
    }, bool(labelled)


def _balanced(boxes: dict[FrameId, list[Detection]], rng: np.random.Generator) -> list[FrameId]:
    """A random sample of the frames, in which the classes take turns."""
    frames, by_class = list(boxes), defaultdict(list)
    for place in rng.permutation(len(frames)):
        for name in {one.class_name for one in boxes[frames[place]]}:
            by_class[name].append(frames[place])
    in_turn = chain.from_iterable(zip_longest(*(by_class[name] for name in sorted(by_class))))
    return sorted(list(dict.fromkeys(filter(None, in_turn)))[:_MOST_FRAMES])


def _donors(result: SceneResult, where: FrameId, boxes: Sequence[Detection]) -> list[_Donor]:
    try:
        frame = result.survey.sources[where.source][where.frame]
    except ExplainError:
        return []
    scene = CutFrame.of(frame, boxes, result.survey.arenas.get(where.source, INPAINTED))
    pairs = zip(scene.animals, scene.cutouts, strict=True)
    return [_Donor(where, animal, scene, cutout) for animal, cutout in pairs if cutout is not None]


def _transplants(
    donors: Sequence[_Donor], tests: Sequence[TestName], wanted: int, rng: np.random.Generator
) -> Iterator[tuple[TestName, _Donor, _Donor, Transplant]]:
    by_class = defaultdict(list)
    for one in donors:
        by_class[one.detection.class_name].append(one)
    turns = [
        (t, is_like, name) for is_like in (False, False, True) for t in tests for name in by_class
    ]
    for test, is_like, name in islice(cycle(turns), _ATTEMPTS * wanted):
        animal = by_class[name][rng.integers(len(by_class[name]))]
        hosts = [
            one
            for one in donors
            if one.where != animal.where and (one.detection.class_name == name) == is_like
        ]
        if hosts:
            host = hosts[rng.integers(len(hosts))]
            if (transplant := transplant_for(test, animal, host)) is not None:
                yield test, animal, host, transplant


def _row(
    file: str, test: str, animal: _Donor, host: _Donor, sources: Sequence[Frames], by: str
) -> CounterExampleRow:
    own, hosts = (sources[one.where.source].file_of(one.where.frame) for one in (animal, host))
    return CounterExampleRow(
        file_name=file,
        test=test,
        behavior_class=animal.detection.class_name,
        source_path=None if own is None else str(own),
        frame_index=animal.where.frame,
        host_class=host.detection.class_name,
        host_path=None if hosts is None else str(hosts),
        host_frame_index=host.where.frame,
        labelled_by=by,
    )
