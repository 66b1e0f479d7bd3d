"""The progress bar with its time left, Cancel, and the last message."""

import time

from qtpy.QtWidgets import QProgressBar

from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.export.wording import duration
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, label, row

_STEPS = 1000


class StatusPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.bar, self.message = QProgressBar(maximum=_STEPS, textVisible=False), label()
        self.cancel = self.button("Cancel", "Stop. What is finished stays.", self.workers.cancel)
        self.stage = label()
        self.running = row(self.bar, self.cancel)
        self.lay_out(self.running, self.stage, self.message, margin=0)
        self._title, self._seen = "", list[tuple[float, float]]()
        link.listen(self.state.said, self.say)
        link.listen(self.state.scene_changed, self._on_scene)
        link.listen(self.workers.failed, self.warn)
        link.listen(self.workers.started, self._on_started)
        link.listen(self.workers.progressed, self._on_progress)
        link.listen(self.workers.ended, self._on_ended)
        self._on_ended(False)
        self._on_scene()

    def _on_scene(self) -> None:
        scene = self.state.scene
        conversion = scene.frames.conversion if scene else None
        seen = f"The model sees {conversion}." if conversion else ""
        self.say(f"{scene.note} {seen}".strip() if scene else "")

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

    def _on_progress(self, progress: Progress) -> None:
        stage, fraction = progress.stage, progress.fraction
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
