"""Gradient maps: Grad-CAM, and ODAM, which tells animals of one class apart."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from napari_yoru_explain.core.boxes import Rect, inside_mask
from napari_yoru_explain.core.errors import ErrorCode, ExplainError
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.vocabulary import GRADIENT_TOLERANCE
from napari_yoru_explain.detectors.base import Detector, Prediction
from napari_yoru_explain.detectors.letterbox import Letterbox
from napari_yoru_explain.methods.subject import Subject


@dataclass(frozen=True, eq=False)
class GradientMap:
    subject: Subject
    layer: str
    stride: float
    cam_feature: NDArray[np.float32]
    """Signed, in the layer's cells."""
    cam: NDArray[np.float32]
    """Its positive part in frame pixels. It is not normalised."""
    support: int
    """How many cells have a gradient."""
    gradient_score: float

    @property
    def default_map(self) -> NDArray[np.float32]:
        return self.cam

    def maps(self) -> dict[str, NDArray[np.float32]]:
        return {"cam": self.cam}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"cam": self.cam, "cam_feature": self.cam_feature}

    def summary(self) -> dict[str, Any]:
        """Its columns of results.csv."""
        inside = inside_mask(self.subject.detection.outline, Rect(0, 0, *self.cam.shape[::-1]))
        total = self.cam.sum(dtype=float)
        return {
            **self.subject.summary(),
            "reference_score": self.subject.original_score,
            "gradcam_layer": self.layer,
            "gradcam_stride": self.stride,
            "gradient_support": self.support,
            "gradient_score": self.gradient_score,
            "cam_max": float(self.cam.max()),
            "cam_in_box_fraction": float(self.cam[inside].sum(dtype=float) / total)
            if total
            else None,
            "map_limit": float(self.cam.max()),
            "message": "" if total else "No cell adds to the score, so the map is empty.",
        }


def gradient_map(detector: Detector, frame: Frame, subject: Subject) -> GradientMap:
    settings, detection = subject.settings, subject.detection
    assert detection.candidate is not None
    names = list(detector.neck)
    if settings.layer or settings.method == "gradcam":
        names = [settings.layer or names[detection.locator["level"]]]
    with detector.lock, torch.enable_grad():
        prediction, activations = _forward(detector, frame, names)
        rows = prediction.index(detection.candidate)
        score = subject.target.pick(prediction.scores(rows, settings.score_type)[0])
        _check_score(score.item(), subject.original_score)
        gradients: Sequence[Tensor | None] = [None] * len(names)
        if score.requires_grad:
            gradients = torch.autograd.grad(score, activations, allow_unused=True)
    # ODAM takes the finest of the layers that the score depends on.
    for name, activation, gradient in zip(names, activations, gradients, strict=True):
        if gradient is None or not gradient.any():
            continue
        if not gradient.isfinite().all():
            raise ExplainError(ErrorCode.NON_FINITE, f"The gradient at {name} is not finite.")
        gradient = gradient[0].float()
        weights = gradient.mean((1, 2), keepdim=True) if settings.method == "gradcam" else gradient
        cells = (weights * activation[0].detach().float()).sum(0).cpu()
        stride = prediction.letterbox.canvas[1] / cells.shape[1]
        cam, support = _on_frame(cells, prediction.letterbox), int(gradient.any(0).sum())
        return GradientMap(subject, name, stride, cells.numpy(), cam, support, score.item())
    raise ExplainError(
        ErrorCode.GRADIENTS_UNAVAILABLE,
        f"The score has no gradient at {' or '.join(names)}: choose an earlier layer, or a logit "
        "if the score is saturated.",
    )


def _forward(
    detector: Detector, frame: Frame, names: Sequence[str]
) -> tuple[Prediction, list[Tensor]]:
    """One pass in which gradients are recorded from the named layers on. The weights get none."""
    taken: dict[str, Tensor] = {}

    def take(name: str, key: str | None, module: Any, inputs: Any, output: Any) -> Any:
        taken[name] = activation = (output if key is None else output[key]).requires_grad_()
        passed_on = activation.clone()  # what follows may work in place
        return passed_on if key is None else type(output)(output, **{key: passed_on})

    with ExitStack() as hooks:
        for name in names:
            module, key = detector.layers[name]
            hooks.enter_context(module.register_forward_hook(partial(take, name, key)))
        (prediction,) = detector.forward([frame])
    return prediction, [taken[name] for name in names]


def _check_score(with_gradients: float, original: float) -> None:
    if not abs(with_gradients - original) <= GRADIENT_TOLERANCE:
        raise ExplainError(
            ErrorCode.SCORE_MISMATCH,
            f"The gradient pass scored {with_gradients:.6g} and the detector {original:.6g}, so "
            "a map would explain another number.",
        )


def _on_frame(cells: Tensor, letterbox: Letterbox) -> NDArray[np.float32]:
    canvas = functional.interpolate(cells.relu()[None, None], letterbox.canvas, mode="bilinear")
    content = canvas[:, :, *letterbox.content.slices]
    return functional.interpolate(content, letterbox.frame, mode="bilinear")[0, 0].numpy()
