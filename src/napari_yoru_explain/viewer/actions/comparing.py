"""Explain the selected animal under several baselines or models, and show the maps side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.state.dock_state import Snapshot
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.model import Model


def compare_baselines(
    actions: Actions,
    variants: Sequence[Settings],
    shared_scale: bool,
    show: Callable[[Any], object],
) -> None:
    asked = [replace(actions.state.snapshot(), settings=settings) for settings in variants]
    _compare(actions, asked, shared_scale, show)


def compare_models(
    actions: Actions, second: Model, shared_scale: bool, show: Callable[[Any], object]
) -> None:
    variants = [actions.state.snapshot(), replace(actions.state.snapshot(), model=second)]
    _compare(actions, variants, shared_scale, show)


def _compare(
    actions: Actions,
    variants: Sequence[Snapshot],
    shared_scale: bool,
    show: Callable[[Any], object],
) -> None:
    """Afterwards the viewer shows the first variant again, which is the chosen model's."""
    scene, (index, selected) = actions.state.require_scene(), actions.state.require_selected()
    # Another model's box differs, and it may miss the animal.
    sought = replace(selected, confidence=math.nan, candidate=None)
    found: list[tuple[Event, MapSet]] = []

    def collect(maps: MapSet) -> None:
        event = maps.find(index, selected) or next(iter(maps.on_frame(index)), None)
        if isinstance(event, Event) and event.ok:
            found.append((event, maps))
        if len(found) == len(variants):
            for step in actions.canvas.steps_to_show(scene, found[0][1]):
                actions.workers.soon(step)
            panels = [(event, maps.header) for event, maps in found]
            actions.workers.latest("compare", partial(draw, panels), show)

    def draw(panels: Any) -> Any:
        from napari_yoru_explain.export.figures import comparison_figure

        return comparison_figure(panels, variants[0].frames[index], shared_scale=shared_scale)

    for asked in variants:
        target = selected if asked.model is variants[0].model else sought
        actions.explaining.explain([(index, target)], asked, collect)
