"""The panels of the report's figure. The page shows each of them alone."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from napari_yoru_explain.export.figures import DRAWING, as_written, colour_bar, figure_bytes
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.store.event import largest_size, map_names, scale_end
from napari_yoru_explain.studies.plots import show_mean
from napari_yoru_explain.studies.report.analysis import LOST, Topic, group_values, observed
from napari_yoru_explain.studies.report.findings import Findings
from napari_yoru_explain.studies.report.scene_results import SceneResults
from napari_yoru_explain.studies.scene.rows import TESTS
from napari_yoru_explain.studies.scene.statistics import LEAST_GAP
from napari_yoru_explain.studies.statistics import FEWEST_UNITS, Estimate, unit_means

WIDTH = 180 / 25.4
"""In inches: two columns of a journal."""
_ROW_HEIGHT, _MOST_PANELS = 1.9, 10
# From Okabe and Ito's colours, which stay apart under every common colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_GREY = "#8a8a8a"
_LETTERS_ACROSS = 44  # a panel's width; longer names of groups go into a key
_ESTIMATE = "Black: the mean over units, and its 95% interval where there is one."


class Panel(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Any], None]
    """Is given a figure, or a part of one."""


def _of_class(found: Findings, name: str) -> Iterator[Panel]:
    grey = ", and a small grey one a detection" if found.n_units < FEWEST_UNITS else ""
    points = f"A coloured point is a unit{grey}. {_ESTIMATE}"
    has_lost = any(
        topic[:2] == ("mean", name) and topic.measure == LOST[0] for topic in found.summary
    )
    which = " (scored patches)" if has_lost else ""
    without = " Patches that lost the detection have no Δ, and are left out." if has_lost else ""
    label, deltas = f"{found.delta_title} per patch", ("animal_delta", "surroundings_delta")
    yield Panel(
        f"{name}: animal and surroundings{which}",
        f"Mean {_in_a_sentence(found.delta_title)} of a patch on the animal and around it."
        f"{without} {points}",
        partial(_draw_effects, found, name, deltas, label),
    )
    first = next(iter(found.means[name].values()))
    yield Panel(
        f"{name}: mean map{which}",
        f"The mean over units of {counted(first.n_maps, 'map')} for each fill, over the mean "
        f"picture. Red: hiding it lowers the score. Blank: not measured.{without} "
        f"{first.direction_text}",
        partial(_draw_means, found, name),
    )
    if has_lost:
        yield Panel(
            f"{name}: patches that lost the detection",
            f"The share of the patches on the animal and around it that have no score. {points}",
            partial(_draw_effects, found, name, LOST, "Share of patches"),
        )


def panels(found: Findings) -> list[Panel]:
    made = [one for name in found.classes if name in found.means for one in _of_class(found, name)]
    if found.scene and any(gap.over_frames.gap is not None for gap in found.scene.gaps):
        caption = (
            "How much more often a pasted animal kept its class in scenes of that class than in "
            "scenes of another, with 95% intervals. A diamond is a dependence: its interval is "
            f"above 0, and its gap at least {LEAST_GAP:g} (dotted)."
        )
        made.append(Panel("Scene test", caption, partial(_draw_scene, found.scene)))
    compared = (topic for topic in found.summary if topic.analysis == "group_vs_group")
    for column, name in dict.fromkeys(
        (topic.column or "", topic.behavior_class) for topic in compared
    ):
        caption = (
            "Δ on the animal minus Δ around it. A point is a unit, and lines join a unit that is "
            f"in several groups. {_ESTIMATE}"
        )
        made.append(
            Panel(f"{name}: by {column}", caption, partial(_draw_groups, found, name, column))
        )
    return made


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:]


def _short(name: str, width: int) -> str:
    return "\n".join(textwrap.wrap(name, width, max_lines=3, placeholder="…"))


def _draw_units(
    axes: Any,
    places: Sequence[float],
    columns: Sequence[Mapping[Any, float]],
    estimates: Sequence[Estimate | None],
    colour: str,
) -> None:
    """At each place a point for each unit, joined to the same unit's others, and the estimate."""
    units = list(dict.fromkeys(unit for column in columns for unit in column))
    shifts = np.random.default_rng(0).permutation(np.linspace(-0.22, 0.06, len(units) + 2)[1:-1])
    values = np.array([[column.get(unit, np.nan) for unit in units] for column in columns])
    if units:
        xs, size = np.add.outer(places, shifts), 3.2 if len(units) < 20 else 2
        axes.plot(xs, values, color=colour, lw=0.4, alpha=min(0.5, 6 / len(units)))
        axes.plot(xs.ravel(), values.ravel(), "o", color=colour, ms=size, mew=0, alpha=0.85)
    for place, found in zip(places, estimates, strict=True):
        if found is not None and found.estimate is not None:
            axes.plot(place + 0.2, found.estimate, "_", color="black", ms=7, mew=1.3)
            if found.low is not None:
                axes.plot([place + 0.2] * 2, [found.low, found.high], color="black", lw=0.9)


