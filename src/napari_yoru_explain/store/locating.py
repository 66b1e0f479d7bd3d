"""Find a run's model and sources again, and make sure that they are the ones it was made from."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data
from napari_yoru_explain.core.files import is_network_path, quick_id, relocate, sha256
from napari_yoru_explain.core.frames import Frame, frame_has_hash
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_frames
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header, SourceRecord, file_name
from napari_yoru_explain.store.reading import SavedRun
from napari_yoru_explain.store.rows import Request

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Whereabouts:
    """What the user says about where a run's files are now."""

    videos: tuple[Path, ...] = ()
    """Each is used for the source that it turns out to be."""
    model: Path | None = None
    allow_network: bool = False
    """Whether a network share that the run names may be contacted."""

    @classmethod
    def of(
        cls,
        video: PathLike | Sequence[PathLike] | None = None,
        model: PathLike | None = None,
        allow_network: bool = False,
    ) -> "Whereabouts":
        videos = [video] if isinstance(video, str | os.PathLike) else video or ()
        return cls(tuple(map(Path, videos)), None if model is None else Path(model), allow_network)


AS_RECORDED = Whereabouts()


class OnNetworkError(ExplainError):
    """A file was not looked for, because its path names another machine."""


def find_model(run: SavedRun, where: Whereabouts = AS_RECORDED) -> Path:
    model = run.header.model
    if not model.weights:
        raise bad_data(f"{run.folder} was not made from a model file: pass its detector.")

    def is_it(path: Path) -> bool:
        return path.is_file() and model.sha256 in (None, sha256(path))

    if where.model is not None:
        return _first(run, [where.model], is_it)
    found = _recorded(run, model.weights, model.relative_path, where)
    return _first(run, found or _absent(run, model.weights, "--model", where), is_it)


def find_source(run: SavedRun, record: SourceRecord, where: Whereabouts = AS_RECORDED) -> Path:
    if record.kind == "layer":
        raise bad_data(f"{run.folder} was made from the layer {record.name}, not from a file.")
    written = record.path or record.source_id
    given = list(where.videos)
    if len(run.header.sources) > 1:  # what was given may be meant for another of them
        is_known_by_id = bool(record.quick_id or record.sha256)
        given = [
            path
            for path in given
            if is_source(record, path) and (is_known_by_id or path.name == file_name(written))
        ]
    found = given or _recorded(run, written, record.relative_path, where)
    found = found or _absent(run, written, "--video", where)
    return _first(run, found, lambda path: is_source(record, path))


def located(run: SavedRun, where: Whereabouts = AS_RECORDED) -> Header:
    """The run's header, with the paths that its model and sources have now, if they are found."""
    header, inputs = run.header, []
    with suppress(ExplainError):
        header = header.but(model=header.model.but(weights=str(find_model(run, where))))
    for record in header.manifest.inputs:
        with suppress(ExplainError):
            record = record.but(path=str(find_source(run, record, where)))
        inputs.append(record)
    return header.but(inputs=tuple(inputs))


def is_source(record: SourceRecord, path: Path) -> bool:
    """Whether this file is the recorded one. A folder's images are checked one by one, later."""
    if not (record.quick_id or record.sha256):
        return path.exists()
    if not path.is_file() or record.size not in (None, path.stat().st_size):
        return False
    return quick_id(path) == record.quick_id if record.quick_id else sha256(path) == record.sha256


def _recorded(run: SavedRun, written: str, relative: str | None, where: Whereabouts) -> list[Path]:
    found = [relocate(one, run.folder) for one in (relative, written) if one]
    if where.allow_network and is_network_path(written) and os.path.exists(written):  # noqa: PTH110
        found.append(Path(written))
    return list(filter(None, found))


def _absent(run: SavedRun, written: str, option: str, where: Whereabouts) -> list[Path]:
    start = f"{run.folder} was made from {written}"
    if is_network_path(written) and not where.allow_network:
        raise OnNetworkError(
            ErrorCode.MISSING_DATA,
            f"{start}, on a network share. Another machine is never contacted just because a "
            f"file names it: accept the path (--allow-network), or point to the file ({option}).",
        )
    raise bad_data(f"{start}, which cannot be found: say where it is now ({option}).")


def _first(run: SavedRun, found: Sequence[Path], is_it: Callable[[Path], bool]) -> Path:
    for path in found:
        if is_it(path):
            return Path(os.path.normpath(path.absolute()))
    if not found[0].exists():
        raise bad_data(f"{found[0]} cannot be read: there is no such file or folder.")
    raise _mismatch(
        f"{os.path.normpath(found[0])} is not the file that {run.folder.name} was made from: it "
        "has changed, or is another."
    )


