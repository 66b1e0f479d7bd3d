"""The private names of other libraries that are used here, each with its reason.

Those of torch's dispatcher are in `engines/torch_internals.py`, which only the fast engines import.
"""

import sys
from typing import Any

CHILD_MODULES = "_modules"
"""Where a pickled torch module keeps its children. A checkpoint is read as data, not unpickled."""


def decode_every_candidate(head: Any, parts: Any) -> Any:
    """An end-to-end head of ultralytics puts out only its best rows, without their numbers."""
    return head._inference(parts)


def unpatched_image_open(pillows: Any) -> Any:
    """Pillow's own `Image.open`. ultralytics swaps it for one that may install a package."""
    return getattr(sys.modules.get("ultralytics.utils.patches"), "_image_open", pillows)
