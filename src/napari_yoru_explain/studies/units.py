"""Which animal, pair or cage each frame shows. Statistics count these units, and not frames."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.export.wording import counted, listed
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.header import SourceRecord

_COLUMNS = ("video", "unit_id")
_MISSING = ("na", "n/a", "#n/a", "nan")


class Member(BaseModel, frozen=True):
    """A video's or an image's unit, and its groups by the title of their column."""

    unit_id: str
    groups: dict[str, str] = {}
    is_assumed: bool = False


class Units(BaseModel, frozen=True):
    by_source: dict[str, Member]
    by_image: dict[str, dict[str, Member]] = {}
    """For the images that differ from their source: by source id, and then by name."""
    columns: list[str] = []
    """The titles of the table's other columns."""
    notes: list[str] = []
    """What was assumed, and what the user should check."""

    def of(self, source_id: str, image_name: str | None = None) -> Member:
        return self.by_image.get(source_id, {}).get(image_name or "") or self.by_source[source_id]

    def cells(self, source_id: str) -> dict[str, Any]:
        """What a run's manifest records of a source's units. A mere default is not recorded."""
        member, images = self.by_source[source_id], self.by_image.get(source_id, {})
        return {
            "unit_id": None if member.is_assumed else member.unit_id,
            "image_units": {name: one.unit_id for name, one in images.items()} or None,
        }


class Place(NamedTuple):
    """A source, or one of its images."""

    source_id: str
    image_name: str | None = None


class VideoNames:
    """Finds what a table's `video` cell means. No path that a table names is ever opened."""

    def __init__(self, records: Sequence[SourceRecord], images: Mapping[str, Sequence[str]] = {}):
        self._ids = {_plain_id(record.source_id): Place(record.source_id) for record in records}
        self._by_name: dict[str, list[tuple[Place, list[str]]]] = defaultdict(list)
        for record in records:
            path = _parts(record.path or record.label)
            self._add(Place(record.source_id), path)
            for name in images.get(record.source_id, ()) if record.kind == "images" else ():
                self._add(Place(record.source_id, name), path + _parts(name))

    def _add(self, place: Place, path: list[str]) -> None:
        for name in {path[-1], Path(path[-1]).stem} if path else ():
            self._by_name[name].append((place, path))

    def find(self, written: str) -> tuple[list[Place], int]:
        """The best matches, and how many parts of the path agree from its end."""
        if place := self._ids.get(_plain_id(written)):
            return [place], 1
        parts = _parts(written)
        named = self._by_name.get(parts[-1], []) if parts else []
        fits = {place: 1 + _shared_ending(parts[:-1], path[:-1]) for place, path in named}
        best = max(fits.values(), default=0)
        return [place for place, fit in fits.items() if fit == best], best


def _plain_id(source_id: str) -> str:
    return re.sub(r"-0+(?=\d)", "-", source_id.strip().lower())


def _parts(path: str) -> list[str]:
    """Windows' "Copy as path" adds the quotes."""
    parts = re.split(r"[\\/]", _comparable(path.strip().strip('"')))
    return [part for part in parts if part not in ("", ".", "..")]


def _comparable(text: str) -> str:
    """Without letter case, and with one form of accents and of full-width digits."""
    return unicodedata.normalize("NFKC", text).casefold()


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))


def image_names(sources: Mapping[str, Frames]) -> dict[str, list[str]]:
    """The names of the images of each source that has any."""
    return {
        source_id: [frames.name_of(index) for index in range(len(frames))]
        for source_id, frames in sources.items()
        if frames.kind == "images"
    }


def assign_units(
    records: Sequence[SourceRecord],
    images: Mapping[str, Sequence[str]],
    table: Path | None = None,
    encoding: str = "utf-8",
    *,
    each_image: bool = False,
) -> Units:
    """Units as the table gives them. Any other video is a unit, and so is a folder of images."""
    given: dict[Place, Member] = {}
    columns, notes = list[str](), list[str]()
    if table is not None:
        given, columns, notes = _read_table(table, VideoNames(records, images), encoding)
    by_image: dict[str, dict[str, Member]] = defaultdict(dict)
    for place in given:
        if place.image_name is not None:
            by_image[place.source_id][place.image_name] = given[place]

    namer, by_source = _Namer(member.unit_id for member in given.values()), {}
    unnamed_videos, n_loose = list[str](), 0
    for record in records:
        source_id = record.source_id
        member = given.get(Place(source_id))
        if member is None:
            saved = {name: Member(unit_id=one) for name, one in (record.image_units or {}).items()}
            by_image[source_id] = saved | by_image[source_id]
        if member is None and record.unit_id:
            member = Member(unit_id=record.unit_id)
        if member is None and record.kind not in ("image", "images"):
            unnamed_videos.append(record.label)
            member = namer.assume(source_id, record.label)
        elif member is None:
            own = by_image[source_id]
            loose = [name for name in images.get(source_id, ()) if name not in own]
            n_loose += len(loose)
            if each_image:
                own |= {name: namer.assume((source_id, name), name) for name in loose}
            folder = Path(record.path or record.label)
            folder = folder.parent if record.kind == "image" else folder
            member = namer.assume(folder, folder.name or record.label)
        by_source[source_id] = member

    notes += _assumptions(table, unnamed_videos, n_loose, each_image=each_image)
    notes += _copies(records, by_source)
    return Units(by_source=by_source, by_image=by_image, columns=columns, notes=notes)


