"""OpenCV, imported so that Qt can still start afterwards.

On Linux, `import cv2` points Qt at OpenCV's own plugins, and a viewer opened later aborts.
"""

from napari_yoru_explain.core.environment import restored

with restored("QT_QPA_PLATFORM_PLUGIN_PATH", "QT_QPA_FONTDIR"):
    import cv2

__all__ = ["cv2"]
