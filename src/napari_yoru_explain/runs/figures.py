"""Figures of maps, for papers and as a run's previews."""

import io
import textwrap
import threading
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.header import Header
from napari_yoru_explain.runs.palette import SCALES, TARGET, rgb_of
from napari_yoru_explain.runs.wording import caption, legend

_NOT_SCORED = "#202020"
_JAPANESE_FONTS = (
    "Yu Gothic",
    "Meiryo",
    "MS Gothic",
    "Hiragino Sans",
    "Noto Sans CJK JP",
    "IPAGothic",
)
DRAWING = threading.RLock()  # matplotlib's fonts and settings are shared


@cache
def as_written() -> dict[str, Any]:
    """Keywords for text that comes from users: no mathematics, and a font for Japanese."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in _JAPANESE_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def view_of(event: Event, frame: Frame) -> Rect:
    """The tiled region with a margin; for a gradient map, the frame."""
    height, width = shape_of(frame)
    region = event.array("roi")
    if region is None or region.shape != (4,):
        return Rect(0, 0, width, height)
    margin = 0.04 * max(region[2:] - region[:2])
    return Rect(
        *np.clip(region + margin * np.array([-1, -1, 1, 1]), 0, [width, height] * 2)
        .astype(int)
        .tolist()
    )


def draw_map(axes: Any, event: Event, frame: Frame | None, view: Rect, limit: float) -> None:
    """The map over the frame; without one, in solid colours on a ground that means not scored."""
    name = event.map_names[0]
    scale, values = SCALES[name], event.map(name)[view.slices]
    ground = (
        np.full((*view.shape, 3), 255, np.uint8) if frame is None else frame[view.slices][..., ::-1]
    )
    picture = scale.over(ground, values, limit)
    if frame is None:
        picture[np.isnan(values)] = rgb_of(_NOT_SCORED)
    elif event.lost:
        picture = SCALES["lost_fraction"].over(picture, event.map("lost_fraction")[view.slices], 1)
    draw_picture(axes, event, picture, view)


def draw_picture(axes: Any, event: Event, picture: Frame, view: Rect) -> None:
    axes.imshow(picture, extent=(view.x0, view.x1, view.y1, view.y0), interpolation="nearest")
    axes.add_patch(
        Polygon(event.detection.outline.corners(), fill=False, edgecolor=TARGET, linewidth=1)
    )
    axes.set(xticks=[], yticks=[], xlim=(view.x0, view.x1), ylim=(view.y1, view.y0))


def colour_bar(axes: Any, name: str, limit: float, label: str, **options: Any) -> None:
    table = SCALES[name].table()
    on_white = ListedColormap(table[:, :3] * table[:, 3:] + 1 - table[:, 3:])
    bar = axes.figure.colorbar(
        ScalarMappable(Normalize(*SCALES[name].limits(limit)), on_white), cax=axes, **options
    )
    bar.set_label(label, fontsize=8, **as_written())
    bar.locator = mpl.ticker.MaxNLocator(4, symmetric=SCALES[name].signed)
    axes.tick_params(labelsize=8)


def map_figure(event: Event, frame: Frame, header: Header, limit: float | None = None) -> Figure:
    """Frame, map and overlay, with a colour bar and a caption that says how it was made."""
    view, limit = view_of(event, frame), limit or event.limit
    side, bottom = 2.8, 0.65  # inches
    tall = side * float(np.clip(view.shape[0] / view.shape[1], 0.4, 1.5))
    width, height = 3 * (side + 0.1) + 1.1, bottom + tall + 0.35
    figure = Figure((width, height), facecolor="white")
    frame_axes, map_axes, overlay_axes, bar_axes = (
        figure.add_axes(
            ((0.1 + place * (side + 0.1)) / width, bottom / height, across / width, tall / height)
        )
        for place, across in enumerate((side, side, side, 0.13))
    )
    draw_picture(frame_axes, event, frame[view.slices][..., ::-1], view)
    draw_map(map_axes, event, None, view, limit)
    draw_map(overlay_axes, event, frame, view, limit)
    titles = (
        "Frame",
        "Map (black: not scored)" if event.row["method"] == "occlusion" else "Map",
        "Overlay",
    )
    for axes, title in zip((frame_axes, map_axes, overlay_axes), titles, strict=True):
        axes.set_title(title, fontsize=9, y=1)
    colour_bar(bar_axes, event.map_names[0], limit, legend(header.settings))
    text = textwrap.fill(caption(event, header), 150)
    figure.text(0.1 / width, (bottom - 0.1) / height, text, fontsize=8, va="top", **as_written())
    return figure


def comparison_figure(
    maps: Sequence[tuple[Event, Header]], frame: Frame, *, shared_scale: bool
) -> Figure:
    """Overlays side by side, which pan and zoom together, each above its own labelled scale."""
    views = np.array([view_of(event, frame) for event, _ in maps])
    view = Rect(*views[:, :2].min(0).tolist(), *views[:, 2:].max(0).tolist())
    largest = max(event.limit for event, _ in maps)
    figure = Figure((max(3.3 * len(maps), 6), 4), facecolor="white")
    row = figure.subplots(1, len(maps), sharex=True, sharey=True, squeeze=False)[0]
    figure.subplots_adjust(0.03, 0.2, 0.97, 0.9, wspace=0.12)
    for axes, (event, header) in zip(row, maps, strict=True):
        limit = largest if shared_scale else event.limit
        draw_map(axes, event, frame, view, limit)
        axes.set_title(f"{header.model_name}: {event.detection.label}", fontsize=8, **as_written())
        bar = axes.inset_axes((0, -0.08, 1, 0.05))
        colour_bar(
            bar, event.map_names[0], limit, legend(header.settings), orientation="horizontal"
        )
    return figure


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 300) -> bytes:
    """SVG and PDF keep their text as text."""
    buffer = io.BytesIO()
    with (
        DRAWING,
        mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=dpi, facecolor="white")
    return buffer.getvalue()


def preview(event: Event, frame: Frame, header: Header) -> bytes:
    figure = map_figure(event, frame, header)
    picture = figure_bytes(figure, dpi=100)
    figure.clear()  # its parts refer to each other, and would wait for the garbage collector
    return picture
