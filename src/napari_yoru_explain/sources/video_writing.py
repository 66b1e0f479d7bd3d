"""Write frames as an H.264 video that any player opens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import Frame, padded


@contextmanager
def video_writer(path: Path, shape: Shape, fps: float) -> Iterator[Callable[[Frame], None]]:
    """Gives a function that adds a B,G,R frame. Frames are padded to `shape`, made even."""
    height, width = (side + side % 2 for side in shape)
    with av.open(path, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "14", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = height, width, "yuv420p"

        def add(frame: Frame) -> None:
            picture = np.ascontiguousarray(padded(frame, (height, width)))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))

        yield add
        container.mux(stream.encode(None))
