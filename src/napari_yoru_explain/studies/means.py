"""The mean of many maps around the animal. The maps of a unit are averaged first."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.methods.alignment import Moments, aligned, body_of, both_ways
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.studies.orientations import Orientation


class MeanMap:
    """Add its events unit by unit, and then ask for `arrays`.

    If any of them has an orientation, those without one are left out. They would enter both ways
    round, and blur the difference between head and tail that the others show.
    """

    def __init__(self, events: Sequence[Event], orientations: Mapping[str, Orientation]) -> None:
        ids = [event.event_id for event in events]
        self._given = {name: orientations[name] for name in ids if name in orientations}
        self.n_maps = len(self._given) or len(events)
        self.n_left_out = len(events) - self.n_maps
        self.n_directed = sum(one.directed for one in self._given.values())
        self._between, self._within, self._pictures = Moments(), Moments(), Moments()
        self._frames = np.zeros_like(self._between.count)
        self._unit: Hashable = None
        self._unit_maps, self._unit_pictures = Moments(), Moments()

    def add(self, unit: Hashable, event: Event, frame: Frame) -> None:
        given = self._given.get(event.event_id)
        if self._given and given is None:
            return
        if unit != self._unit:
            self._close_unit()
            self._unit = unit
        body = given.body if given else body_of(frame, event.detection)
        for sums, values in ((self._unit_maps, event.map()), (self._unit_pictures, frame[..., 1])):
            turned = aligned(values, body)
            sums.add(turned if given and given.directed else both_ways(turned))

    def _close_unit(self) -> None:
        self._between.add(self._unit_maps.mean)
        self._within.add(self._unit_maps.spread)
        self._pictures.add(self._unit_pictures.mean)
        self._frames += self._unit_maps.count
        self._unit_maps, self._unit_pictures = Moments(), Moments()

    def arrays(self) -> dict[str, Any]:
        self._close_unit()
        return {
            "mean": self._between.mean,
            "spread": self._between.spread,
            "count": self._between.count,
            "spread_within": self._within.mean,
            "count_frames": self._frames,
            "mean_picture": self._pictures.mean,
        }

    @property
    def direction_text(self) -> str:
        """Whether head and tail are told apart, in a sentence or two."""
        if not self._given:
            return (
                "There is no orientation and no clicked head for these maps, so head and tail are "
                "not told apart: every map enters both ways round."
            )
        if not self.n_directed:
            text = "The orientations are undirected, so every map enters both ways round."
        elif undirected := self.n_maps - self.n_directed:
            text = (
                f"The head points to the right in {counted(self.n_directed, 'map')}, and "
                f"{undirected} undirected went in both ways round."
            )
        else:
            text = "The head points to the right."
        if self.n_left_out:
            text += f" Left out for lack of an orientation: {counted(self.n_left_out, 'map')}."
        return text


def directions_text(by_class: Mapping[str, str]) -> str:
    """The classes' sentences about head and tail, said once if they are all the same."""
    if len(set(by_class.values())) == 1:
        return next(iter(by_class.values()))
    return " ".join(f"{name}: {text}" for name, text in by_class.items())
