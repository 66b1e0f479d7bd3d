"""Confidence by class over frames and seconds."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.QtCore import QRectF, QSize, Qt, Signal

from napari_yoru_explain.export.palette import CLASS_COLOURS, TARGET, rgb_of
from napari_yoru_explain.viewer.widgets.panel import Link, tip

_DOT = 2  # screen pixels
_BOTTOM, _TOP = -0.12, 1.03  # the explained frames are marked below 0
_COLOURS = np.array([(*rgb_of(colour), 255) for colour in CLASS_COLOURS], np.uint8)


class _Area(pg.ViewBox):
    """A drag with the left button chooses frames. The middle button pans."""

    dragged = Signal(float, float)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if event.button() != Qt.MouseButton.LeftButton or axis is not None:
            super().mouseDragEvent(event, axis)
            return
        event.accept()
        ends = (self.mapToView(point).x() for point in (event.buttonDownPos(), event.pos()))
        self.dragged.emit(*sorted(ends))


class Timeline(pg.PlotWidget):
    """The dots are painted into one picture, so drawing takes as long for any number of them."""

    chosen = Signal(int, int)
    """The first and the last frame of a drag."""

    def __init__(self, link: Link) -> None:
        super().__init__(background=None, viewBox=_Area(enableMenu=False))
        self.dock_state, self.viewer = link.actions.state, link.actions.canvas.viewer
        self.dots, self.now = pg.ImageItem(axisOrder="row-major"), pg.InfiniteLine(pen=TARGET)
        self.span = pg.LinearRegionItem(movable=False, brush=(128, 128, 128, 70), pen=None)
        self.span.hide()
        self.addItem(self.span)
        self.addItem(self.dots)
        self.addItem(self.now)
        self.setMouseEnabled(y=False)
        self.setYRange(_BOTTOM, _TOP, padding=0)
        self.hideButtons()
        self.setMinimumHeight(120)
        self.setMaximumHeight(280)
        self.setToolTip(
            tip("Click to jump, drag to choose frames, scroll to zoom. Yellow: explained frames.")
        )
        self.getAxis("left").setTicks([[(0, "0"), (0.5, "0.5"), (1, "1")]])
        self.getAxis("left").setWidth(26)
        self.getAxis("bottom").setStyle(maxTextLevel=1)
        self.rows: Any = None
        self.explained = np.zeros(0, int)
        self.scene().sigMouseClicked.connect(self._jump)
        self.getViewBox().sigXRangeChanged.connect(self._paint)
        self.getViewBox().dragged.connect(self._choose)
        self.getViewBox().sigResized.connect(self._paint)
        link.listen(self.dock_state.scene_changed, self._fit)
        link.listen(self.dock_state.changed, self._mark)
        link.listen(self.viewer.events.theme, self._colour)
        self._colour()
        self._fit()

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def _colour(self) -> None:
        text = get_theme(self.viewer.theme).text.as_hex()
        for side in ("left", "bottom", "top"):
            self.getAxis(side).setPen(text)
            self.getAxis(side).setTextPen(text)

    def _fit(self) -> None:
        scene = self.dock_state.scene
        count, fps = (len(scene.frames), scene.frames.fps) if scene else (1, None)
        self.setLimits(xMin=-0.5, xMax=count - 0.5, minXRange=min(10, count))
        self.setXRange(-0.5, count - 0.5, padding=0)
        self.showAxis("top", bool(fps))
        top = self.getAxis("top")
        top.setScale(1 / (fps or 1))
        top.tickStrings = lambda values, scale, _: [f"{value * scale:g} s" for value in values]
        self.getAxis("bottom").tickStrings = lambda values, *_: [f"{value:g}" for value in values]
        self._mark()

    def _mark(self) -> None:
        self.now.setValue(self.dock_state.scene.index if self.dock_state.scene else 0)

    def show_rows(self, rows: Any, explained: Any) -> None:
        self.rows, self.explained = rows, explained
        self._paint()

    def _paint(self, *_: object) -> None:
        box = self.getViewBox()
        (left, right), _ = box.viewRange()
        width, height = max(int(box.width() / _DOT), 1), max(int(box.height() / _DOT), 8)
        picture = np.zeros((height, width, 4), np.uint8)

        def columns(frames: Any) -> tuple[Any, Any]:
            place = np.floor((frames - left) / (right - left) * width).astype(int)
            return place, (place >= 0) & (place < width)

        if self.rows is not None:
            x, seen = columns(self.rows["frame"])
            seen &= self.rows["confidence"] >= 0
            y = ((self.rows["confidence"][seen] - _BOTTOM) / (_TOP - _BOTTOM) * height).astype(int)
            picture[y.clip(0, height - 1), x[seen]] = _COLOURS[
                self.rows["class_id"][seen] % len(_COLOURS)
            ]
        x, seen = columns(self.explained)
        picture[:3, x[seen]] = (*rgb_of(TARGET), 255)
        self.dots.setImage(picture, autoLevels=False, levels=None)
        self.dots.setRect(QRectF(left, _BOTTOM, right - left, _TOP - _BOTTOM))

    def _jump(self, click: Any) -> None:
        scene = self.dock_state.scene
        if scene is not None and click.button() == Qt.MouseButton.LeftButton:
            scene.go_to(self._frame_at(self.getViewBox().mapSceneToView(click.scenePos()).x()))

    def _frame_at(self, x: float) -> int:
        return min(max(round(x), 0), len(self.dock_state.require_scene().frames) - 1)

    def _choose(self, left: float, right: float) -> None:
        if self.dock_state.scene is not None:
            self.chosen.emit(self._frame_at(left), self._frame_at(right))

    def mark(self, frames: tuple[int, int] | None) -> None:
        """Shade the frames from the first of these to the second."""
        self.span.setVisible(frames is not None)
        if frames is not None:
            self.span.setRegion((frames[0] - 0.5, frames[1] + 0.5))

    def zoom(self, to_span: bool) -> None:
        if to_span and self.span.isVisible():
            self.setXRange(*self.span.getRegion(), padding=0.05)
        else:
            self._fit()
