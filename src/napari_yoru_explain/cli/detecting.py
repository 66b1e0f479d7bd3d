"""Find the detections that a command works on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_yoru_explain.cli.console import progress_bar, say
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_setting
from napari_yoru_explain.core.files import refuse_existing
from napari_yoru_explain.core.settings import DetectorOptions, Filter, SourceOptions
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


def load(model: Path, options: DetectorOptions) -> "Detector":
    from napari_yoru_explain.detectors.loading import load_detector

    return load_detector(model_file(model), options)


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
    frames = open_frames(source).flipped(reading.flip)
    numbers, detector = parse_frames(listed, len(frames), every), load(model, options)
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
    choice.wanted.class_id(names)
    if choice.wanted.track is not None and (table is None or (table.rows["track_id"] < 0).all()):
        raise bad_setting("--track needs a file with track ids: name it with --detections.")
    most = 0
    with progress_bar() as bar:
        for index in bar.track(numbers, description=f"Finding detections in {frames.name}"):
            try:
                frame = frames[index] if table is None else None
            except ExplainError as error:
                unreadable.append(error)
                continue
            found = table.on_frame(index) if table is not None else detector.detect(frame)  # type: ignore[arg-type]
            most = max(most, len(found))
            mask = (
                passing(
                    choice.wanted, DetectionTable.of("", ((index, one) for one in found)), names
                )
                if found
                else []
            )
            for number, (one, passes) in enumerate(zip(found, mask, strict=True)):
                if passes and choice.number in (None, number):
                    yield index, one
    if choice.number is not None and choice.number >= most and not unreadable:
        raise bad_setting(
            f"There is no detection {choice.number}, counted from 0: no chosen frame of "
            f"{frames.name} has more than {most}."
        )
