"""Figures of maps, for papers."""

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
from napari_yoru_explain.export.lettering import JAPANESE_FONTS
from napari_yoru_explain.export.palette import SCALES, TARGET
from napari_yoru_explain.export.pictures import map_picture, panel_titles, view_of
from napari_yoru_explain.export.wording import caption, kind_shown, legend
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header

DRAWING = threading.RLock()  # matplotlib's fonts and settings are shared


@cache
def as_written() -> dict[str, Any]:
    """Keywords for text that comes from users: no mathematics, and a font for Japanese."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in JAPANESE_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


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


def map_figure(
    event: Event, name: str, frame: Frame, header: Header, limit: float | None = None
) -> Figure:
    """Frame, map and overlay, with a colour bar and a caption that says how it was made."""
    view, limit = view_of(event, shape_of(frame)), limit or event.limit(name)
    lines = textwrap.wrap(caption(event, header, name), 150)
    side, bottom = 2.8, 0.25 + 0.14 * len(lines)  # inches
    tall = side * float(np.clip(view.shape[0] / view.shape[1], 0.4, 1.5))
    width, height = 3 * (side + 0.1) + 1.1, bottom + tall + 0.35
    figure = Figure((width, height), facecolor="white")
    *panels, bar_axes = (
        figure.add_axes(
            ((0.1 + place * (side + 0.1)) / width, bottom / height, across / width, tall / height)
        )
        for place, across in enumerate((side, side, side, 0.13))
    )
    pictures = (
        frame[view.slices][..., ::-1],
        map_picture(event, name, None, view, limit),
        map_picture(event, name, frame, view, limit),
    )
    for axes, picture, title in zip(panels, pictures, panel_titles(event), strict=True):
        draw_picture(axes, event, picture, view)
        axes.set_title(title, fontsize=9, y=1)
    label = legend(header.settings, kind_shown(event.delta_kind, name))
    colour_bar(bar_axes, name, limit, label.replace(", ", ",\n", 1))
    place = 0.1 / width, (bottom - 0.1) / height
    figure.text(*place, "\n".join(lines), fontsize=8, va="top", **as_written())
    return figure


def comparison_figure(
    maps: Sequence[tuple[Event, Header]], frame: Frame, *, shared_scale: bool
) -> Figure:
    """Overlays side by side, which pan and zoom together, each above its own labelled scale."""
    views = np.array([view_of(event, shape_of(frame)) for event, _ in maps])
    view = Rect(*views[:, :2].min(0).tolist(), *views[:, 2:].max(0).tolist())
    largest = max(event.limit() for event, _ in maps)
    figure = Figure((max(3.3 * len(maps), 6), 4.2), facecolor="white")
    row = figure.subplots(1, len(maps), sharex=True, sharey=True, squeeze=False)[0]
    figure.subplots_adjust(0.03, 0.2, 0.97, 0.88, wspace=0.12)
    for axes, (event, header) in zip(row, maps, strict=True):
        name, limit = event.map_names[0], largest if shared_scale else event.limit()
        draw_picture(axes, event, map_picture(event, name, frame, view, limit), view)
        title = f"{header.model_name}: {event.detection.label}"
        if event.is_miss:
            title += " (not reported)"
        if event.row.baseline_removes is False:
            title += "\nThis fill does not remove the detection."
        axes.set_title(title, fontsize=8, **as_written())
        label = legend(header.settings, event.delta_kind)
        bar = axes.inset_axes((0, -0.08, 1, 0.05))
        colour_bar(bar, name, limit, label, orientation="horizontal")
    return figure


def picture_figure(frame: Frame, text: str) -> Figure:
    """One B,G,R picture with a caption."""
    figure = Figure((7, 6), facecolor="white", layout="constrained")
    axes = figure.subplots()
    axes.imshow(frame[..., ::-1])
    axes.set(xticks=[], yticks=[])
    axes.set_xlabel(textwrap.fill(text, 90), fontsize=9, **as_written())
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
