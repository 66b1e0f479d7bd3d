"""The progress bar with its time left, Cancel, and the last message."""

import time

from qtpy.QtWidgets import QProgressBar

from napari_yoru_explain.runs.wording import duration
from napari_yoru_explain.viewer.panels.parts import Panel, label, row
from napari_yoru_explain.viewer.session import Session

_STEPS = 1000


class StatusPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.bar, self.message = QProgressBar(maximum=_STEPS, textVisible=False), label()
        self.cancel = self.button("Cancel", "Stop. What is finished stays.", session.jobs.cancel)
        self.stage = label()
        self.running = row(self.bar, self.cancel)
        self.lay_out(self.running, self.stage, self.message, margin=0)
        self._title, self._seen = "", list[tuple[float, float]]()
        session.said.connect(self.say)
        session.jobs.failed.connect(self.warn)
        session.jobs.started.connect(self._on_started)
        session.jobs.progressed.connect(self._on_progress)
        session.jobs.ended.connect(self._on_ended)
        self._on_ended(False)
        self.say("")

    def say(self, text: str, style: str = "") -> None:
        self.message.setText(text)
        self.message.setVisible(bool(text))
        if style != self.message.styleSheet():
            self.message.setStyleSheet(style)

    def warn(self, text: str) -> None:
        self.say(text, "border-left: 3px solid #e5484d; padding-left: 4px")

    def _on_started(self, title: str) -> None:
        self._title, self._seen = title, []
        self.bar.setValue(0)
        self.stage.setText(title)
        self.say("")
        self.running.show()
        self.stage.show()

    def _on_progress(self, stage: str, fraction: float) -> None:
        self.bar.setValue(round(_STEPS * fraction))
        now, left = time.monotonic(), ""
        self._seen.append((now, fraction))
        then, before = self._seen[len(self._seen) // 3]  # the start is slower than the rest
        if fraction > before and now - then > 0.7:
            left = f", {duration((now - then) * (1 - fraction) / (fraction - before))} left"
        self.stage.setText(f"{self._title} ({stage}){left}")

    def _on_ended(self, cancelled: bool) -> None:
        self.running.hide()
        self.stage.hide()
        if cancelled:
            self.say("Cancelled. What was finished is kept.")
