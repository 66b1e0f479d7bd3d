"""The latest plot, in a dock below the canvas. It can be zoomed, saved, or floated to be larger."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from matplotlib.backends.backend_qt import NavigationToolbar2QT
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_yoru_explain.core.errors import reading
from napari_yoru_explain.export.figures import DRAWING
from napari_yoru_explain.sources.pictures import open_picture

DOCK_NAME = "YORU Explain plot"
_SHARE_OF_HEIGHT = 0.42
_DPI_RANGE = (30, 130)
_LARGER_TEXT = 1.15  # than in proportion, which is as much as a caption's lines have room for
_SAVED_DPI = 150
_TOOLS = ("Home", "Pan", "Zoom", "Save")


class _Canvas(FigureCanvasQTAgg):
    """The figure shrinks as a whole, so that its text never runs into its axes."""

    def __init__(self, figure: Figure) -> None:
        self._inches = figure.get_size_inches().copy()
        super().__init__(figure)  # type: ignore[no-untyped-call]

    def resizeEvent(self, event: Any) -> None:
        fitting = min(
            event.size().width() / self._inches[0], event.size().height() / self._inches[1]
        )
        least, most = _DPI_RANGE
        self.figure.dpi = min(max(_LARGER_TEXT * fitting, least), most) * self.device_pixel_ratio
        super().resizeEvent(event)  # type: ignore[no-untyped-call]

    def sizeHint(self) -> QSize:
        return QSize(200, 100)

    def draw(self) -> None:
        with DRAWING:
            super().draw()  # type: ignore[no-untyped-call]


class _Toolbar(NavigationToolbar2QT):
    toolitems: Any = [item for item in NavigationToolbar2QT.toolitems if item[0] in _TOOLS]  # noqa: RUF012


class PlotView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.figure: Figure | None = None
        QHBoxLayout(self).setContentsMargins(0, 0, 0, 0)

    def show_figure(self, figure: Figure) -> None:
        while (item := self.layout().takeAt(0)) is not None:
            item.widget().hide()
            item.widget().deleteLater()
        self.figure, canvas = figure, _Canvas(figure)
        toolbar: Any = _Toolbar(canvas, self, coordinates=False)  # type: ignore[no-untyped-call]
        toolbar.setOrientation(Qt.Orientation.Vertical)
        self.layout().addWidget(toolbar)
        self.layout().addWidget(canvas, 1)


def show_plot(viewer: Any, closing: ExitStack, figure: Figure) -> None:
    """In place of the last one. The dock goes with the plugin's own."""
    view = viewer.window.dock_widgets.get(DOCK_NAME)
    if view is None:
        view = PlotView()
        dock = viewer.window.add_dock_widget(view, name=DOCK_NAME, area="bottom")
        window = dock.parent()
        closing.enter_context(_below_the_canvas_only(window))
        closing.callback(_remove, viewer.window)
        height = round(_SHARE_OF_HEIGHT * window.height())
        window.resizeDocks([dock], [height], Qt.Orientation.Vertical)
        viewer.scene.camera.zoom *= 1 - _SHARE_OF_HEIGHT  # what was in view stays in view
    view.show_figure(figure)
    view.parent().show()


@contextmanager
def _below_the_canvas_only(window: Any) -> Iterator[None]:
    """Keep the docks at the sides at their full height while a plot is docked at the bottom.

    By default the bottom takes the window's whole width, and on a small screen the layer controls
    then push the window beyond the screen's edge.
    """
    sides = {
        Qt.Corner.BottomLeftCorner: Qt.DockWidgetArea.LeftDockWidgetArea,
        Qt.Corner.BottomRightCorner: Qt.DockWidgetArea.RightDockWidgetArea,
    }
    before = {corner: window.corner(corner) for corner in sides}
    for corner, side in sides.items():
        window.setCorner(corner, side)
    try:
        yield
    finally:
        with suppress(RuntimeError):  # the window has been closed
            for corner, side in before.items():
                window.setCorner(corner, side)


def _remove(window: Any) -> None:
    with suppress(AttributeError, LookupError, RuntimeError):  # it or napari has been closed
        window.remove_dock_widget(window.dock_widgets[DOCK_NAME])


def saved_plot(path: Path) -> Figure:
    """A plot that was saved as a picture."""
    with reading(path), open_picture(path) as picture:
        pixels = picture.convert("RGB")
    figure = Figure((pixels.width / _SAVED_DPI, pixels.height / _SAVED_DPI))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels)
    axes.set_axis_off()
    return figure
