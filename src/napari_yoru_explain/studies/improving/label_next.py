"""Choose the frames that are most worth labelling, and write them with draft labels."""

import math
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_data, bad_setting
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.same_animal import distinct_animals
from napari_yoru_explain.core.settings import LabelNextOptions
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.runs.arenas import evenly, is_recording
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_frames
from napari_yoru_explain.store.locating import PathLike
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row
from napari_yoru_explain.studies.improving import doubts
from napari_yoru_explain.studies.improving.doubts import Doubt
from napari_yoru_explain.studies.improving.faint import with_threshold
from napari_yoru_explain.studies.improving.training_frames import (
    MODEL_LABELLED,
    class_list,
    labelled_numbers,
    refuse_users_folder,
    training_folder,
)

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

_DEFAULTS = LabelNextOptions()
_STRETCH = 4 * doubts.REACH + 1  # neighbouring frames that are searched together
_LOOK_SIDE = 12
_NO_DOUBT = 0.01  # the weight of a frame without any, so that those are still spread out
_ABOUT = """\
These frames were chosen because the model is likely to be wrong on them. chosen.csv says why.

**The labels are drafts: they are model-labelled, and nobody has checked them.** Correct every one
in YORU's labelling tool, and only then copy the pictures and labels into `all_label_images`.
"""


@dataclass(frozen=True, kw_only=True)
class ChosenRow(Row):
    schema_version: str = SCHEMA_VERSION
    rank: int
    file_name: str
    source_path: str | None
    frame_index: int
    timestamp_ms: float | None
    doubts: str | None
    reason: str
    n_draft_labels: int
    labelled_by: str = MODEL_LABELLED


class Chosen(NamedTuple):
    rows: list[ChosenRow]
    folder: Path
    text: str


@dataclass(frozen=True, eq=False)
class _Searched:
    source: int
    index: int
    animals: list[Detection]
    doubts: list[Doubt]
    look: NDArray[np.float32]
    """A small picture of what is in doubt, by which two frames are like or unlike."""

    @property
    def weight(self) -> float:
        """The worst doubt, raised a little by each further kind."""
        worst = {one.kind: one.weight for one in sorted(self.doubts, key=lambda one: one.weight)}
        return max(worst.values(), default=0) + 0.2 * sum(worst.values()) + _NO_DOUBT


