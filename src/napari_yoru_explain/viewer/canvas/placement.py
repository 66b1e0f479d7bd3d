"""Lay a layer over the source, wherever that has been scaled, moved or turned to."""

from typing import Any

import numpy as np


def lay_over(layer: Any, base: Any) -> None:
    if base is None or base is layer:
        return
    axes = slice(base.ndim - layer.ndim, None)
    matrix = np.array([base.data_to_world(one) for one in np.eye(base.ndim + 1, base.ndim)])
    linear, offset = (matrix[:-1] - matrix[-1]).T[axes, axes], matrix[-1][axes]
    scale = np.diag(linear)
    if not np.array_equal(linear, np.diag(scale)):
        layer.affine = np.block([[linear, offset[:, None]], [0 * offset, 1]])
    elif not (np.array_equal(layer.scale, scale) and np.array_equal(layer.translate, offset)):
        layer.scale, layer.translate = scale, offset
    if layer.units != base.units[axes]:
        layer.units = base.units[axes]
