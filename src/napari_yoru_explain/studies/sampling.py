"""Draw detections for each class and unit, with a seed, and without detecting whole videos."""

import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.frames import frame_sha1
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Filter, SampleOptions, class_number
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.runs.selection import passing
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.studies.units import Units

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

_USUAL_FPS = 30  # for a source that does not know its own
_ROUNDING = 1e-6


class Pool(NamedTuple):
    """A source to draw from. Without a table, the model is run on the frames that are tried."""

    source_id: str
    frames: Frames
    table: DetectionTable | None = None
    numbers: Sequence[int] | None = None
    """The frames that may be drawn, if not all."""


@dataclass
class Sample:
    targets: dict[str, list[tuple[int, Detection]]] = field(default_factory=dict)
    """By source id, in the order of their frames."""
    n_searched: int = 0
    """Frames that the model was run on."""
    short: dict[str, int] = field(default_factory=dict)
    """For each class, the units that gave fewer detections than were wanted."""
    n_units: int = 0
    n_copies: int = 0
    unreadable: list[ExplainError] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.targets.values()))

    @property
    def notes(self) -> list[str]:
        notes = [
            f"The class {name} has fewer detections than were wanted in {count} of "
            f"{counted(self.n_units, 'unit')}."
            for name, count in self.short.items()
        ]
        if self.n_copies:
            notes.append(f"Exact copies of a sampled frame were passed over: {self.n_copies}.")
        if self.unreadable:
            count = counted(len(self.unreadable), "frame")
            notes.append(f"{count} could not be read. {self.unreadable[0]}")
        return notes


class _Part(NamedTuple):
    """The frames of one source that show one unit."""

    pool: Pool
    numbers: NDArray[np.int64]


def frames_to_search(options: SampleOptions, per_unit: int) -> int:
    """On how many of a unit's frames the model is run at most."""
    return options.search or max(20 * per_unit, 60)


def wanted_classes(wanted: Filter, names: Mapping[int, str]) -> list[int]:
    class_id = class_number(wanted.class_name, names)
    return sorted(names) if class_id is None else [class_id]


def parts_by_unit(pools: Sequence[Pool], units: Units) -> dict[str, list[_Part]]:
    parts = defaultdict(list)
    for pool in pools:
        numbers = np.arange(len(pool.frames)) if pool.numbers is None else np.sort(pool.numbers)
        if not units.by_image.get(pool.source_id):
            parts[units.of(pool.source_id).unit_id].append(_Part(pool, numbers))
            continue
        own = defaultdict(list)
        for index in numbers.tolist():
            own[units.of(pool.source_id, pool.frames.name_of(index)).unit_id].append(index)
        for unit_id, indices in own.items():
            parts[unit_id].append(_Part(pool, np.array(indices)))
    return parts


def sample_steps(
    detector: "Detector",
    pools: Sequence[Pool],
    units: Units,
    per_unit: int,
    options: SampleOptions,
    wanted: Filter,
    seed: int,
) -> Generator[Progress, None, Sample]:
    """Frames are tried in random order, and a unit's sources take turns.

    A frame gives at most one detection of each class.
    """
    names = dict(detector.info.class_names)
    for table in (pool.table for pool in pools if pool.table is not None):
        names |= {class_id: name for class_id, name in table.class_names.items() if name}
    tracks = (pool.table.rows["track_id"] for pool in pools if pool.table is not None)
    if wanted.track is not None and not any((ids >= 0).any() for ids in tracks):
        raise bad_setting("--track needs a file with track ids: name it with --detections.")
    classes, parts = wanted_classes(wanted, names), parts_by_unit(pools, units)
    sample = Sample({pool.source_id: [] for pool in pools}, n_units=len(parts))
    images = set[tuple[int, str]]()
    for done, own in enumerate(parts.values()):
        unit = _UnitSampler(detector, own, names, wanted, seed, sample, images)
        for class_id in classes:
            count = 0
            for part, index in unit.candidates(class_id, frames_to_search(options, per_unit)):
                yield Progress("sampling", done / len(parts))
                count += unit.take(part.pool, index, class_id, options.min_gap)
                if count == per_unit:
                    break
            else:
                sample.short[names[class_id]] = sample.short.get(names[class_id], 0) + 1
        for part in own:
            part.pool.frames.close()
    if sample.unreadable and not len(sample):
        raise sample.unreadable[0]
    for targets in sample.targets.values():
        targets.sort(key=lambda target: (target[0], target[1].class_id))
    return sample


