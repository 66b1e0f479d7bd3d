"""Which packet of a video holds which frame.

Headers miscount frames and timestamps mislead, so packets are numbered as they are stored, and a
decoded frame is known by the number of its packet. The packets alone give the index where each is
known to be one frame. Any other video is decoded in order.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.sources.frames import OnProgress
from napari_yoru_explain.sources.video_file import decode, open_video, stored_packets
from napari_yoru_explain.sources.video_packets import Packets, read_packets
from napari_yoru_explain.sources.video_survey import Survey, SurveyFile, checksum, survey_video

_SHORT_VIDEO_PIXELS = 30e6  # these decode in a moment, so nothing is taken on trust or remembered
_FRAMES_TRIED = 8


class VideoIndex:
    """The frames of a video. It has a survey unless the packets alone gave it."""

    def __init__(
        self, path: Path, packets: Packets, order: NDArray[np.int64], survey: Survey | None = None
    ) -> None:
        if not len(order):
            raise bad_data(f"{path} holds no frame that can be decoded.")
        self.path, self.packets, self.survey = path, packets, survey
        self.order = order
        """For each frame, the number of its packet."""
        self.times = packets.times(order)
        self.is_damaged = survey is not None and bool(survey.is_damaged.any())
        self.trusted_frames = len(order)
        """The frames from this one on have turned out to be miscounted."""
        self._starts = np.union1d([0], np.flatnonzero(packets.is_key[order]))
        self._frame_of_packet = np.full(len(packets), -1)
        self._frame_of_packet[order] = np.arange(len(order))

    def __len__(self) -> int:
        return len(self.order)

    def starts(self, frame: int) -> Iterator[int]:
        """Give the keyframe before a frame, then ever earlier ones, and at last frame 0."""
        place, step = int(np.searchsorted(self._starts, frame, "right")) - 1, 1
        while place > 0:
            yield int(self._starts[place])
            place, step = place - step, step * 2
        yield 0

    def number_of(self, decoded: Any) -> int:
        """Give the frame that a decoded picture's packet holds, or −1."""
        packet = decoded.pts or 0
        return int(self._frame_of_packet[packet]) if packet < len(self.packets) else -1

    def has_pixels(self, number: int, decoded: Any) -> bool:
        """Tell whether a picture equals the frame that decoding in order gave, if that is known."""
        return self.survey is None or self.survey.checksums[number] == checksum(decoded)

    def ask_for_survey(self) -> None:
        """Have the video decoded in order when it is next opened."""
        SurveyFile(self.path, len(self.packets)).write(None)

    def distrust(self, frame: int) -> None:
        """Refuse the frames from this one on, until the video has been opened again."""
        self.trusted_frames = min(self.trusted_frames, frame)
        self.ask_for_survey()

    def refusal(self) -> ExplainError:
        return bad_data(
            f"{self.path} is damaged or has changed, so its frames from {self.trusted_frames} on "
            "cannot be numbered: open it again, and they will be counted by decoding."
        )


def index_video(path: Path, on_progress: OnProgress | None = None) -> VideoIndex:
    packets = read_packets(path)
    kept = SurveyFile(path, len(packets))
    is_short = len(packets) * packets.pixels < _SHORT_VIDEO_PIXELS
    order = None if is_short or kept.path.exists() else packets.frame_order()
    if order is not None and _begins_with(path, order):
        return VideoIndex(path, packets, order)
    survey = kept.read()
    if survey is None:
        survey = survey_video(path, len(packets), on_progress)
        if not is_short:
            kept.write(survey)
    return VideoIndex(path, packets, survey.packets, survey)


def _begins_with(path: Path, order: NDArray[np.int64]) -> bool:
    """Tell whether the first frames decode from the packets that are expected."""
    with open_video(path) as container:
        frames = decode(container, enumerate(stored_packets(container)))
        first = [frame.pts for frame in itertools.islice(frames, _FRAMES_TRIED)]
    return first == list(order[:_FRAMES_TRIED])
