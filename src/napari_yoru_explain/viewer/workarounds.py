"""Whatever reaches beyond the plugin's own objects, or uses a library's private names.

Each is here with its reason.
"""

import ctypes
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_VERTEX_ARRAYS = 16  # every driver has at least so many
_jobs_lock = threading.Lock()
_jobs: list[None] = []


@contextmanager
def sparing_the_viewer() -> Iterator[None]:
    """For the length of a long job, keep it from holding up the GUI thread.

    With torch loaded, a full garbage collection takes a third of a second, which would be the
    longest stall of `benchmarks.viewer`.
    """
    with _jobs_lock:  # two viewers may each have a job
        _jobs.append(None)
        gc.freeze()
    try:
        yield
    finally:
        with _jobs_lock:
            _jobs.pop()
            if not _jobs:
                gc.unfreeze()


@contextmanager
def collecting_after_torch_loads() -> Iterator[None]:
    """torch's objects make a long garbage collection due. Have it now, while the user waits."""
    is_first = "torch" not in sys.modules
    yield
    if is_first:
        gc.collect()


def keep_thread_state() -> None:
    """Keep Python's state for one of Qt's threads alive after the current job has returned.

    Qt's pool reuses a thread, and Python makes and frees a state for each job on it. The pybind11
    that torch 2.7 to 2.11 are built with remembers the state in which it was imported, and crashes
    in the next job. A hold that is never released keeps that state.
    """
    ctypes.pythonapi.PyGILState_Ensure()


def give_back_memory() -> None:
    """glibc keeps what each thread has freed, which adds to the peak of `benchmarks.viewer`."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def release_vertex_arrays() -> None:
    """Keep napari from crashing under Linux's Mesa driver when a layer with text is removed.

    vispy leaves the arrays enabled, and the next draw segfaults once their buffers are deleted.
    Its list of canvases is not part of its documented interface.
    """
    if sys.platform == "linux":
        from vispy.gloo import context, gl

        for canvas in filter(None, [reference() for reference in context.canvasses]):
            with suppress(AttributeError, RuntimeError):  # its window has been closed
                if canvas.native.isValid():
                    canvas.set_current()
                    for index in range(_VERTEX_ARRAYS):
                        gl.glDisableVertexAttribArray(index)


def real_viewer(viewer: object) -> object:
    """napari hands a plugin a new proxy each time, and one viewer must have one state."""
    return getattr(viewer, "__wrapped__", viewer)
