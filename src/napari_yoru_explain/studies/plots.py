"""The plot of each study."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.export.figures import as_written, colour_bar, draw_picture
from napari_yoru_explain.export.palette import SCALES, class_colour, rgb_of
from napari_yoru_explain.export.pictures import view_of
from napari_yoru_explain.export.wording import caption, counted, legend, number, place
from napari_yoru_explain.methods.alignment import EXTENT
from napari_yoru_explain.store.event import Event, largest_size, map_names
from napari_yoru_explain.store.header import Header

if TYPE_CHECKING:
    from napari_yoru_explain.studies.across import AcrossRow, Group
    from napari_yoru_explain.studies.checking import CheckRow
    from napari_yoru_explain.studies.regions import RegionRow

Values = Mapping[str, Any]
_MAP, _CHANCE = "#c0141e", "#8a8a8a"
_ALIGNED = (-EXTENT, EXTENT, EXTENT, -EXTENT)


def captioned_figure(width: float, height: float, text: str) -> Figure:
    """A figure that has this height above its text."""
    lines = [line for part in text.split("\n") for line in textwrap.wrap(part, int(15 * width))]
    figure = Figure((width, height + 0.14 * len(lines)), facecolor="white", layout="constrained")
    figure.supxlabel("\n".join(lines), fontsize=8, x=0.01, ha="left", **as_written())
    return figure


def name_axes(axes: Any, title: str, x: str = "", y: str = "") -> None:
    axes.set_title(title, fontsize=9, **as_written())
    axes.set_xlabel(x, fontsize=8, **as_written())
    axes.set_ylabel(y, fontsize=8, **as_written())
    axes.tick_params(labelsize=8)


def check_figure(
    event: Event, frame: Frame, header: Header, arrays: Values, row: "CheckRow"
) -> Figure:
    panels = 3 if "consensus" in arrays else 2
    figure = captioned_figure(3.5 * panels, 3.4, f"{row.verdict}\n{caption(event, header)}")
    row_of_axes = figure.subplots(1, panels)
    score = header.settings.score_text
    score = f"reported {score}" if row.curve_mode == "fixed_candidate" else score
    curves = (("deletion", "hidden", "lower"), ("insertion", "shown", "higher"))
    for axes, (name, done, better) in zip(row_of_axes, curves, strict=False):
        own, *chance = arrays[name]
        lines = axes.plot(arrays["fractions"], np.transpose(chance), ".-", c=_CHANCE, lw=0.7, ms=2)
        lines += axes.plot(arrays["fractions"], own, ".-", color=_MAP)
        has_areas = None not in (row[f"{name}_auc"], row[f"random_{name}_auc"])
        measure, word = ("auc", "area") if has_areas else ("found", "found on")
        mean, spread = (row[f"random_{name}_{measure}{end}"] for end in ("", "_sd"))
        labels = f"map: {word} {row[f'{name}_{measure}']:.3f}", f"random: {mean:.3f} ± {spread:.3f}"
        axes.legend([lines[-1], lines[0]], labels, fontsize=8)
        axes.set_xlim(-0.02, 1.02)
        share = f"share of the region {done} ({row.curve_baseline})"
        name_axes(axes, f"{name.capitalize()} ({better} is better)", share, score)
    if "consensus" in arrays:
        axes, view = row_of_axes[2], view_of(event, shape_of(frame))
        ground, agreed = frame[view.slices][..., ::-1], arrays["consensus"][view.slices]
        draw_picture(axes, event, SCALES["consensus"].over(ground, agreed, 1), view)
        agreement, top = number(row.baseline_agreement, ".2f"), number(row.top_overlap, ".0%")
        key = "Δ under every compared fill:\norange above 0, purple below"
        name_axes(axes, f"Fills: rank correlation {agreement},\ntop overlap {top}", key)
    return figure


def regions_figure(
    event: Event,
    frame: Frame,
    header: Header,
    arrays: Values,
    rows: Sequence["RegionRow"],
    warning: str,
) -> Figure:
    text = (
        f"{event.detection.label} on {place(event)}; model {header.model_name}. Diamonds: each "
        f"region's Δ. Dots: the same shape at random places. {warning}"
    )
    figure = captioned_figure(9, max(3.4, 1.1 + 0.4 * len(rows)), text)
    picture_axes, axes = figure.subplots(1, 2, width_ratios=(2, 3))
    picture, labels = frame[..., ::-1].astype(float), []
    for line, (row, mask, chance) in enumerate(
        zip(rows, arrays["masks"], arrays["random_deltas"], strict=True)
    ):
        colour = class_colour(line)
        picture[mask] = 0.55 * picture[mask] + 0.45 * np.array(rgb_of(colour))
        axes.plot(chance, line + np.linspace(-0.2, 0.2, len(chance)), ".", color=_CHANCE, ms=3)
        rank = "no comparison" if row.percentile is None else f"percentile {row.percentile:.0f}"
        if row.delta is not None:
            axes.plot(row.delta, line, "D", color=colour, mec="black")
        labels.append(f"{row.region}\n{row.status if row.delta is None else rank}")
    height, width = shape_of(frame)
    draw_picture(picture_axes, event, picture.astype(np.uint8), Rect(0, 0, width, height))
    axes.set_yticks(range(len(rows)), labels, **as_written())
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(0, color="black", lw=0.5)
    name_axes(picture_axes, "Regions")
    label = legend(header.settings, "reported" if rows[0].delta_kind == "reported" else "redetect")
    name_axes(axes, "Effect of hiding each region", label)
    return figure


def across_figure(
    header: Header,
    groups: Sequence[tuple["Group", int, Values]],
    rows: Sequence["AcrossRow"],
    finding: str,
    directions: str,
) -> Figure:
    """A row of pictures for each group, given with its number of maps and its arrays."""
    has_units = rows[0].unit_id is not None
    each = "unit" if has_units else "track, or else each source,"
    text = (
        f"{finding}\nModel {header.model_name}. Each {each} is averaged first. The body lies along "
        f"x, in body lengths. {directions}"
    )
    between = "units" if has_units else "tracks or sources"
    figure = captioned_figure(10, 2 + 2.9 * len(groups), text)
    grid = figure.add_gridspec(len(groups) + 1, 3, height_ratios=[3] * len(groups) + [2])
    for line, (group, count, arrays) in enumerate(groups):
        panels = [figure.add_subplot(grid[line, column]) for column in range(3)]
        _draw_mean(panels, header, group, count, arrays, between)
    axes = figure.add_subplot(grid[-1, :])
    for number_of_class, name in enumerate(dict.fromkeys(row.behavior_class for row in rows)):
        own = [row for row in rows if row.behavior_class == name]
        axes.plot(*_shares(own), ".", color=class_colour(number_of_class), label=f" {name}")
    axes.plot(*_shares([row for row in rows if row.background]), "o", c=_MAP, mfc="none", ms=9)
    for entry in axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        entry.set(**as_written())
    axes.set_ylim(-0.05, 1.05)
    axes.locator_params("x", integer=True)
    is_measured = any(row.outside_share is not None for row in rows)
    title = "Outside the box" if is_measured else "Outside the box: not measured"
    name_axes(
        axes,
        title,
        "frame",
        "share of the drops" if groups[0][0].delta_kind else "share of the map",
    )
    return figure


def show_mean(axes: Any, arrays: Values, name: str, limit: float) -> None:
    """A mean map over the mean picture, in body lengths."""
    grey = np.nan_to_num(arrays["mean_picture"], nan=255).astype(np.uint8)
    axes.imshow(SCALES[name].over(np.dstack([grey] * 3), arrays["mean"], limit), extent=_ALIGNED)


def _draw_mean(
    panels: Sequence[Any], header: Header, group: "Group", count: int, arrays: Values, between: str
) -> None:
    name = map_names(group.delta_kind)[0]
    animals, limit = int(arrays["count"].max()), largest_size(arrays["mean"])
    show_mean(panels[0], arrays, name, limit)
    label = legend(header.settings, group.delta_kind).replace(", ", ",\n", 1)
    colour_bar(panels[0].inset_axes((1.04, 0, 0.05, 1)), name, limit, label)
    name_axes(panels[0], f"Mean of {group.class_name}, {counted(count, 'map')}")
    others = (("spread_within", "SD between frames"), ("count_frames", "Frames with a score"))
    if animals > 1:
        others = (("spread", f"SD between {between}"), ("count", "Those with a score"))
    for axes, (key, title) in zip(panels[1:], others, strict=True):
        image = axes.imshow(arrays[key], extent=_ALIGNED, vmin=0, cmap="viridis")
        axes.figure.colorbar(image, axes.inset_axes((1.04, 0, 0.05, 1))).ax.tick_params(labelsize=8)
        name_axes(axes, title)


def _shares(rows: Sequence["AcrossRow"]) -> tuple[Any, Any]:
    measured = [row for row in rows if row.outside_share is not None]
    return [row.frame_index for row in measured], [row.outside_share for row in measured]
