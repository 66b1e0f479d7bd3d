"""Make the empty arena of a source."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.errors import ErrorCode, ExplainError
from napari_yoru_explain.core.progress import Progress, part_of
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.arena import (
    INPAINTED,
    MEDIAN_FRAMES,
    Arena,
    Seen,
    given_arena,
    median_arena,
)
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.images import ImageFrames
from napari_yoru_explain.sources.made_frames import MadeFrames
from napari_yoru_explain.store.event import Event


def is_recording(frames: Frames) -> bool:
    """Whether the frames may come from one camera. A folder's images often do not."""
    return not isinstance(frames, ImageFrames | MadeFrames)


def evenly(count: int, wanted: int) -> list[int]:
    """At most `wanted` of so many numbers, from the first to the last."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()  # type: ignore[no-any-return]


def detected(
    detector: Detector, frames: Frames, numbers: Iterable[int]
) -> Iterator[tuple[int, Seen | ExplainError]]:
    """Each of these frames with its detections, or with the reason why it cannot be read."""
    for index in numbers:
        try:
            frame = frames[index]
        except ExplainError as error:
            if error.code is not ErrorCode.MISSING_DATA:
                raise
            yield index, error
        else:
            yield index, Seen(frame, detector.detect(frame))


def stored_arena(events: Iterable[Event]) -> Arena | None:
    """The given picture, as one of these events has stored it."""
    for event in events:
        with suppress(ExplainError):
            if event.row.arena_kind == "given":
                return Arena("given", event.arena_picture())
    return None


def arena_steps(
    detector: Detector, frames: Frames, picture: Path | None = None
) -> Generator[Progress, None, Arena]:
    """The given picture, or else a video's median, or else inpainting."""
    if picture is not None:
        arena = given_arena(picture, frames.flip)
        arena.check_fits(frames.shape)
        return arena
    if not is_recording(frames) or len(frames) == 1:
        return INPAINTED
    numbers, samples = evenly(len(frames), MEDIAN_FRAMES), []
    for done, (_, seen) in enumerate(detected(detector, frames, numbers)):
        yield Progress("empty arena", done / len(numbers) / 2)
        if isinstance(seen, Seen):
            samples.append(seen)
    return (yield from part_of(median_arena(samples), "empty arena", 1, 2))
