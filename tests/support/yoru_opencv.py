"""Read files with YORU's OpenCV 4.10, which lies apart from the installed one, in a child.

`scripts/dev.py test` installs it. The variable YORU_OPENCV may name another folder.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(os.environ.get("YORU_OPENCV") or Path(sys.prefix) / "yoru-opencv")
needs_yoru_opencv = pytest.mark.skipif(
    not (FOLDER / "cv2").is_dir(), reason=f"YORU's OpenCV 4.10 is not installed in {FOLDER}"
)

_CHILD = """
import sys
sys.path.insert(0, sys.argv[1])
import cv2, numpy
assert cv2.__version__ == "4.10.0", cv2.__version__
for path in sys.argv[2:]:
    if path.endswith(".tif"):
        frames = cv2.imreadmulti(path, flags=cv2.IMREAD_COLOR)[1]
    elif cv2.haveImageReader(path) and not path.endswith(".mjpeg"):
        frames = [cv2.imread(path)]
    else:
        capture, frames = cv2.VideoCapture(path, cv2.CAP_FFMPEG), []
        while (read := capture.read())[0]:
            frames.append(read[1])
    numpy.save(path + ".npy", frames)
"""


def frames_for_yoru(paths):
    """Give the frames that YORU gets from each file, by the file's name."""
    subprocess.run([sys.executable, "-c", _CHILD, FOLDER, *paths], check=True, capture_output=True)
    return {path.name: np.load(f"{path}.npy") for path in paths}
