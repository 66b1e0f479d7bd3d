"""Find the detections that a command works on."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_yoru_explain.cli.console import progress_bar, say
from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_setting
from napari_yoru_explain.core.files import refuse_existing
from napari_yoru_explain.core.settings import (
    DetectorOptions,
    Filter,
    SampleOptions,
    SourceOptions,
    class_number,
)
from napari_yoru_explain.runs.selection import parse_frames, passing
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import open_frames
from napari_yoru_explain.sources.project import model_file
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import write_detections

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector


class Choice(NamedTuple):
    frames: str | None
    every: int
    number: int | None
    wanted: Filter
    box: str | None = None
    units: Path | None = None
    sampling: SampleOptions = SampleOptions()


def load(model: Path, options: DetectorOptions, encoding: str) -> "Detector":
    from napari_yoru_explain.detectors.devices import why_on_cpu
    from napari_yoru_explain.detectors.loading import load_detector

    detector = load_detector(model_file(model, encoding), options)
    if options.device == "auto" and detector.info.device == "cpu":
        say(why_on_cpu())
    return detector


def open_as(source: Path, reading: SourceOptions) -> Frames:
    """The frames as the options say, with a progress bar if all must be decoded first."""
    with progress_bar() as bar:
        task = bar.add_task(f"Numbering the frames of {source.name}", total=1, visible=False)
        frames = open_frames(
            source,
            **reading.model_dump(exclude={"encoding"}),
            on_progress=lambda share: bar.update(task, completed=share, visible=True),
        )
    say(frames.note)
    return frames


def detect(
    source: Path,
    model: Path,
    out: Path,
    listed: str | None,
    every: int,
    options: DetectorOptions,
    reading: SourceOptions,
) -> None:
    refuse_existing(out)
    frames = open_as(source, reading)
    numbers = parse_frames(listed, len(frames), every)
    detector = load(model, options, reading.encoding)
    with progress_bar() as bar:
        tracked = bar.track(numbers, description="Detecting")
        found = ((index, one) for index in tracked for one in detector.detect(frames[index]))
        count = write_detections(out, found, frames)
    say(f"{count} detections on {len(numbers)} frames.")
    print(out)


def targets(
    detector: "Detector",
    frames: Frames,
    numbers: Sequence[int],
    table: DetectionTable | None,
    choice: Choice,
    unreadable: list[ExplainError],
) -> Iterator[tuple[int, Detection]]:
    """The chosen detections of the file, or of the model. A damaged frame is noted and passed."""
    names = {**detector.info.class_names, **(table.class_names if table else {})}
    class_id = class_number(choice.wanted.class_name, names)
    if choice.box is not None:
        if class_id is None or choice.number is not None or table is not None:
            raise bad_setting("--box needs --class, and goes without --detection and --detections.")
        sought = Detection(_box(choice.box), math.nan, class_id, names.get(class_id, ""))
        yield from ((index, sought) for index in numbers)
        return
    if choice.wanted.track is not None and (table is None or (table.rows["track_id"] < 0).all()):
        raise bad_setting("--track needs a file with track ids: name it with --detections.")
    most = 0
    with progress_bar() as bar:
        for index in bar.track(numbers, description=f"Finding detections in {frames.name}"):
            try:
                found = detector.detect(frames[index]) if table is None else table.on_frame(index)
            except ExplainError as error:
                if error.code is not ErrorCode.MISSING_DATA:
                    raise
                unreadable.append(error)
                continue
            most = max(most, len(found))
            mask = passing(choice.wanted, DetectionTable.of("", enumerate(found)), names)
            for number, (one, passes) in enumerate(zip(found, mask, strict=True)):
                if passes and choice.number in (None, number):
                    yield index, one
    if choice.number is not None and choice.number >= most and not unreadable:
        raise bad_setting(
            f"There is no detection {choice.number}, counted from 0: no chosen frame of "
            f"{frames.name} has more than {most}."
        )


def _box(text: str) -> Box:
    with suppress(TypeError, ValueError):
        box = Box(*map(float, text.split(",")))
        if all(0 < side < math.inf for side in box.size):
            return box
    raise bad_setting(f"{text!r} is no box: write X1,Y1,X2,Y2 in pixels, top left first.")
