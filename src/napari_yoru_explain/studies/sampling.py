"""Draw detections for each class and unit, with a seed, and without detecting whole videos."""

import zlib
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat, zip_longest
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
    n_full: dict[str, int] = field(default_factory=dict)
    """For each class that was sought, the units that gave as many detections as were wanted."""
    n_units: int = 0
    n_copies: int = 0
    unreadable: list[ExplainError] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.targets.values()))

    @property
    def notes(self) -> list[str]:
        notes = [
            f"The class {name} has fewer detections than were wanted in {self.n_units - count} of "
            f"{counted(self.n_units, 'unit')}."
            for name, count in self.n_full.items()
            if count < self.n_units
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


def wanted_classes(wanted: Filter, names: Mapping[int, str], *, are_unlisted: bool) -> list[int]:
    """Where the model lists no classes, one that has not been seen yet is no error."""
    if are_unlisted and wanted.class_name is not None:
        name = wanted.class_name.casefold()
        return [one for one in names if name in (names[one].casefold(), str(one))]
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
    # A plain function does not list its classes, so they are learnt from the searched frames.
    are_unlisted = not detector.info.class_names
    parts, others = parts_by_unit(pools, units), wanted.but(class_name=None)
    sample = Sample({pool.source_id: [] for pool in pools}, n_units=len(parts))
    images, search = set[tuple[int, str]](), frames_to_search(options, per_unit)
    for done, own in enumerate(parts.values()):
        unit = _UnitSampler(detector, own, others, seed, sample, images)
        progress = Progress("sampling", done / len(parts))
        for part, index in unit.searched(search) if are_unlisted else ():
            yield progress
            _, found = unit.look_at(part.pool, index)
            names |= {one.class_id: one.class_text for one in found}
        for class_id in wanted_classes(wanted, names, are_unlisted=are_unlisted):
            count = 0
            for part, index in unit.candidates(class_id, search):
                yield progress
                count += unit.take(part.pool, index, class_id, options.min_gap)
                if count == per_unit:
                    break
            name = names[class_id]
            sample.n_full[name] = sample.n_full.get(name, 0) + (count == per_unit)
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

    def searched(self, search: int) -> Iterator[tuple[_Part, int]]:
        """The frames that the model may be run on. Classes share them, so each is detected once."""
        parts = (part for part in self.parts if part.pool.table is None)
        return islice(_in_turns((part, self._order(part)[:search]) for part in parts), search)

    def candidates(self, class_id: int, search: int) -> Iterator[tuple[_Part, int]]:
        """The frames to try for this class, in order."""
        allowed = defaultdict(list)
        for part, index in self.searched(search):
            allowed[part.pool.source_id].append(index)

        def order_of(part: _Part) -> Iterable[int]:
            if (table := part.pool.table) is None:
                return allowed[part.pool.source_id]
            order = self._order(part)
            return order[np.isin(order, table.frames[self._passing(table, class_id)])]

        return _in_turns((part, order_of(part)) for part in self.parts)

    def _order(self, part: _Part) -> NDArray[np.int64]:
        return self._rng(part.pool).permutation(part.numbers)

    def _passing(self, table: DetectionTable, class_id: int) -> NDArray[np.bool_]:
        return np.asarray(passing(self.wanted, table) & (table.rows["class_id"] == class_id))

    def take(self, pool: Pool, index: int, class_id: int, min_gap: float) -> bool:
        """Add one of the frame's detections of this class to the sample, if it may give one."""
        times, time = self.times[pool.source_id, class_id], _seconds(pool.frames, index)
        is_image = pool.frames.kind == "images"
        if not is_image and any(abs(time - other) < min_gap - _ROUNDING for other in times):
            return False
        pixels, found = self.look_at(pool, index)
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

    def look_at(self, pool: Pool, index: int) -> tuple[str, list[Detection]]:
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


def _in_turns(queues: Iterable[tuple[_Part, Iterable[int]]]) -> Iterator[tuple[_Part, int]]:
    turns = zip_longest(*(zip(repeat(part), map(int, numbers)) for part, numbers in queues))
    return filter(None, chain.from_iterable(turns))


def _seconds(frames: Frames, index: int) -> float:
    milliseconds = frames.timestamp_ms(index)
    return index / (frames.fps or _USUAL_FPS) if milliseconds is None else milliseconds / 1000
