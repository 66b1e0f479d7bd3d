"""Import ultralytics so that it stays off the network and out of the user's settings.

Every module that uses the library imports this one first.
"""

import numpy as np
import platformdirs

# Before ultralytics, whose OMP_NUM_THREADS=1 would hold torch to one core. With torchvision loaded
# the library also takes its NMS, as it does in YORU.
import torchvision  # noqa: F401

from napari_yoru_explain.core import opencv  # noqa: F401
from napari_yoru_explain.core.environment import restored

with (
    restored(
        "OMP_NUM_THREADS",
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=platformdirs.user_cache_dir("napari-yoru-explain"),
    ),
    np.printoptions(),
):
    import ultralytics  # noqa: F401
