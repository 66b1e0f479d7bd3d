"""Pick the candidates that can matter on the card, and bring only those to the host."""

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.detectors.grid import Suppression
from napari_yoru_explain.detectors.network import GridPrediction
from napari_yoru_explain.engines.contenders import (
    MAX_CONTENDERS,
    Candidates,
    Flags,
    Integers,
    lowest_that_matters,
)
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.engines.masks import MaskProof


def leading_candidates(
    stacked: GridPrediction, count: int, target: Target, rule: Suppression, *, nms: bool
) -> tuple[Candidates, Flags]:
    """The candidates, and the frames that they describe: the others have too many, or NaN.

    `stacked` holds the rows of `count` frames, one after the other. Its own methods decode them,
    on the card, so every number is the plain pass's.
    """
    per_frame, device = len(stacked.raw) // count, stacked.raw.device
    confidences = stacked.scores(torch.arange(len(stacked.raw), device=device), "confidence")
    best, own = confidences.amax(1).view(count, per_frame), target.detection.candidate
    assert own is not None
    floor = lowest_that_matters(target, rule, _on_host(best[:, own]), nms=nms)
    chosen = best >= torch.from_numpy(floor.astype(np.float32)).to(device)[:, None]
    if not nms:
        chosen.fill_(False)
    if target.fixed:
        chosen[:, own].fill_(True)
    usable = stacked.raw.isfinite().view(count, -1).all(1) & (chosen.sum(1) <= MAX_CONTENDERS)
    rows = (chosen & usable[:, None]).flatten().nonzero()[:, 0]

    on_canvas = stacked.on_canvas(rows)
    patch, row = np.divmod(rows.cpu().numpy(), per_frame)
    outline = _on_host(on_canvas)
    has_mask = np.ones(len(row), bool)
    if nms and stacked.prototypes is not None:
        has_mask = _has_mask(stacked, count, target, rows, patch, outline)
    candidates = Candidates(
        patch,
        row,
        _on_host(confidences[rows]),
        _on_host(target.pick(stacked.scores(rows, target.score_type))),
        outline,
        _on_host(stacked.letterbox.to_frame(on_canvas)),
        has_mask,
    )
    return candidates, usable.cpu().numpy()


def _on_host(values: Tensor) -> Floats:
    return values.cpu().double().numpy()


def _has_mask(
    stacked: GridPrediction,
    count: int,
    target: Target,
    rows: Tensor,
    patch: Integers,
    boxes: Floats,
) -> Flags:
    assert stacked.prototypes is not None
    maps, letterbox = stacked.prototypes.unflatten(0, (count, -1)), stacked.letterbox
    _, channels, height, width = maps.shape
    proof = MaskProof(letterbox.to_canvas(target.detection.box), letterbox.canvas, (height, width))
    cells = maps[:, :, *proof.cells.slices].permute(0, 2, 3, 1).cpu()
    return proof(cells, patch, stacked.raw[rows, -channels:].cpu(), boxes)
