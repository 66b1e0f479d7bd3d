"""Keep libraries from changing or crashing the process."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def restored(*names: str, **switches: str) -> Iterator[None]:
    """Set the switches for the block. Afterwards they and the named variables are as before."""
    before = {name: os.environ.get(name) for name in (*names, *switches)}
    os.environ.update(switches)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def keep_triton_from_crashing() -> None:
    """Make triton, which torchvision imports if it can, count as absent beside another LLVM.

    On Linux a viewer that draws with Mesa has loaded one, and triton's own then segfaults.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