@dataclass
class _UnitSampler:
    detector: "Detector"
    parts: Sequence[_Part]
    names: Mapping[int, str]
    wanted: Filter
    seed: int
    sample: Sample
    taken_images: set[tuple[int, str]]
    """The class and the pixels' hash of what any unit has taken from images."""
    taken_frames: set[tuple[int, str]] = field(default_factory=set)
    times: dict[tuple[str, int], list[float]] = field(default_factory=lambda: defaultdict(list))
    seen: dict[tuple[str, int], tuple[str, list[Detection]]] = field(default_factory=dict)

    def _rng(self, pool: Pool, *more: int) -> np.random.Generator:
        """A source gives the same draw whichever other sources there are."""
        name = zlib.crc32(pool.frames.name.encode(errors="replace"))
        return np.random.default_rng([self.seed, name, *more])

    def candidates(self, class_id: int, search: int) -> Iterator[tuple[_Part, int]]:
        """Classes share the order in which frames are searched, so that each is detected once."""

        def in_turns(parts: Sequence[_Part]) -> Iterator[tuple[_Part, int]]:
            turns = zip_longest(*(self._shuffled(part, class_id, search) for part in parts))
            return filter(None, chain.from_iterable(turns))

        without_table = [part for part in self.parts if part.pool.table is None]
        searched = {
            (part.pool.source_id, index) for part, index in islice(in_turns(without_table), search)
        }
        for part, index in in_turns(self.parts):
            if part.pool.table is not None or (part.pool.source_id, index) in searched:
                yield part, index

    def _shuffled(self, part: _Part, class_id: int, search: int) -> Iterator[tuple[_Part, int]]:
        table, order = part.pool.table, self._rng(part.pool).permutation(part.numbers)
        if table is None:
            order = order[:search]
        else:
            order = order[np.isin(order, table.frames[self._passing(table, class_id)])]
        return ((part, int(index)) for index in order)

    def _passing(self, table: DetectionTable, class_id: int) -> NDArray[np.bool_]:
        is_of_class = table.rows["class_id"] == class_id
        return np.asarray(passing(self.wanted, table, self.names) & is_of_class)

    def take(self, pool: Pool, index: int, class_id: int, min_gap: float) -> bool:
        """Add one of the frame's detections of this class to the sample, if it may give one."""
        times, time = self.times[pool.source_id, class_id], _seconds(pool.frames, index)
        is_image = pool.frames.kind == "images"
        if not is_image and any(abs(time - other) < min_gap - _ROUNDING for other in times):
            return False
        pixels, found = self._look_at(pool, index)
        places = np.flatnonzero(self._passing(DetectionTable.of("", enumerate(found)), class_id))
        if not len(places):
            return False
        taken = self.taken_images if is_image else self.taken_frames
        if (class_id, pixels) in taken:
            self.sample.n_copies += 1
            return False
        taken.add((class_id, pixels))
        times.append(time)
        chosen = found[self._rng(pool, index, class_id).choice(places)]
        self.sample.targets[pool.source_id].append((index, chosen))
        return True

    def _look_at(self, pool: Pool, index: int) -> tuple[str, list[Detection]]:
        """The hash of the frame's pixels, and its detections. A damaged frame has none."""
        key = pool.source_id, index
        if key not in self.seen:
            try:
                frame = pool.frames[index]
            except ExplainError as error:
                if error.code is not ErrorCode.MISSING_DATA:
                    raise
                self.sample.unreadable.append(error)
                return self.seen.setdefault(key, ("", []))
            table = pool.table
            self.sample.n_searched += table is None
            found = self.detector.detect(frame) if table is None else table.on_frame(index)
            self.seen[key] = frame_sha1(frame), found
        return self.seen[key]


def _seconds(frames: Frames, index: int) -> float:
    milliseconds = frames.timestamp_ms(index)
    return index / (frames.fps or _USUAL_FPS) if milliseconds is None else milliseconds / 1000
