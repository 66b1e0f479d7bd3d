"""The dock widget."""

from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QScrollArea, QTabWidget, QVBoxLayout, QWidget

from napari_yoru_explain.viewer.widgets.earlier import EarlierPanel
from napari_yoru_explain.viewer.widgets.explain import ExplainPanel
from napari_yoru_explain.viewer.widgets.inputs import InputsPanel
from napari_yoru_explain.viewer.widgets.panel import Link
from napari_yoru_explain.viewer.widgets.status import StatusPanel
from napari_yoru_explain.viewer.workspace import Workspace

_TABS = {
    "Explain": "Explain the selected detection.",
    "Find": "Look through a whole video, and explain many detections.",
    "Compare": "Probe with a rectangle; compare baselines or models.",
    "Check": "Can the map be trusted? Which body part? Why was it missed? Make a report.",
    "Scene": "Does the class come from the animal, or from its arena, place or company?",
    "Improve": "Score the model on its labels, and compare two.",
}


def _close_at_exit(closing: ExitStack) -> None:
    with suppress(RuntimeError):  # when Python exits, Qt may have deleted the timers already
        closing.close()


class ExplainWidget(QWidget):
    """The tabs after the first are built when they are first opened."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        workspace, closing = Workspace.of(napari_viewer), ExitStack()
        self.link = Link(workspace.open_dock(), closing)
        closing.callback(workspace.close_dock)
        self.destroyed.connect(lambda *_: _close_at_exit(closing))

        self.inputs, self.status = InputsPanel(self.link), StatusPanel(self.link)
        self.earlier, self.tabs = EarlierPanel(self.link), QTabWidget()
        for place, (title, purpose) in enumerate(_TABS.items()):
            self.tabs.addTab(QScrollArea(widgetResizable=True), title)
            self.tabs.setTabToolTip(place, purpose)
        self.tabs.widget(0).setWidget(ExplainPanel(self.link, self.inputs.options))
        self.tabs.currentChanged.connect(lambda place: self.panel(list(_TABS)[place]))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 2, 4, 2)
        layout.setSpacing(4)
        layout.addWidget(self.inputs)
        layout.addWidget(self.earlier)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status)
        self.setMinimumWidth(340)

    def changeEvent(self, event: Any) -> None:
        """Closing the dock takes the widget out of it."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.link.closing.close()

    def panel(self, title: str) -> Any:
        area = self.tabs.widget(list(_TABS).index(title))
        if area.widget() is None:
            module = import_module(f"{__package__}.{title.lower()}")
            area.setWidget(getattr(module, f"{title}Panel")(self.link))
        return area.widget()
