"""The region that is explained, the patches that tile it, and their sums over pixels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Box, Floats, Rect, Shape
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.settings import Settings

MAX_PATCHES = 1_000_000
_MAX_COVERAGE = np.iinfo(np.uint16).max  # map files count the patches over a pixel in 16 bits


def region_of(box: Box, frame: Shape, settings: Settings) -> Rect:
    if settings.region == "full":
        return Rect(0, 0, frame[1], frame[0])
    region = (box.scaled(settings.context_scale) if settings.region == "context" else box).pixels(
        frame
    )
    if min(region.shape) <= 0:
        raise bad_setting("The detection's box has no area in the frame: use the full region.")
    return region


def patch_and_stride(detection: Detection, settings: Settings) -> tuple[Shape, Shape]:
    """Both in pixels. With `patch_fraction` they depend on the size of the detection."""
    if settings.patch_fraction is None:
        return settings.patch_size, settings.stride
    side = round(settings.patch_fraction * detection.size)
    step = side // 2
    if settings.stride_fraction is not None:
        step = round(settings.stride_fraction * detection.size)
    if min(side, step) < 1:
        raise bad_setting(
            f"This detection is {detection.size:.0f} pixels in size, so its patch or stride would "
            "be less than a pixel: use a larger fraction."
        )
    return (side, side), (step, step)


def _spans(start: int, stop: int, size: int, stride: int, limit: int) -> NDArray[np.int32]:
    """First and last-plus-one pixel of the patches along one axis."""
    last = max(stop - size, start)
    starts = np.append(np.arange(start, last, stride), last)
    return np.stack([starts, np.minimum(starts + size, limit)], 1).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Tiling:
    """Patches are the product of some rows and some columns, numbered row by row."""

    frame: Shape
    region: Rect
    patch_size: Shape
    stride: Shape
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]

    @classmethod
    def of(cls, detection: Detection, frame: Shape, settings: Settings) -> "Tiling":
        region = region_of(detection.box, frame, settings)
        size, stride = patch_and_stride(detection, settings)
        rows = _spans(region.y0, region.y1, size[0], stride[0], frame[0])
        columns = _spans(region.x0, region.x1, size[1], stride[1], frame[1])
        tiling = cls(frame, region, size, stride, rows, columns)
        if len(tiling) > MAX_PATCHES:
            raise bad_setting(
                f"These settings give {len(tiling):,} patches for one detection, and the limit is "
                f"{MAX_PATCHES:,}: use a larger stride or a smaller region."
            )
        depth = [(high - low).max() for _, low, high in map(_bands, (rows, columns))]
        if depth[0] * depth[1] > _MAX_COVERAGE:
            raise bad_setting(
                f"More than {_MAX_COVERAGE:,} patches would cover one pixel: use a larger stride."
            )
        return tiling

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)

    @cached_property
    def rects(self) -> NDArray[np.int32]:
        """x0, y0, x1, y1 of each patch."""
        y, x = self.rows.repeat(len(self.columns), 0), np.tile(self.columns, (len(self.rows), 1))
        return np.stack([x, y], 2).reshape(-1, 4)

    @property
    def area(self) -> Rect:
        """All that the patches cover. A patch can be larger than a small region."""
        return Rect(*self.region[:2], int(self.columns[-1, 1]), int(self.rows[-1, 1]))

    def nearest_first(self, box: Box) -> list[int]:
        offsets = (self.rects[:, :2] + self.rects[:, 2:]) / 2 - box.centre
        order: list[int] = np.argsort(np.hypot(*offsets.T), kind="stable").tolist()
        return order

    def total(self, values: NDArray[Any]) -> Floats:
        """For each pixel of `area`, the sum of the values of the patches over it."""
        sums, widths = values.astype(float).reshape(len(self.rows), -1), []
        for spans in (self.rows, self.columns):
            width, low, high = _bands(spans)
            sums = np.stack([sums[a:b].sum(0) for a, b in zip(low, high, strict=True)], 1)
            widths.append(width)
        return sums.repeat(widths[0], 0).repeat(widths[1], 1)

    def mean(self, values: Floats) -> Floats:
        """For each pixel of `area`, the mean of the values over it that are not NaN; else NaN."""
        count = self.total(np.isfinite(values))
        return self.total(np.nan_to_num(values)) / np.where(count > 0, count, np.nan)

    def on_frame(self, values: NDArray[Any], outside: float, dtype: type) -> NDArray[Any]:
        picture: NDArray[Any] = np.full(self.frame, outside, dtype)
        picture[self.area.slices] = values
        return picture


def _bands(spans: NDArray[np.int32]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Cut an axis wherever a patch starts or ends: each band's width and its range of patches."""
    edges = np.unique(spans)
    ended, begun = (np.searchsorted(spans[:, side], edges[:-1], "right") for side in (1, 0))
    return np.diff(edges), ended, begun
