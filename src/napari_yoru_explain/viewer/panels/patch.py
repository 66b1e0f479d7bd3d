"""The patch behind a pixel of the map: the occluded picture and what the detector made of it."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.patches import patch_picture
from napari_yoru_explain.viewer.panels.parts import label
from napari_yoru_explain.viewer.session import Session

_SIDE = 130


class PatchView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.picture, self.text = session, QLabel(), label()
        self._event: Event | None = None
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.picture)
        layout.addWidget(self.text, 1)
        session.listen(session.stage.pointer.map_clicked, self._look_up)
        session.changed.connect(self._hide_if_stale)
        self.hide()

    def _look_up(self, x: float, y: float) -> None:
        scene = self.session.scene
        if scene and scene.active and (event := scene.shown) and scene.frames.kind != "absent":
            frames, settings = self.session.frames(scene), scene.active.header.settings
            work = partial(patch_picture, event, frames, settings, (x, y), _SIDE)
            self.session.jobs.latest("patch", work, partial(self._show, event))

    def _show(self, event: Event, found: Any) -> None:
        self._event = event if found else None
        if found:
            pixels = np.ascontiguousarray(found[0])
            height, width = pixels.shape[:2]
            image = QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_BGR888)
            self.picture.setPixmap(QPixmap.fromImage(image.copy()))
            self.text.setText(found[1])
        self._hide_if_stale()

    def _hide_if_stale(self) -> None:
        scene = self.session.scene
        self.setVisible(bool(scene and self._event and scene.shown is self._event))
