"""Make a thread that Python did not start, such as one of Qt's, safe for torch."""

import ctypes


def keep_thread_state() -> None:
    """Keep Python's state for this thread alive after the current call into Python has returned.

    Qt's pool reuses a thread, and Python makes and frees a state for each job on it. The pybind11
    that torch 2.7 to 2.11 are built with remembers the state in which it was imported, and crashes
    in the next job. A hold that is never released keeps that state.
    """
    ctypes.pythonapi.PyGILState_Ensure()
