"""Keep glibc from handing a batch's memory back to the system just before the next needs it."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# The numbers of glibc's settings, from its malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 1 << 20
_USUAL_TOP_PAD = _MEGABYTE // 8


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Fetching fresh pages again for each batch would take up to a sixth of a map's time.

    The two thresholds stay set afterwards. They are those that glibc's own adjustment ends at.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt is None:
        yield
        return
    mallopt(_MMAP_THRESHOLD, 32 * _MEGABYTE)
    mallopt(_TRIM_THRESHOLD, 64 * _MEGABYTE)
    mallopt(_TOP_PAD, 64 * _MEGABYTE)  # the size of a thread's heap, so that an empty one is kept
    try:
        yield
    finally:
        mallopt(_TOP_PAD, _USUAL_TOP_PAD)
