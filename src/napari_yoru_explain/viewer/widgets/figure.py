"""A plot in a window of its own, where it can be zoomed and saved."""

from typing import Any

from matplotlib.backends.backend_qt import NavigationToolbar2QT
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QVBoxLayout, QWidget

from napari_yoru_explain.export.figures import DRAWING


class _Canvas(FigureCanvasQTAgg):
    def draw(self) -> None:
        with DRAWING:
            super().draw()  # type: ignore[no-untyped-call]


class FigureWindow(QDialog):
    def __init__(self, parent: QWidget, title: str, figure: Any) -> None:
        super().__init__(parent, windowTitle=title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.figure, (width, height) = figure, figure.get_size_inches() * figure.dpi
        canvas: Any = _Canvas(figure)  # type: ignore[no-untyped-call]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(NavigationToolbar2QT(canvas, self, coordinates=False))  # type: ignore[no-untyped-call]
        layout.addWidget(canvas, 1)
        self.resize(int(width), int(height) + 45)
        self.show()
