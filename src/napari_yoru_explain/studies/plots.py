"""The plot of each study."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.figures import as_written, colour_bar, draw_picture, view_of
from napari_yoru_explain.runs.header import Header
from napari_yoru_explain.runs.palette import SCALES, TARGET, class_colour, rgb_of
from napari_yoru_explain.runs.wording import caption, counted, legend, number
from napari_yoru_explain.sources.frames import Frames

if TYPE_CHECKING:
    from napari_yoru_explain.studies.mistakes import Mistake

Values = Mapping[str, Any]
_MAP, _CHANCE = "#c0141e", "#8a8a8a"
_WORST = 8


def _figure(width: float, height: float, text: str) -> Figure:
    figure = Figure((width, height), facecolor="white", layout="constrained")
    lines = (textwrap.fill(part, int(15 * width)) for part in text.split("\n"))
    figure.supxlabel("\n".join(lines), fontsize=8, x=0.01, ha="left", **as_written())
    return figure


def _name(axes: Any, title: str, x: str = "", y: str = "") -> None:
    axes.set_title(title, fontsize=9, **as_written())
    axes.set_xlabel(x, fontsize=8, **as_written())
    axes.set_ylabel(y, fontsize=8, **as_written())
    axes.tick_params(labelsize=8)


def check_figure(event: Event, frame: Frame, header: Header, arrays: Values, row: Values) -> Figure:
    panels = 2 + ("consensus" in arrays)
    figure = _figure(3.5 * panels, 3.9, f"{row['verdict']}\n{caption(event, header)}")
    row_of_axes = figure.subplots(1, panels)
    for axes, name, done in zip(
        row_of_axes, ("deletion", "insertion"), ("hidden", "shown"), strict=False
    ):
        own, *chance = arrays[name]
        lines = axes.plot(arrays["fractions"], np.transpose(chance), ".-", c=_CHANCE, lw=0.7, ms=2)
        lines += axes.plot(arrays["fractions"], own, ".-", color=_MAP)
        measure = "auc" if row[f"{name}_auc"] + row[f"random_{name}_auc"] > -np.inf else "found"
        word = {"auc": "area", "found": "found on"}[measure]
        mean, spread = (row[f"random_{name}_{measure}{end}"] for end in ("", "_sd"))
        labels = (
            f"map: {word} {row[f'{name}_{measure}']:.3f}",
            f"random: {mean:.3f} ± {spread:.3f}",
        )
        axes.legend([lines[-1], lines[0]], labels, fontsize=8)
        axes.set_xlim(-0.02, 1.02)
        better = "lower" if name == "deletion" else "higher"
        title = f"{name.capitalize()} ({better} is better)"
        _name(axes, title, f"share of the region {done}", header.settings.score_text)
    if "consensus" in arrays:
        axes, view = row_of_axes[2], view_of(event, frame)
        over = SCALES["consensus"].over(frame[..., ::-1], arrays["consensus"], 1)
        draw_picture(axes, event, over[view.slices], view)
        agreement, top = number(row["baseline_agreement"], ".2f"), number(row["top_overlap"], ".0%")
        key = "Δ under every baseline:\norange above 0, purple below"
        _name(axes, f"Baselines: rank correlation {agreement},\ntop overlap {top}", key)
    return figure


def regions_figure(
    event: Event, frame: Frame, header: Header, arrays: Values, rows: Sequence[Values]
) -> Figure:
    key = "Diamonds: each region's Δ. Dots: the same shape at random places."
    figure = _figure(9, max(3.8, 1.5 + 0.4 * len(rows)), f"{key}\n{caption(event, header)}")
    picture_axes, axes = figure.subplots(1, 2, width_ratios=(2, 3))
    picture, labels = frame[..., ::-1].astype(float), []
    for place, (row, mask, chance) in enumerate(
        zip(rows, arrays["masks"], arrays["random_deltas"], strict=True)
    ):
        colour = class_colour(place)
        picture[mask] = 0.55 * picture[mask] + 0.45 * np.array(rgb_of(colour))
        heights = place + np.linspace(-0.2, 0.2, len(chance))
        axes.plot(chance, heights, ".", color=_CHANCE, ms=3)
        axes.plot(row["delta"], place, "D", color=colour, mec="black")
        rank = f"percentile {row['percentile']:.0f}" if row["percentile"] >= 0 else "no comparison"
        labels.append(f"{row['region']}\n{rank if row['delta'] == row['delta'] else row['status']}")
    height, width = shape_of(frame)
    draw_picture(picture_axes, event, picture.astype(np.uint8), Rect(0, 0, width, height))
    axes.set_yticks(range(len(rows)), labels, **as_written())
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(0, color="black", lw=0.5)
    _name(picture_axes, "Regions")
    _name(axes, "Effect of hiding each region", legend(header.settings.but(method="occlusion")))
    return figure


def mistakes_figure(mistakes: Sequence["Mistake"], frames: Frames) -> Figure:
    counts = Counter[str](one.kind for one in mistakes)
    kinds = ("miss", "false_alarm", "wrong_class")
    text = f"{counted(len(mistakes), 'mistake')} on {frames.name}, worst first."
    lines = 1 + (len(mistakes) > _WORST // 2)
    figure = _figure(10, 0.4 + 2.2 * lines, text)
    grid = figure.add_gridspec(lines, 1 + _WORST // 2)
    bars = figure.add_subplot(grid[:, 0])
    words = [kind.replace("_", "\n") for kind in kinds]
    bars.bar_label(bars.bar(words, [counts[kind] for kind in kinds], color=_CHANCE), fontsize=8)
    bars.set_yticks([])
    bars.margins(y=0.12)
    _name(bars, "Mistakes")
    for place, one in enumerate(mistakes[:_WORST]):
        axes = figure.add_subplot(grid[place // (_WORST // 2), 1 + place % (_WORST // 2)])
        axes.imshow(frames[one.frame_index][..., ::-1])
        axes.add_patch(Polygon(one.target.outline.corners(), fill=False, edgecolor=TARGET))
        (x, y), half = one.target.box.centre, 0.75 * max(*one.target.box.size, 1)
        axes.set(xticks=[], yticks=[], xlim=(x - half, x + half), ylim=(y + half, y - half))
        _name(axes, one.kind.replace("_", " "), f"{one.target.label}, frame {one.frame_index}")
    return figure


def across_figure(name: str, header: Header, arrays: Values, rows: Sequence[Values]) -> Figure:
    animals, label = int(arrays["count"].max()), legend(header.settings)
    flagged = [row for row in rows if row["background"]]
    text = (
        f"{counted(len(rows), 'map')} of {counted(animals, 'track or video')}, each averaged "
        f"first; model {header.model_name}. The body lies along x, in body lengths. Head and tail "
        "are not told apart: every map enters both ways round."
    ).replace("track or videos", "tracks or videos")
    figure = _figure(10, 5.6, text)
    grid = figure.add_gridspec(2, 3, height_ratios=(3, 2))
    mean, spread, count = (figure.add_subplot(grid[0, place]) for place in range(3))
    x0, y0, x1, y1 = arrays["extent"]
    extent, values = (x0, x1, y1, y0), arrays["mean"]
    grey = np.nan_to_num(arrays["mean_picture"], nan=255).astype(np.uint8)
    limit = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    mean.imshow(SCALES[name].over(np.dstack([grey] * 3), values, limit), extent=extent)
    colour_bar(mean.inset_axes((1.04, 0, 0.05, 1)), name, limit, label)
    _name(mean, "Mean, over the mean picture")
    between = animals > 1
    for axes, key, title in (
        (
            spread,
            "spread" if between else "spread_within",
            f"SD between {'animals' if between else 'frames'}",
        ),
        (
            count,
            "count" if between else "count_frames",
            f"{'Animals' if between else 'Frames'} with a score",
        ),
    ):
        image = axes.imshow(arrays[key], extent=extent, vmin=0, cmap="viridis")
        figure.colorbar(image, axes.inset_axes((1.04, 0, 0.05, 1))).ax.tick_params(labelsize=8)
        _name(axes, title)
    axes = figure.add_subplot(grid[1, :])
    for animal in dict.fromkeys((row["video_id"], row["track_id"]) for row in rows):
        own = [row for row in rows if (row["video_id"], row["track_id"]) == animal]
        axes.plot(*_shares(own), ".")
    axes.plot(*_shares(flagged), "o", color=_MAP, mfc="none", ms=9)
    axes.set_ylim(-0.05, 1.05)
    axes.locator_params("x", integer=True)
    title = f"The background carries the score in {counted(len(flagged), 'event')} (circled)"
    _name(axes, title, "frame", "share of the effect\noutside the box")
    return figure


def _shares(rows: Sequence[Values]) -> tuple[list[float], list[float]]:
    return [row["frame_index"] for row in rows], [row["outside_share"] for row in rows]
