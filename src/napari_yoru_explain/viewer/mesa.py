"""Keep napari from crashing under Linux's Mesa driver when a layer with text is removed."""

import sys
from contextlib import suppress

_ARRAYS = 16  # every driver has at least so many


def release_vertex_arrays() -> None:
    """vispy leaves them enabled, and the next draw segfaults once their buffers are deleted."""
    if sys.platform == "linux":
        from vispy.gloo import context, gl

        for canvas in filter(None, [reference() for reference in context.canvasses]):
            with suppress(AttributeError, RuntimeError):  # its window has been closed
                if canvas.native.isValid():
                    canvas.set_current()
                    for index in range(_ARRAYS):
                        gl.glDisableVertexAttribArray(index)
