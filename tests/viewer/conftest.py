import os
import sys

import pytest
from qtpy.QtCore import QCoreApplication, QSettings, Qt

from tests.support.viewer import PLUGIN, User, wait_for


@pytest.fixture(scope="session")
def application(qapp, tmp_path_factory):
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        pytest.fail("The viewer needs a screen: run the tests with scripts/dev.py test.")
    QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    folder = str(tmp_path_factory.mktemp("settings"))
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)


@pytest.fixture(scope="session")
def window(application):
    """One real viewer for all tests, since a new one takes a second."""
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1300, 720)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window, qtbot):
    """Through qtbot, an exception in any Qt slot fails the test."""
    yield window
    for widget in [one for one in window.window.dock_widgets.values() if hasattr(one, "link")]:
        widget.link.actions.workers.cancel()
        wait_for(lambda: widget.link.actions.workers.idle)  # noqa: B023
        window.window.remove_dock_widget(widget)
        widget.deleteLater()
    wait_for(lambda: True)
    window.layers.clear()


@pytest.fixture
def user(viewer):
    """With settings under which a map takes a moment."""
    user = User(viewer)
    user.set(patch_size="48", stride="48", region="box", previews=False)
    return user


@pytest.fixture
def watching(user, video):
    """The sample video is open, on a frame with a pair and a single fly."""
    user.viewer.open(video, plugin=PLUGIN)
    user.wait()
    user.go_to(100)
    return user
