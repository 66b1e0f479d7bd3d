"""Prove that a candidate's mask is not empty: a segmentation model reports no other."""

import numpy as np
from torch import Tensor

from napari_yoru_explain.core.boxes import Box, Floats, Shape
from napari_yoru_explain.engines.contenders import Flags, Integers


class MaskProof:
    """It looks only at the prototypes' cells under the target's box, given on the canvas."""

    def __init__(self, box: Box, canvas: Shape, prototypes: Shape) -> None:
        self.stride = canvas[0] // prototypes[0]
        self.cells = Box(*np.divide(box, self.stride)).pixels(prototypes)

    def __call__(
        self, prototypes: Tensor, patches: Integers, coefficients: Tensor, boxes: Floats
    ) -> Flags:
        """Between four clearly positive cells the enlarged mask is positive. Is that in the box?

        The prototypes are patches × rows × columns × channels, on `cells`.
        """
        left, top, right, bottom = self.cells
        y, x = (
            axis[..., None] * self.stride for axis in np.ogrid[top + 1 : bottom, left + 1 : right]
        )
        proved = np.zeros(len(patches), bool)
        for patch in np.unique(patches):
            chosen = np.flatnonzero(patches == patch)
            cells, weights = prototypes[patch], coefficients[chosen].T
            on = (cells @ weights > 1e-4 * (cells.abs() + 1) @ (weights.abs() + 1)).numpy()
            between = on[1:, 1:] & on[1:, :-1] & on[:-1, 1:] & on[:-1, :-1]
            x1, y1, x2, y2 = boxes[chosen].T
            inside = ((x1 + 1 < x) & (x < x2 - 1)) & ((y1 + 1 < y) & (y < y2 - 1))
            proved[chosen] = (between & inside).any((0, 1))
        return proved
