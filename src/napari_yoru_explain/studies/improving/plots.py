"""The pictures of a model's mistakes, and its scorecard."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from napari_yoru_explain.export.figures import as_written
from napari_yoru_explain.export.palette import TARGET, class_colour
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.studies.improving.mistakes import KINDS, Mistake
from napari_yoru_explain.studies.improving.scorecard import ALL, NOTHING, SPLIT_WORDS, Scorecard
from napari_yoru_explain.studies.plots import captioned_figure, name_axes

_ACROSS, _WORST = 4, 8


def mistakes_figure(mistakes: Sequence[Mistake], frames: Frames, text: str) -> Figure:
    counts, lines = Counter(one.kind for one in mistakes), 2 if len(mistakes) > _ACROSS else 1
    figure = captioned_figure(
        11, 0.2 + 2.3 * lines, f"{text} Yellow: the mistake. White: its label."
    )
    grid = figure.add_gridspec(lines, 1 + _ACROSS)
    bars = figure.add_subplot(grid[:, 0])
    words = [kind.replace("_", " ") for kind in KINDS]
    bars.bar_label(bars.barh(words, [counts[kind] for kind in KINDS], color="grey"), fontsize=8)
    bars.set(xticks=[], ylim=(len(KINDS) - 0.5, -0.5))
    bars.margins(x=0.2)
    name_axes(bars, "Mistakes")
    for rank, one in enumerate(mistakes[:_WORST]):
        axes = figure.add_subplot(grid[rank // _ACROSS, 1 + rank % _ACROSS])
        axes.imshow(frames[one.frame_index][..., ::-1])
        for box, colour in ((one.label, "white"), (one.target, TARGET)):
            if box is not None:
                axes.add_patch(Polygon(box.outline.corners(), fill=False, edgecolor=colour))
        (x, y), half = one.target.box.centre, 0.75 * max(*one.target.box.size, 1)
        axes.set(xticks=[], yticks=[], xlim=(x - half, x + half), ylim=(y + half, y - half))
        file = frames.name_of(one.frame_index).rpartition("/")[2]
        name_axes(
            axes, f"{one.kind.replace('_', ' ')}, IoU {one.iou:.2f}", f"{one.target.label}\n{file}"
        )
    return figure


def scorecard_figure(card: Scorecard, text: str) -> Figure:
    """A row for each split and model, so that two models stand one above the other."""
    splits = dict.fromkeys(row.split for row in card.scores)
    models = dict.fromkeys(row.model for row in card.scores)
    parts = [(model, split) for split in splits for model in models]
    text += f"\nThe row {NOTHING} also counts a second box on an animal that has its right one."
    figure = captioned_figure(10, 2.9 * len(parts), text)
    for (matrix, *curves), (model, split) in zip(
        figure.subplots(len(parts), 3, squeeze=False), parts, strict=True
    ):
        _draw_confusions(matrix, card, model, split)
        own = [row for row in card.scores if (row.model, row.split) == (model, split)]
        for axes, measure in zip(curves, ("precision", "recall"), strict=True):
            for place, whole in enumerate(row for row in own if row.behavior_class != ALL):
                key = model, split, whole.behavior_class
                rows = [r for r in card.thresholds if (r.model, r.split, r.behavior_class) == key]
                values = np.array([row[measure] for row in rows], float)
                label = f" {whole.behavior_class} ({whole.n_labels} labels)"
                axes.plot([r.threshold for r in rows], values, c=class_colour(place), label=label)
            axes.axvline(own[0].threshold, color="grey", linestyle=":")
            axes.set(xlim=(0, 1), ylim=(-0.03, 1.03))
            name_axes(axes, measure.capitalize(), "confidence threshold (dotted: in use)")
        for entry in curves[-1].legend(fontsize=8, loc="lower left").get_texts():
            entry.set(**as_written())
    return figure


def _draw_confusions(axes: Any, card: Scorecard, model: str, split: str) -> None:
    rows = [row for row in card.confusions if (row.model, row.split) == (model, split)]
    names = list(dict.fromkeys(row.label_class for row in rows))
    counts = np.full((len(names), len(names)), np.nan)
    for row in rows:
        counts[names.index(row.label_class), names.index(row.reported_class)] = row.count
    most = max(np.nanmax(counts, initial=0), 1)
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=most, aspect="auto")
    for (line, column), count in np.ndenumerate(counts):
        if np.isfinite(count):
            colour = "white" if count > most / 2 else "black"
            axes.text(column, line, f"{count:.0f}", color=colour, ha="center", va="center", size=8)
    axes.set_xticks(range(len(names)), names, rotation=30 if len(names) > 4 else 0, **as_written())
    axes.set_yticks(range(len(names)), names, **as_written())
    name_axes(axes, f"{model}\n{SPLIT_WORDS[split]} frames", "reported as", "labelled as")
