"""The scene test on one sheet: its gaps, where the arena matters, and its strongest trials."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from napari_yoru_explain.core.boxes import Box, Floats
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.export.figures import DRAWING, as_written
from napari_yoru_explain.export.palette import MOVED, TARGET
from napari_yoru_explain.studies.scene.arena_map import GRID, ArenaMap
from napari_yoru_explain.studies.scene.result import SceneResult
from napari_yoru_explain.studies.scene.rows import ALL, SummaryRow
from napari_yoru_explain.studies.scene.statistics import LEAST_GAP
from napari_yoru_explain.studies.scene.trials import Trial

DPI = 110
_PAIRS_ACROSS, _PAIRS = 3, 12
_MOST_CLASSES = 4  # with more, the plot shows only all of them together and the dependent ones
_WIDTH, _MARGIN, _PICTURE, _LINE = 14.0, 0.3, 2.12, 0.185  # inches
_CHARACTERS = 175
_VERDICT_COLOURS = {"depends": "#c43c00", "no_sign": "#0072b2"}


class _Page:
    """A figure that is filled from the top, in inches."""

    def __init__(self, height: float) -> None:
        self.figure, self.height = Figure((_WIDTH, height), facecolor="white"), height
        self.canvas = self.axes(0, 0, _WIDTH, height)
        self.canvas.set(xlim=(0, _WIDTH), ylim=(height, 0), autoscale_on=False)
        self.canvas.set_axis_off()

    def show(self, picture: Frame, place: Box) -> Callable[[Floats], Floats]:
        """Draw the picture as large as fits. Returns the way from its pixels to inches."""
        scale = np.divide(place.size, shape_of(picture)[::-1]).min()
        across, down = np.multiply(shape_of(picture)[::-1], scale)
        size = max(round(across * DPI), 1), max(round(down * DPI), 1)
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)[..., ::-1]
        extent = place.x1, place.x1 + across, place.y1 + down, place.y1
        self.canvas.imshow(small, extent=extent, aspect="auto", interpolation="nearest")
        return lambda points: points * scale + place[:2]

    def outline(self, corners: Floats, **style: Any) -> None:
        self.canvas.add_artist(Polygon(corners, **style))

    def axes(self, left: float, top: float, width: float, height: float) -> Any:
        bottom = self.height - top - height
        place = left / _WIDTH, bottom / self.height, width / _WIDTH, height / self.height
        return self.figure.add_axes(place)

    def write(self, left: float, top: float, text: str, size: float = 10, **style: Any) -> None:
        x, y = left / _WIDTH, 1 - top / self.height
        self.figure.text(x, y, text, fontsize=size, va="top", **style, **as_written())


def scene_sheet(result: SceneResult) -> Figure:
    findings = [line for one in result.findings for line in _wrapped(one, "    ")]
    notes = _wrapped(" ".join(result.notes))
    rows, trials = _plotted(result.summary), _varied(result.strongest_first())
    floors = [shape_of(trial.transplant.floor) for trial in trials]
    tall = _PICTURE * min(max((height / width for height, width in floors), default=0), 1.4)
    plot = max(0.2 * len(rows), 2.4) if rows else 0

    plot_top = 0.8 + _LINE * len(findings)
    pairs_top = plot_top + (plot + 0.9 if rows else 0)
    pair_rows = -(-len(trials) // _PAIRS_ACROSS)
    notes_top = pairs_top + (0.35 if trials else 0) + pair_rows * (tall + 0.6)
    with DRAWING:
        page = _Page(notes_top + _LINE * len(notes) + _MARGIN)
        title = f"Scene test: {result.header.model_name}"
        page.write(_MARGIN, 0.2, title, 14, weight="bold")
        page.write(_MARGIN, 0.55, "\n".join(findings), linespacing=1.35)
        if rows:
            _draw_gaps(page.axes(2.6, plot_top + 0.2, 5.2, plot), rows)
        if result.arena_map is not None:
            place = Box(9.4, plot_top + 0.2, _WIDTH - _MARGIN, plot_top + 0.2 + plot)
            _draw_map(page, place, result.arena_map)
        if trials:
            heading = (
                f"The strongest of {len(result.trials):,} trials, not typical ones. Yellow: the "
                "animal's box. Blue: what the model reports there."
            )
            page.write(_MARGIN, pairs_top, heading, 11, weight="bold")
        for number, trial in enumerate(trials):
            row, column = divmod(number, _PAIRS_ACROSS)
            left = _MARGIN + column * (2 * _PICTURE + 0.31)
            _draw_pair(page, left, pairs_top + 0.35 + row * (tall + 0.6), tall, trial)
        page.write(_MARGIN, notes_top, "\n".join(notes), color="0.3")
    return page.figure


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _CHARACTERS, subsequent_indent=indent)


def _plotted(summary: Sequence[SummaryRow]) -> list[SummaryRow]:
    if all(row.gap is None for row in summary):
        return []
    is_crowded = len({row.behavior_class for row in summary}) > _MOST_CLASSES + 1
    return [
        row
        for row in summary
        if not is_crowded or row.behavior_class == ALL or row.verdict == "depends"
    ]


def _varied(trials: Sequence[Trial]) -> list[Trial]:
    """The first trial of each animal."""
    first = {trial.animal: trial for trial in reversed(trials)}
    return [trial for trial in trials if first[trial.animal] is trial][:_PAIRS]


def _draw_gaps(axes: Any, rows: Sequence[SummaryRow]) -> None:
    for place, row in enumerate(rows):
        colour = _VERDICT_COLOURS.get(row.verdict, "0.45")
        if row.gap is not None:
            width = 2.5 if row.behavior_class == ALL else 1
            axes.plot([row.gap_low, row.gap_high], [place] * 2, color=colour, linewidth=width)
            axes.plot(row.gap, place, "o", color=colour, markersize=3 + width)
        verdict, beside = row.verdict.replace("_", " "), axes.get_yaxis_transform()
        axes.text(1.02, place, verdict, color=colour, fontsize=9, va="center", transform=beside)
    axes.axvline(0, color="0.2", linewidth=0.8)
    axes.axvline(LEAST_GAP, color="0.6", linewidth=0.8, linestyle=":")
    names = [f"{row.test}, {_short(row.behavior_class)}" for row in rows]
    axes.set_yticks(range(len(rows)), names, fontsize=9, **as_written())
    lowest = min(row.gap_low or 0 for row in rows)
    axes.set(xlim=(min(lowest, -0.1) - 0.03, 1.03), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("Gap: kept with like hosts minus kept with unlike hosts (95% interval)")
    axes.spines[["top", "right"]].set_visible(False)


def _short(text: str, longest: int = 22) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _draw_map(page: _Page, place: Box, found: ArenaMap) -> None:
    floor = found.example.host.scene.floor
    inches, cell = page.show(floor, place), np.divide(shape_of(floor)[::-1], GRID)
    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1.5}
    for number, part in enumerate(found.rows[:-1]):
        row, column = divmod(number, GRID)
        corners = inches(Box(column, row, column + 1, row + 1).corners() * cell)
        tint = 0.9, 0.3, 0, 0.6 * (part.lost_share or 0)
        page.outline(corners, facecolor=tint, edgecolor="white", linewidth=0.5)
        x, y = corners.mean(0)
        page.write(x, y - 0.06, f"{part.n_lost}/{part.n_trials}", 9, ha="center", bbox=backing)
    around, (_, bottom) = found.rows[-1], inches(cell * GRID)
    page.write(place.x1, place.y1 - 0.22, "Class lost when only this part is the host's")
    below = f"The floor around the animal: {around.n_lost}/{around.n_trials}. One host is shown."
    page.write(place.x1, bottom + 0.08, below, 9)


def _draw_pair(page: _Page, left: float, top: float, tall: float, trial: Trial) -> None:
    page.write(left, top, _short(trial.title, 56), 9, color="0.3")
    before, after = trial.animal.detection, trial.transplant.animal.detection
    sides: list[tuple[str, Frame, list[tuple[Detection | None, str]]]] = [
        (f"Before: {before.label}", trial.animal.frame(), [(before, TARGET)]),
        (
            f"After: {trial.answer.text}",
            trial.picture(),
            [(after, TARGET), (trial.answer.found, MOVED)],
        ),
    ]
    for place, (text, picture, boxes) in enumerate(sides):
        start = left + place * (_PICTURE + 0.04)
        inches = page.show(picture, Box(start, top + 0.2, start + _PICTURE, top + 0.2 + tall))
        for found, edge in boxes:
            if found is not None:
                page.outline(inches(found.outline.corners()), fill=False, edgecolor=edge)
        name, _, last = text.rpartition(" ")
        is_lost = place == 1 and not trial.row.kept
        colour = _VERDICT_COLOURS["depends"] if is_lost else "black"
        page.write(start, top + tall + 0.24, f"{_short(name)} {last}", color=colour)
