"""The text on the canvas, which says whose map is shown and what lies under the mouse."""

import math
from collections.abc import Mapping

from napari_yoru_explain.export.wording import counted, kind_shown, legend, number
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.state.map_set import has_map
from napari_yoru_explain.viewer.state.scene import Scene


def canvas_caption(
    scene: Scene, limits: tuple[float, float], under_mouse: Mapping[str, float] | None
) -> str:
    """`under_mouse` has the value of each of the map's layers, by its role."""
    shown, maps = scene.shown, scene.active
    if maps is None or shown is None or not has_map(shown):
        return ""
    name, whose = scene.map_name(shown), f"{shown.detection.label}, {maps.header.model_name}"
    if name == "consensus":
        checked = maps.checks.get(shown.event_id) if isinstance(shown, Event) else None
        if checked is None or checked.consensus_file is None:
            return f"{whose}\nNo fills have been compared for this map."
        return f"{whose}\nOrange: a drop under every fill. Purple: a rise under every fill."
    kind = kind_shown(shown.delta_kind, name)
    lines = [legend(maps.header.settings, kind), whose]
    if isinstance(shown, Event):
        lines += _warnings(shown, is_candidates_view=kind != shown.delta_kind)
    lines.append("Scale {:.2g} to {:.2g}".format(*limits))  # a colour bar may label nothing but 0
    if under_mouse is not None:
        lines.append(_values(under_mouse, "value" if kind is None else "Δ"))
    return "\n".join(lines)


def _warnings(event: Event, *, is_candidates_view: bool) -> list[str]:
    row, lines = event.row, []
    if row.noop_delta or (row.message or "").startswith("The noop control failed"):
        lines.append("The noop control failed.")
    if row.baseline_removes is False:
        lines.append("This fill does not remove the detection.")
    if event.delta_kind == "candidate" and not event.is_miss:
        lines.append("A drop may be a hand-over.")
    if is_candidates_view and row.n_handed_over:
        lines.append(f"Hatched: {counted(row.n_handed_over, 'hand-over')}")
    if event.n_lost:
        lines.append(f"Green: {counted(event.n_lost, 'patch')} with no score")
    return lines


def _values(under_mouse: Mapping[str, float], name: str) -> str:
    value, lost = (under_mouse.get(role, math.nan) for role in ("values", "lost_fraction"))
    text = "not scored" if math.isnan(value) else f"{name} {number(value, '.3g')}"
    return f"{text}; {lost:.0%} of its patches have no score" if lost > 0 else text