class _Namer:
    """Names the units that are assumed, so that none takes the name of another."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._tried = Counter[str]()
        self._members: dict[object, Member] = {}

    def assume(self, key: object, label: str) -> Member:
        if key not in self._members:
            name = label
            while name in self._taken:
                self._tried[label] += 1
                name = f"{label} ({self._tried[label] + 1})"
            self._taken.add(name)
            self._members[key] = Member(unit_id=name, is_assumed=True)
        return self._members[key]


def _read_table(
    path: Path, names: VideoNames, encoding: str
) -> tuple[dict[Place, Member], list[str], list[str]]:
    """Each place's member, the titles of the groups' columns, and notes."""
    sheet = Sheet(path, _COLUMNS, encoding)
    others = {title: name for name, title in sheet.titles.items() if name not in _COLUMNS}
    groups = {title: _one_spelling(sheet.texts(name)) for title, name in others.items()}
    videos, units = sheet.texts("video"), _one_spelling(sheet.texts("unit_id"))
    sheet.refuse(
        "video",
        [bool(unit) and not video.strip() for video, unit in zip(videos, units, strict=True)],
        "the name of a video",
    )
    rows: dict[Place, list[tuple[int, int]]] = defaultdict(list)
    for row, video in enumerate(videos):
        places, fit = names.find(video)
        if len(places) > 1 and fit == len(_parts(video)):
            raise bad_data(
                f"{path}, line {sheet.line(row)}: {len(places)} sources or images are called "
                f"{video.strip()}. Write its folder too."
            )
        if len(places) == 1 and units[row]:
            rows[places[0]].append((fit, row))

    def member_of(row: int) -> Member:
        known = {title: cells[row] for title, cells in groups.items() if cells[row]}
        return Member(unit_id=units[row], groups=known)

    given, used, moved = {}, set(), []
    for place, found in rows.items():
        best = max(fit for fit, _ in found)
        first, *again = (row for fit, row in found if fit == best)
        given[place] = member_of(first)
        if other := next((row for row in again if member_of(row) != given[place]), None):
            raise bad_data(
                f"{path}, lines {sheet.line(first)} and {sheet.line(other)}: "
                f"{videos[first].strip()} is named twice, with different units or groups."
            )
        used |= {first, *again}
        if best < len(_parts(videos[first])):
            moved.append(videos[first].strip())
    if not given:
        raise bad_data(
            f"{path} gives a unit to none of the sources. In its column video, write a file name, "
            "a full path or a source id such as src-001."
        )
    notes = []
    if unused := [one.strip() for row, one in enumerate(videos) if units[row] and row not in used]:
        notes.append(f"{path.name} also names what is no source here: {listed(unused)}.")
    if moved:
        notes.append(f"These paths of {path.name} match only by their end: {listed(moved)}.")
    columns = [title for title in groups if any(title in one.groups for one in given.values())]
    return given, columns, notes


def _one_spelling(texts: Iterable[str]) -> list[str]:
    """Cells that differ only in case or spacing get the first one's spelling. NA is empty."""
    spellings = dict.fromkeys(_MISSING, "")
    tidy = (re.sub(r"[\s\x00-\x1f]+", " ", text).strip() for text in texts)
    return [spellings.setdefault(_comparable(text), text) for text in tidy]


def _assumptions(
    table: Path | None, videos: Sequence[str], n_loose: int, *, each_image: bool
) -> list[str]:
    notes = []
    if videos and table is None:
        notes.append("There is no units table, so each video was assumed to be one unit.")
    elif videos and table is not None:
        notes.append(
            f"{table.name} gives no unit for {listed(videos)}, so each of those was assumed to be "
            "a unit of its own."
        )
    if n_loose and each_image:
        notes.append(
            f"Loose images have no known unit. As was asked, each of the {n_loose:,} was assumed "
            "to be a unit of its own. If some show the same animals, the intervals are too narrow."
        )
    elif n_loose:
        notes.append(
            f"Loose images have no known unit ({counted(n_loose, 'image')} here). They may show "
            "the same animals, so those of one folder were assumed to be one unit."
        )
    return notes


def _copies(records: Sequence[SourceRecord], members: Mapping[str, Member]) -> list[str]:
    by_content: dict[str, dict[str, str]] = defaultdict(dict)
    for record in records:
        if record.quick_id and record.kind == "video":
            by_content[record.quick_id][members[record.source_id].unit_id] = record.label
    return [
        f"{listed(list(labels.values()))} are copies of one file, yet count as different units. "
        "That makes the intervals too narrow."
        for labels in by_content.values()
        if len(labels) > 1
    ]
