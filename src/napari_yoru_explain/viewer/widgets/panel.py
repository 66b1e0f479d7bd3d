"""What every panel is, and the small Qt pieces that they share."""

import html
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_yoru_explain.viewer.actions.actions import Actions


@dataclass(frozen=True)
class Link:
    """What ties one dock's widgets to the viewer's actions and state, until that dock is closed."""

    actions: Actions
    closing: ExitStack

    def listen(self, signal: Any, slot: Callable[..., object]) -> None:
        signal.connect(slot)
        self.closing.callback(signal.disconnect, slot)


def tip(text: str) -> str:
    """As rich text, which Qt wraps."""
    return f"<p>{html.escape(text)}</p>"


def label(text: str = "") -> QLabel:
    """Users' text stays text, and a long path never widens the dock."""
    widget = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    widget.setMinimumWidth(40)
    return widget


def heading(text: str) -> QLabel:
    widget = label(text)
    widget.setStyleSheet("font-weight: bold; margin-top: 4px")
    return widget


def shrinkable(box: QComboBox) -> QComboBox:
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(4)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def row(*widgets: QWidget) -> QWidget:
    return _packed(QHBoxLayout, widgets)


def column(*widgets: QWidget) -> QWidget:
    return _packed(QVBoxLayout, widgets)


def _packed(kind: Any, widgets: tuple[QWidget, ...]) -> QWidget:
    holder = QWidget()
    layout = kind(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def folded(title: str, *widgets: QWidget) -> QWidget:
    box = QCollapsible(title)
    box.layout().setContentsMargins(0, 0, 0, 0)
    box.content().layout().setContentsMargins(4, 0, 0, 0)
    box.setDuration(0)
    box.addWidget(column(*widgets))
    box.collapse(animate=False)
    return box


def open_outside(path: Path) -> bool:
    """In the system's program for such files. Says whether one took it."""
    return bool(QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))))


class Panel(QWidget):
    """Whatever its buttons raise becomes a message."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.commands = link.actions  # Qt has its own use for the name `actions`
        self.state, self.canvas = link.actions.state, link.actions.canvas
        self.workers, self._closing = link.actions.workers, link.closing

    def lay_out(
        self, *widgets: QWidget, margin: int = 4, stretch: Mapping[QWidget, int] = {}
    ) -> None:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(*[margin] * 4)
        layout.setSpacing(4)
        for widget in widgets:
            layout.addWidget(widget, stretch.get(widget, 0))
        if not stretch and margin:  # a tab, and not a part of one
            layout.addStretch()

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        workers = self.workers
        return lambda *_: workers.attempt(action)

    def button(self, text: str, purpose: str, action: Callable[[], object]) -> QPushButton:
        widget = QPushButton(text, toolTip=tip(purpose))
        widget.clicked.connect(self.guarded(action))
        return widget

    def show_figure(self, figure: Any) -> None:
        from napari_yoru_explain.viewer.widgets.figure import show_plot

        show_plot(self.canvas.viewer, self._closing, figure)

    def ask(
        self, title: str, then: Callable[[Path], object], kinds: str = "", *, save: str = ""
    ) -> None:
        """Ask for a file of these kinds, or else a folder, without holding up the viewer."""
        scene = self.state.scene
        near = scene.frames.path.parent if scene and scene.frames.path else Path.home()
        dialog, workers = QFileDialog(self, title, str(near), kinds), self.workers
        modes = QFileDialog.FileMode
        dialog.setFileMode(
            modes.AnyFile if save else modes.ExistingFile if kinds else modes.Directory
        )
        if save:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # it would be refused
            dialog.selectFile(save)

        def chosen(name: str) -> None:
            path, kind = Path(name), dialog.selectedNameFilter().partition("*")[2]
            if save and not path.suffix:
                path = path.with_suffix(kind.rstrip(")").partition(" ")[0])
            workers.attempt(lambda: then(path))

        dialog.fileSelected.connect(chosen)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
