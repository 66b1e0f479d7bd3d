"""Edits of a frame as they appear on the canvas, after the detector's own resizing."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.detectors.letterbox import Letterbox
from napari_yoru_explain.engines import windows as w
from napari_yoru_explain.engines.edits import Edits
from napari_yoru_explain.engines.windows import Windows


def changed_pixels(letterbox: Letterbox, rects: NDArray[np.integer]) -> Windows:
    """The canvas pixels that can change. Bilinear resizing reads the two nearest pixels."""
    windows, content = rects[:, [1, 0, 3, 2]].astype(np.int64), letterbox.content
    if content.shape != letterbox.frame:
        gain = np.divide(content.shape, letterbox.frame)
        low, high = (windows[:, :2] - 0.5) * gain - 0.5, (windows[:, 2:] + 0.5) * gain - 0.5
        windows = np.hstack([np.floor(low), np.ceil(high) + 1]).astype(np.int64)
    return w.overlap(windows, w.whole(content.shape)) + (content.y0, content.x0) * 2


class Painter:
    """It may be shared between threads. `place` may stand in for the letterbox's own resizing."""

    def __init__(
        self,
        letterbox: Letterbox,
        frame: Frame,
        place: Callable[[Frame], NDArray[Any]] | None = None,
    ) -> None:
        self.letterbox, self.place = letterbox, place or letterbox.apply
        self.canvas: NDArray[Any] = self.place(frame).copy()
        """The unchanged frame's canvas."""
        self._scratch: Frame = frame.copy()
        self._lock = threading.Lock()

    def crops(self, edits: Edits, indices: Sequence[int], windows: Windows) -> NDArray[Any]:
        """For each edit, its window of the changed canvas. The windows have one size.

        Resizing a whole frame is slow, so edits that are out of each other's sight share that.
        """
        shape: Shape = tuple(w.sizes(windows)[0])
        crops = np.empty((len(indices), *shape, 3), self.canvas.dtype)
        reach = w.hull(windows, changed_pixels(self.letterbox, edits.rects[list(indices)]))
        for group in _apart(reach):
            with self._lock, ExitStack() as painted:
                for place in group:
                    painted.enter_context(edits.applied(indices[place], self._scratch))
                canvas = self.place(self._scratch)
                for place, (top, left, bottom, right) in zip(
                    group, windows[group].tolist(), strict=True
                ):
                    crops[place] = canvas[top:bottom, left:right]
        return crops


def _apart(windows: Windows) -> list[list[int]]:
    """Sort the windows into a few groups, within which none overlaps another."""
    starts_before_end = np.asarray((windows[:, None, :2] < windows[None, :, 2:]).all(2))
    overlapping = starts_before_end & starts_before_end.T
    groups, left = [], list(range(len(windows)))
    while left:
        group, blocked = [], np.zeros(len(windows), bool)
        for place in left:
            if not blocked[place]:
                group.append(place)
                blocked |= overlapping[place]
        groups.append(group)
        left = sorted(set(left).difference(group))
    return groups