def _axes_by_fill(part: Any, fills: Sequence[str], label: str) -> list[Any]:
    row = list(part.subplots(1, len(fills), sharey=True, squeeze=False)[0])
    row[0].set_ylabel(label)
    for axes in row:
        axes.axhline(0, color=_GREY, lw=0.5, zorder=0)
    return row


def _draw_effects(
    found: Findings, name: str, measures: Sequence[str], label: str, part: Any
) -> None:
    fills = found.record.fills
    row = _axes_by_fill(part, fills, label)
    for axes, fill, colour in zip(row, fills, _COLOURS, strict=False):
        columns = [unit_means(observed(found.maps_of(name, fill), one)) for one in measures]
        estimates = [found.summary.get(Topic("mean", name, fill, one)) for one in measures]
        if found.n_units < FEWEST_UNITS:
            for place, measure in enumerate(measures):
                values = np.array([row[measure] for row in found.maps_of(name, fill)], float)
                axes.plot(np.full(len(values), place - 0.3), values, ".", color=_GREY, ms=2)
        _draw_units(axes, (0, 1), columns, estimates, colour)
        axes.set_xticks((0, 1), ("animal", "around"), rotation=45 if len(fills) > 3 else 0)
        n_units = counted(len(columns[0] | columns[1]), "unit")
        title = f"{fill}, {n_units}" if len(fills) < 3 else f"{fill},\n{n_units}"
        axes.set(xlim=(-0.5, 1.5), title=title)


def _draw_groups(found: Findings, name: str, column: str, part: Any) -> None:
    fills = found.record.fills
    row = _axes_by_fill(part, fills, "Δ, animal − around")
    labels = {value: value for value in group_values(found.rows, column)}
    if len(fills) * len(labels) * (max(map(len, labels)) + 1) > _LETTERS_ACROSS:
        labels = dict(zip(labels, ascii_uppercase, strict=False))
        key = ",  ".join(f"{letter}:\N{NO-BREAK SPACE}{value}" for value, letter in labels.items())
        part.supxlabel(textwrap.fill(key, 70, max_lines=5, break_on_hyphens=False), fontsize=6)
    for axes, fill, colour in zip(row, fills, _COLOURS, strict=False):
        estimates = {
            topic.groups[0]: one
            for topic, one in found.summary.items()
            if topic[:3] == ("group_mean", name, fill) and topic.column == column
        }
        maps = found.maps_of(name, fill)
        members = ([one for one in maps if one.groups.get(column) == value] for value in estimates)
        columns = [unit_means(observed(own, "difference")) for own in members]
        places = range(len(estimates))
        _draw_units(axes, places, columns, list(estimates.values()), colour)
        axes.set_xticks(places, [labels[value] for value in estimates])
        axes.set(xlim=(-0.5, len(estimates) - 0.5), title=fill)


