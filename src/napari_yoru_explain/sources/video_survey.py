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
    """Decode with several threads, and again with one if there is any sign of damage.

    Several threads patch up a damaged frame differently each time, and hide errors near the end.
    """
    survey = _survey(path, "AUTO", packet_count, on_progress)
    if survey.is_damaged.any() or packet_count - 1 not in survey.packets:
        survey = _survey(path, "NONE", packet_count, on_progress)
    if on_progress:
        on_progress(1.0)
    return survey


def _survey(
    path: Path, threads: Threads, packet_count: int, on_progress: OnProgress | None
) -> Survey:
    rows: list[tuple[int, int, int, int]] = []
    damaged: list[int] = []
    last, current, is_cut_off, has_failed_at_end = packet_count - 1, 0, False, False

    def reported(container: Any) -> Iterator[Numbered]:
        """A recording that is still growing ends where it did when its packets were listed."""
        nonlocal current, is_cut_off
        for current, packet in zip(range(packet_count), stored_packets(container), strict=False):
            is_cut_off = current == last and packet.is_corrupt
            if on_progress and current % _PACKETS_BETWEEN_REPORTS == 0:
                on_progress(current / packet_count)
            yield current, packet

    def on_error() -> None:
        nonlocal has_failed_at_end
        damaged.append(max(len(rows) - 1, 0))
        has_failed_at_end = current == last

    with open_video(path, threads) as container:
        for frame in decode(container, reported(container), on_error):
            if has_failed_at_end:
                break  # YORU stops here too, and never gets the frames that the decoder held back
            if frame.is_corrupt or (is_cut_off and frame.pts == last):
                damaged.append(len(rows))
            rows.append((frame.pts or 0, checksum(frame), frame.width, frame.height))
            if damaged and threads != "NONE":
                break
    table = np.array(rows, np.int64).reshape(-1, 4)
    sizes, is_damaged = table[:, 2:], np.isin(np.arange(len(table)), damaged)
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
