"""The dock widget."""

from importlib import import_module
from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.keys import bind_keys
from napari_yoru_explain.viewer.panels.explain import ExplainPanel
from napari_yoru_explain.viewer.panels.inputs import InputsPanel
from napari_yoru_explain.viewer.panels.status import StatusPanel
from napari_yoru_explain.viewer.session import Session

_TABS = {
    "Explain": "Explain the selected detection.",
    "Find": "Look through a whole video, and explain many detections.",
    "Compare": "Probe with a rectangle; compare baselines or models.",
    "Check": "Can the map be trusted? Which body part? Why was it missed?",
}


class ExplainWidget(QWidget):
    """The tabs after the first are built when they are first opened."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.session = session = Session(napari_viewer)
        self.explainer = Explainer(session)
        self.inputs, self.status = InputsPanel(session), StatusPanel(session)
        self.tabs = QTabWidget()
        for place, (title, purpose) in enumerate(_TABS.items()):
            self.tabs.addTab(QScrollArea(widgetResizable=True), title)
            self.tabs.setTabToolTip(place, purpose)
        self.tabs.widget(0).setWidget(ExplainPanel(session, self.explainer, self.inputs.options))
        self.tabs.currentChanged.connect(lambda place: self.panel(list(_TABS)[place]))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 2, 4, 2)
        layout.setSpacing(4)
        layout.addWidget(self.inputs)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status)
        self.setMinimumWidth(340)
        bind_keys(session, self.explainer)
        self.destroyed.connect(lambda *_: session.closing.close())
        QApplication.instance().aboutToQuit.connect(session.jobs.close)
        session.follow_stage()
        self.inputs.list_sources()

    def changeEvent(self, event: Any) -> None:
        """Closing the dock takes the widget out of it."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.session.closing.close()

    def panel(self, title: str) -> Any:
        area = self.tabs.widget(list(_TABS).index(title))
        if area.widget() is None:
            module = import_module(f"{__package__}.panels.{title.lower()}")
            area.setWidget(getattr(module, f"{title}Panel")(self.session, self.explainer))
        return area.widget()