def _mismatch(message: str) -> ExplainError:
    return ExplainError(ErrorCode.FRAME_MISMATCH, message)


@dataclass(frozen=True)
class RunSource:
    """A source's frames as its run reads them. It never gives other pixels than were asked for."""

    record: SourceRecord
    frames: Frames

    @classmethod
    def at(cls, record: SourceRecord, path: Path) -> "RunSource":
        frames = open_frames(
            path,
            v_flip=record.v_flip,
            h_flip=record.h_flip,
            follow_colour_tags=record.follow_colour_tags,
            scale_to_8_bit=record.scale_to_8_bit,
        )
        return cls(record, frames)

    @classmethod
    def find(cls, run: SavedRun, source_id: str, where: Whereabouts = AS_RECORDED) -> "RunSource":
        record = run.header.sources[source_id]
        return cls.at(record, find_source(run, record, where))

    def request(self, event_id: str, index: int, detection: Detection) -> Request:
        """A request that will know its image again."""
        frames, request = self.frames, Request(event_id, self.record.source_id, index, detection)
        if frames.kind != "images" or not 0 <= index < len(frames):
            return request
        file = frames.file_of(index)
        image_id = quick_id(file) if file is not None and file.is_file() else None
        return replace(request, image_name=frames.name_of(index), image_id=image_id)

    def requested_frame(self, request: Request) -> tuple[int, Frame]:
        """The number that the frame has now, and its pixels."""
        index, frames = request.frame_index, self.frames
        if self.record.kind == "images" and request.image_name is not None:
            found = self._number_of_image(request.image_name, index)
            if found is None:
                raise bad_data(f"{frames.path} no longer holds the image {request.image_name}.")
            index = found
        if not 0 <= index < len(frames):
            raise bad_data(f"{frames.name} has no frame {index}: it has {len(frames)}.")
        frame, file = frames[index], frames.file_of(index)
        if file is not None and frames.kind != "layer":
            if not file.exists():
                raise bad_data(f"{file} cannot be read: it is no longer there.")
            changed = request.image_id is not None and quick_id(file) != request.image_id
            if changed or (file == frames.path and not is_source(self.record, file)):
                raise _mismatch(f"{file} has changed since its detections were chosen.")
        return index, frame

    def number_of(self, event: Event) -> int | None:
        """The number that the event's frame has now. None if its image is gone."""
        row, frames = event.row, self.frames
        if frames.kind != "images" or self.record.kind == "image" or not row.source_path:
            return row.frame_index if row.frame_index < len(frames) else None
        if row.image_name is not None:
            return self._number_of_image(row.image_name, row.frame_index)
        numbers = self._numbers_by_file_name.get(file_name(row.source_path), [])
        return row.frame_index if row.frame_index in numbers else next(iter(numbers), None)

    def renumbered(self, events: Sequence[Event]) -> list[Event]:
        """The events whose frames are still there, under the numbers that those have now."""
        numbers = ((event, self.number_of(event)) for event in events)
        return [
            event
            if number == event.frame_index
            else replace(event, row=replace(event.row, frame_index=number))
            for event, number in numbers
            if number is not None
        ]

    def frame_of(self, event: Event) -> Frame:
        """Refuses to pair a map with other pixels than it was measured on.

        A video is known by its file's id alone, since decoders differ in the last bit.
        """
        index, expected = self.number_of(event), event.row.frame_sha1
        frame = None if index is None else self.frames[index]
        is_checked = self.frames.kind != "video" and expected is not None
        if frame is None or (is_checked and not frame_has_hash(frame, expected or "")):
            name = event.row.image_name or f"Frame {event.frame_index}"
            what = "is gone" if frame is None else "has changed"
            raise _mismatch(f"{name} of {self.frames.name} {what} since {event.event_id} was made.")
        return frame

    def _number_of_image(self, name: str, before: int) -> int | None:
        is_in_place = 0 <= before < len(self.frames) and self.frames.name_of(before) == name
        return before if is_in_place else self._numbers.get(name)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {self.frames.name_of(index): index for index in range(len(self.frames))}

    @cached_property
    def _numbers_by_file_name(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for index in range(len(self.frames)):
            numbers.setdefault(file_name(str(self.frames.file_of(index))), []).append(index)
        return numbers