def label_next_steps(
    detectors: Sequence["Detector"], sources: Sequence[Frames], out: Path, options: LabelNextOptions
) -> Generator[Progress, None, Chosen]:
    """The first detector is the one to be improved. A second is only compared with it."""
    if not 1 <= len(detectors) <= 2:
        raise bad_setting("Give one model, and at most one more to compare it with.")
    refuse_users_folder(out)
    first = detectors[0]
    faint = with_threshold(first, max(first.info.options.conf - doubts.NEAR_THRESHOLD, 0.01))
    plans = [_stretches(frames, max(options.search // len(sources), 1)) for frames in sources]
    total, done, unreadable = sum(len(stretch) for plan in plans for stretch in plan), 0, 0
    searched: list[_Searched] = []
    for source, (frames, plan) in enumerate(zip(sources, plans, strict=True)):
        labelled = labelled_numbers(frames)
        for stretch in plan:
            for found in _search(detectors, faint, frames, source, stretch):
                yield Progress("searching", 0.95 * (done := done + 1) / total)
                unreadable += found is None
                if found is not None and found.index not in labelled:
                    searched.append(found)
        frames.close()
    if not searched:
        raise bad_data("No frame is left to choose: all are labelled already, or cannot be read.")

    chosen = _choose(searched, sources, options.count)
    names = class_list(sources, first.info.class_names, [b for one in chosen for b in one.animals])
    stems, rows = _stems(sources), []
    with training_folder(out, names, _ABOUT) as folder:
        for rank, one in enumerate(chosen, 1):
            yield Progress("writing", 0.95 + 0.05 * rank / len(chosen))
            frames = sources[one.source]
            name = f"{stems[one.source]}_{one.index}"
            file = folder.add(name, frames[one.index], one.animals)
            rows.append(_row(rank, file, frames, one))
        folder.write_table("chosen.csv", ChosenRow, rows)
    return Chosen(rows, out.absolute(), _describe(rows, total, sources, unreadable, options.count))


def label_next(
    detector: "Detector",
    sources: PathLike | Frames | Sequence[PathLike | Frames],
    out: PathLike,
    *,
    count: int = _DEFAULTS.count,
    search: int = _DEFAULTS.search,
    second: "Detector | None" = None,
) -> Chosen:
    """Write the `count` frames that are most worth labelling into a new folder, with drafts."""
    listed = [sources] if isinstance(sources, str | Path | Frames) else list(sources)  # type: ignore[arg-type]
    opened = [one if isinstance(one, Frames) else open_frames(one) for one in listed]
    detectors = [detector] if second is None else [detector, second]
    options = LabelNextOptions(count=count, search=search)
    return finish(label_next_steps(detectors, opened, Path(out), options))


def _stretches(frames: Frames, budget: int) -> list[range]:
    """All of a short video. Of a long one, short stretches at even distances."""
    length = _STRETCH if is_recording(frames) else 1
    if len(frames) <= max(budget, length) and length > 1:
        return [range(len(frames))]
    starts = evenly(len(frames) - length + 1, max(budget // length, 1))
    return [range(start, start + length) for start in starts]


def _search(
    detectors: Sequence["Detector"], faint: "Detector", frames: Frames, source: int, stretch: range
) -> Iterator[_Searched | None]:
    """One item for each frame of the stretch, a few frames late. None for one that is damaged."""
    threshold = detectors[0].info.options.conf
    animals: dict[int, Sequence[Detection]] = {}
    waiting: dict[int, tuple[Frame, list[Doubt]]] = {}
    for index in range(stretch.start, stretch.stop + doubts.REACH):
        if index in stretch:
            try:
                frame = frames[index]
            except ExplainError:
                yield None
            else:
                nearly = faint.detect(frame)
                is_own = faint is detectors[0]
                reported = [one for one in nearly if is_own or one.confidence > threshold]
                animals[index] = distinct_animals(reported)
                found = list(doubts.on_one_frame(reported, nearly, threshold))
                for second in detectors[1:]:
                    theirs = distinct_animals(second.detect(frame))
                    found += doubts.between_models(animals[index], theirs)
                waiting[index] = frame, found
        if (ready := index - doubts.REACH) in waiting:
            frame, found = waiting.pop(ready)
            found += doubts.along_time(animals, ready)
            yield _Searched(source, ready, list(animals[ready]), found, _look(frame, found))


def _look(frame: Frame, found: Sequence[Doubt]) -> NDArray[np.float32]:
    worst = max(found, key=lambda one: one.weight, default=None)
    part = frame if worst is None else frame[worst.where.box.pixels(shape_of(frame)).slices]
    size = _LOOK_SIDE, _LOOK_SIDE
    small: Any = cv2.resize(part if part.size else frame, size, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32).ravel()


def _choose(
    searched: Sequence[_Searched], sources: Sequence[Frames], count: int
) -> list[_Searched]:
    """Take the most doubtful frame, make those near it or like it count for less, and repeat."""
    weights, looks = (
        np.array([one.weight for one in searched]),
        np.array([o.look for o in searched]),
    )
    source, index = np.array([(one.source, one.index) for one in searched]).T
    usual = max(float(np.median(np.linalg.norm(looks - looks.mean(0), axis=1))), 1e-6)
    share = max(count / len(sources), 1)
    novelty, chosen = np.ones(len(searched)), []
    for _ in range(min(count, len(searched))):
        best = int(np.argmax(weights * novelty))
        chosen.append(searched[best])
        weights[best], frames = -math.inf, sources[source[best]]
        unlike = np.minimum(np.linalg.norm(looks - looks[best], axis=1) / usual, 1)
        if is_recording(frames):
            # Within a quarter of the even distance between chosen frames, another one is as good
            # as ruled out.
            apart = abs(index - index[best]) / (len(frames) / share / 4)
            unlike *= np.where((source == source[best]) & (apart < 1), apart / 1000, 1)
        novelty = np.minimum(novelty, np.maximum(unlike, 1e-9))
    return chosen


def _stems(sources: Sequence[Frames]) -> list[str]:
    """The names of the sources, made different where two folders hold videos of one name."""
    stems: list[str] = []
    for frames in sources:
        stem = own = re.sub(r'[\\/:*?"<>|]', "-", frames.path.stem if frames.path else frames.name)
        while stem.casefold() in map(str.casefold, stems):
            stem = f"{own}-{len(stems) + 1}" if stem == own else f"{stem}a"
        stems.append(stem)
    return stems


def _row(rank: int, file: str, frames: Frames, one: _Searched) -> ChosenRow:
    worst_first = sorted(one.doubts, key=lambda doubt: -doubt.weight)
    reason = "; ".join(doubt.reason for doubt in worst_first[:3])
    path = frames.file_of(one.index)
    return ChosenRow(
        rank=rank,
        file_name=file,
        source_path=None if path is None else str(path),
        frame_index=one.index,
        timestamp_ms=frames.timestamp_ms(one.index),
        doubts="; ".join(dict.fromkeys(doubt.kind for doubt in worst_first)) or None,
        reason=reason or "no doubt was seen; it is unlike the other chosen frames",
        n_draft_labels=len(one.animals),
    )


def _describe(
    rows: Sequence[ChosenRow], total: int, sources: Sequence[Frames], unreadable: int, wanted: int
) -> str:
    doubtful, frames = sum(row.doubts is not None for row in rows), sum(map(len, sources))
    sentences = [
        f"{counted(len(rows), 'frame')} chosen, {doubtful} of them for a doubt, after searching "
        f"{total:,} of {frames:,}."
    ]
    if len(rows) < wanted:
        sentences.append("No more of the searched frames are left to be labelled.")
    if unreadable:
        sentences.append(f"{counted(unreadable, 'frame')} could not be read.")
    sentences.append("Their labels are model-labelled drafts: correct them before you train.")
    return " ".join(sentences)
