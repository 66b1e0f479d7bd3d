"""Use the plugin as a person does: through napari's manifest, the mouse and the keys."""

import time

from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_yoru_explain.viewer.canvas.layer_sync import part_of
from napari_yoru_explain.viewer.canvas.layers import to_layer

PLUGIN = "napari-yoru-explain"


def wait_for(condition, seconds=120):
    """Unlike QTest.qWait, sleeping lets Python's other threads run."""
    end = time.monotonic() + seconds
    QApplication.processEvents()
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.002)
        QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def pause(seconds):
    end = time.monotonic() + seconds
    wait_for(lambda: time.monotonic() > end)


class User:
    def __init__(self, viewer, widget=None):
        self.viewer = viewer
        self.widget = widget or viewer.window.add_plugin_dock_widget(PLUGIN)[1]
        self.actions, self.errors = self.widget.link.actions, []
        self.state, self.workers = self.actions.state, self.actions.workers
        self.workers.failed.connect(lambda text: self.errors.append(text))
        self.canvas = viewer.window._qt_viewer.canvas

    @property
    def scene(self):
        return self.state.scene

    @property
    def message(self):
        return self.widget.status.message.text()

    def wait(self, *, failing=False):
        wait_for(lambda: self.workers.idle)
        errors, self.errors[:] = " ".join(self.errors), []
        assert bool(errors) == failing, errors
        return errors

    def open(self, path):
        self.viewer.open(path, plugin=PLUGIN)
        self.wait()

    def tab(self, title):
        panel = self.widget.panel(title)
        self.widget.tabs.setCurrentWidget(panel.parent().parent())
        return panel

    def press(self, button, *, failing=False):
        assert button.isEnabled()
        button.click()
        return self.wait(failing=failing)

    def set(self, **values):
        panel, inputs = self.widget.panel("Explain"), self.widget.inputs
        forms = (panel.common, panel.rare, inputs.detector_form, inputs.source_form)
        fields = {field.name: field for form in forms for field in form}
        for name, value in values.items():
            fields[name].value = value

    def go_to(self, frame):
        self.viewer.dims.set_current_step(0, frame)
        self.wait()

    def layers(self, role="values"):
        parts = ((layer, part_of(layer)) for layer in self.viewer.layers)
        return [layer for layer, part in parts if part and part.role == role]

    def drawn(self, role="values"):
        """The plane that napari has sent to the screen."""
        (layer,) = (one for one in self.layers(role) if one.visible)
        return layer._slice.image.raw

    def _mouse(self, kind, point, button, held):
        base = self.actions.canvas.base(self.scene)
        row, column = base.data_to_world((*[0] * (base.ndim - 2), *to_layer(self.scene, point)))[
            -2:
        ]
        view = self.canvas.view
        place = QPointF(*(view.transform * view.scene.transform).map((column, row))[:2])
        event = QMouseEvent(kind, place, place, button, held, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.canvas.native, event)
        pause(0.02)  # napari throttles the mouse

    def hover(self, point):
        none, self.viewer.mouse_over_canvas = Qt.MouseButton.NoButton, True
        self._mouse(QEvent.Type.MouseMove, point, none, none)
        return self.viewer.canvas.overlays.text.text

    def drag(self, start, *path, failing=False):
        """Points are x and y in the frame that the detector sees."""
        left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
        self._mouse(QEvent.Type.MouseButtonPress, start, left, left)
        for point in path:
            self._mouse(QEvent.Type.MouseMove, point, none, left)
        self._mouse(QEvent.Type.MouseButtonRelease, (start, *path)[-1], left, none)
        return self.wait(failing=failing)

    click = drag

    def key(self, letter, *, shift=False, failing=False):
        modifier = Qt.KeyboardModifier.ShiftModifier if shift else Qt.KeyboardModifier.NoModifier
        QTest.keyClick(self.canvas.native, letter, modifier)
        return self.wait(failing=failing)

    def explain(self, detection=None, *, failing=False):
        if detection is not None and detection != self.scene.selected:
            self.click(detection.box.centre)
        return self.press(self.widget.panel("Explain").explain, failing=failing)

    def answer(self, path, *, failing=False):
        """In the file dialog that is open."""
        (dialog,) = (one for one in self.widget.findChildren(QFileDialog) if one.isVisible())
        dialog.fileSelected.emit(str(path))
        dialog.close()
        return self.wait(failing=failing)