def _draw_means(found: Findings, name: str, part: Any) -> None:
    means, scale = found.means[name], map_names(found.delta_kind)[0]
    score = found.summary[Topic("mean", name, next(iter(means)), "score")].estimate
    limit = scale_end(max(largest_size(one.arrays["mean"]) for one in means.values()), score)
    row = part.subplots(1, len(means), sharey=True, squeeze=False)[0]
    for axes, (fill, mean) in zip(row, means.items(), strict=True):
        measured = np.where(mean.arrays["count"] > 0, mean.arrays["mean_picture"], np.nan)
        show_mean(axes, {**mean.arrays, "mean_picture": measured}, scale, limit)
        ends = "tail ← → head" if mean.has_heads else "both ways round"
        ends = ends if len(means) < 3 else textwrap.fill(ends, 9)
        axes.set(title=fill, xticks=(-1, 0, 1), yticks=(-1, 0, 1), xlabel=ends)
        axes.spines[:].set_visible(True)
    row[0].set_ylabel("body lengths")
    bar = row[-1].inset_axes((1.06, 0, 0.06, 1))
    colour_bar(bar, scale, limit, found.delta_title)
    bar.yaxis.label.set_fontsize(7)
    bar.tick_params(labelsize=7)


def _draw_scene(scene: SceneResults, part: Any) -> None:
    axes, labels = part.subplots(), []
    for line, gap in enumerate(gap for test in TESTS for gap in scene.telling(test)):
        frames, units = gap.over_frames, gap.over_units
        is_whole = gap is next(one for one in scene.gaps if one.over_frames.test == frames.test)
        labels.append(frames.test + ("" if is_whole else f", {_short(frames.behavior_class, 14)}"))
        if frames.gap is None:
            axes.text(0.15, line, "not tested", va="center", color=_GREY)
            continue
        colour, marker = (_COLOURS[5], "D") if gap.depends else ("black", "o")
        if units.gap is not None:
            axes.plot(
                [units.gap_low, units.gap_high],
                [line] * 2,
                color=colour,
                lw=3,
                alpha=0.35,
                solid_capstyle="butt",
            )
        axes.plot([frames.gap_low, frames.gap_high], [line] * 2, color=colour, lw=0.8)
        axes.plot(frames.gap, line, marker, color=colour, ms=3.5)
    axes.axvline(0, color=_GREY, lw=0.5, zorder=0)
    axes.axvline(LEAST_GAP, color=_GREY, lw=0.6, ls=":", zorder=0)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlim=(min(axes.get_xlim()[0], -0.2), 1.02))
    axes.set_xlabel("Class kept: like hosts − unlike hosts")
    key = {"over the tested frames": Line2D([], [], color="black", lw=0.8)}
    if any(gap.over_units.gap is not None for gap in scene.gaps):
        key["over units"] = Line2D([], [], color="black", lw=3, alpha=0.35)
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2, "borderaxespad": 0}
    axes.legend(key.values(), key, frameon=False, **place)


@contextmanager
def _style() -> Iterator[None]:
    """Whatever the user's own matplotlib settings are, names stay text."""
    settings = {
        "font.family": as_written()["fontfamily"],
        "font.size": 7,
        "axes.titlesize": 7,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "text.parse_math": False,
    }
    with DRAWING, mpl.style.context(["default", settings]):
        yield


def _compose(shown: Sequence[Panel], columns: int, *, lettered: bool) -> Figure:
    rows = max(math.ceil(len(shown) / columns), 1)
    figure = Figure((WIDTH * columns / 2, _ROW_HEIGHT * rows), layout="constrained")
    parts = figure.subfigures(rows, columns, squeeze=False).ravel()
    for letter, panel, part in zip(ascii_lowercase, shown, parts, strict=False):
        if lettered:
            title = textwrap.shorten(panel.title, 52, placeholder="…")
            part.suptitle(f"{letter}  {title}", x=0.01, ha="left", fontsize=8, fontweight="bold")
        panel.draw(part)
    return figure


def in_figure(every: Sequence[Panel]) -> dict[str, Panel]:
    """As many panels as fit on a journal's page, by their letters."""
    return dict(zip(ascii_lowercase, every[:_MOST_PANELS], strict=False))


def figure_legend(every: Sequence[Panel]) -> str:
    shown = in_figure(every).items()
    return " ".join(f"({letter}) {panel.title}. {panel.caption}" for letter, panel in shown)


def figure_files(every: Sequence[Panel]) -> dict[str, bytes]:
    with _style():
        figure = _compose(list(in_figure(every).values()), 2, lettered=True)
        return {f"figure.{kind}": figure_bytes(figure, kind) for kind in ("pdf", "svg")}


def panel_picture(panel: Panel) -> bytes:
    with _style():
        return figure_bytes(_compose([panel], 1, lettered=False), dpi=260)
