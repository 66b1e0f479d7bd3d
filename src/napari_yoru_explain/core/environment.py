"""Keep a library's import from changing the process's environment."""

import os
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
