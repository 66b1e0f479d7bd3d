"""Decode a whole video in order to learn which frames it has, and remember that."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import av
import numpy as np
import platformdirs
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.sources.frames import OnProgress
from napari_yoru_explain.sources.video_file import Threads, decode, open_video, stored_packets
from napari_yoru_explain.sources.video_syntax import Numbered

_LAYOUT = 1  # of the remembered files
_PACKETS_BETWEEN_REPORTS = 16


@dataclass(frozen=True, eq=False)
class Survey:
    """What decoding in order gave. Each array has an entry for each frame."""

    packets: NDArray[np.int64]
    """The number of its packet."""
    checksums: NDArray[np.int64]
    is_resized: NDArray[np.bool_]
    """Whether its size is not the first frame's."""
    is_damaged: NDArray[np.bool_]
    """Whether it was patched up, or was the last before a packet that did not decode."""


def checksum(frame: Any) -> int:
    """Give the CRC of a decoded frame's samples, without the padding of its rows."""
    layout = frame.format
    bits = layout.components[0].bits if layout.is_planar else layout.padded_bits_per_pixel
    value = 0
    for plane in frame.planes:
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
        value = zlib.crc32(rows[:, : plane.width * -(-bits // 8)].tobytes(), value)
    return value


def survey_video(path: Path, packet_count: int, on_progress: OnProgress | None) -> Survey:
    # Several threads patch up a damaged frame differently each time, so they only serve without.
    return next(
        survey
        for threads in ("AUTO", "NONE")
        if (survey := _survey(path, threads, packet_count, on_progress)) is not None
    )


def _survey(
    path: Path, threads: Threads, packet_count: int, on_progress: OnProgress | None
) -> Survey | None:
    """Give None at the first damage, unless there is a single thread."""
    rows: list[tuple[int, int, int, int]] = []
    damaged: list[int] = []

    def reported(container: Any) -> Iterator[Numbered]:
        for number, packet in enumerate(stored_packets(container)):
            if on_progress and number % _PACKETS_BETWEEN_REPORTS == 0:
                on_progress(number / packet_count)
            yield number, packet

    with open_video(path, threads) as container:
        for frame in decode(container, reported(container), lambda: damaged.append(len(rows) - 1)):
            if frame.is_corrupt:
                damaged.append(len(rows))
            if damaged and threads != "NONE":
                break
            rows.append((frame.pts or 0, checksum(frame), frame.width, frame.height))
    if damaged and threads != "NONE":
        return None
    if on_progress:
        on_progress(1.0)
    table = np.array(rows, np.int64).reshape(-1, 4)
    sizes = table[:, 2:]
    is_damaged = np.isin(np.arange(len(table)), np.maximum(damaged, 0))
    return Survey(table[:, 0], table[:, 1], (sizes != sizes[:1]).any(1), is_damaged)


class SurveyFile:
    """Where the survey of one video is kept, for as long as the video and FFmpeg stay the same."""

    def __init__(self, video: Path, packet_count: int) -> None:
        stat = video.stat()
        state = stat.st_size, stat.st_mtime_ns, packet_count
        identity = ascii((_LAYOUT, av.ffmpeg_version_info, str(video.resolve()), state))
        folder = platformdirs.user_cache_path("napari-yoru-explain") / "videos"
        self.path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npz"

    def read(self) -> Survey | None:
        try:
            with self.path.open("rb") as file, np.load(file) as arrays:
                return Survey(**arrays)
        except (OSError, EOFError, ValueError, TypeError, BadZipFile):
            return None

    def write(self, survey: Survey | None) -> None:
        """Keep the survey. None leaves a file without one, which says that one is needed."""
        # A cache that cannot be written only costs time.
        with suppress(ExplainError), complete_file(self.path, replace=True) as draft:
            np.savez(draft, **(asdict(survey) if survey else {}))
