"""The detections of many frames, kept as columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.boxes import Box, RotatedBox
from napari_yoru_explain.core.detections import Detection

NO_TRACK = -1
ROW = np.dtype(
    [
        ("frame", "i8"),
        ("box", "f8", 4),
        ("obb", "f8", 5),  # NaN for an upright box
        ("confidence", "f8"),
        ("class_id", "i8"),
        ("track_id", "i8"),
    ]
)


@dataclass(frozen=True, eq=False)
class DetectionTable:
    name: str
    rows: NDArray[Any] = field(default_factory=lambda: np.zeros(0, ROW))
    """Sorted by frame, and within a frame in the detector's order."""
    class_names: Mapping[int, str] = field(default_factory=dict)
    note: str = ""
    """What the user should know about it."""
    labelled: Sequence[int] = ()
    """For labels, the frames that have a label file. Labels lie on the unflipped picture."""
    frames: NDArray[np.int64] = field(init=False)

    def __post_init__(self) -> None:
        frames = self.rows["frame"].copy()
        if (frames[1:] < frames[:-1]).any():
            order = np.argsort(frames, kind="stable")
            object.__setattr__(self, "rows", self.rows.take(order))
            frames = frames[order]
        object.__setattr__(self, "frames", frames)

    @classmethod
    def of(
        cls, name: str, found: Iterable[tuple[int, Detection]], **details: Any
    ) -> "DetectionTable":
        rows, names = [], {}
        for frame, one in found:
            track = NO_TRACK if one.track_id is None else one.track_id
            rows.append(
                (frame, one.box, one.obb or (nan,) * 5, one.confidence, one.class_id, track)
            )
            names[one.class_id] = one.class_name
        return cls(name, np.array(rows, ROW), names, **details)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[int, Detection]:
        frame, box, obb, confidence, class_id, track = self.rows[index].item()
        rotated = None if isnan(obb[4]) else RotatedBox(*obb)
        name, track_id = self.class_name(class_id), None if track == NO_TRACK else track
        return frame, Detection(Box(*box), confidence, class_id, name, rotated, track_id=track_id)

    def class_name(self, class_id: int) -> str:
        return self.class_names.get(class_id) or str(class_id)

    def span(self, frame: int) -> range:
        return range(*np.searchsorted(self.frames, (frame, frame + 1)))

    def on_frame(self, frame: int) -> list[Detection]:
        return [self[index][1] for index in self.span(frame)]

    def updated(self, frames: Sequence[int], new: "DetectionTable") -> "DetectionTable":
        """With these frames' rows replaced by the new ones."""
        rows = np.concatenate([self.rows.compress(~np.isin(self.frames, frames)), new.rows])
        return replace(self, rows=rows, class_names={**self.class_names, **new.class_names})
