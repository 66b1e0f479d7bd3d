"""The patch behind a pixel of the map: the occluded picture and what the detector made of it."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel

from napari_yoru_explain.export.patches import patch_picture
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, label

_SIDE = 130


class PatchView(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.picture, self.text = QLabel(), label()
        self._event: Event | None = None
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.picture)
        layout.addWidget(self.text, 1)
        link.listen(self.canvas.pointer.map_clicked, self._look_up)
        link.listen(self.state.changed, self._hide_if_stale)
        self.hide()

    def _look_up(self, x: float, y: float) -> None:
        scene = self.state.scene
        if scene and scene.active and (event := scene.finished) and scene.frames.kind != "absent":
            source, settings = scene.source_of(scene.active), scene.active.header.settings
            work = partial(patch_picture, event, source, settings, (x, y), _SIDE)
            self.workers.latest("patch", work, partial(self._show, event))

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
        scene = self.state.scene
        self.setVisible(bool(scene and self._event and scene.shown is self._event))
