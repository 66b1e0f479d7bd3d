"""A YOLOv5 network from its checkpoint, without YOLOv5's code.

ultralytics' blocks stand in for YOLOv5's, whose attributes and arithmetic they share.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_yoru_explain.detectors import offline  # noqa: F401
from napari_yoru_explain.detectors.checkpoint import (
    Shell,
    build_module,
    refuse_other_channels,
    unsupported,
)

# isort: split
from ultralytics.nn import modules

_SHARED_BLOCKS = (
    "Bottleneck BottleneckCSP C3 C3Ghost C3TR C3x Concat Conv DWConv Focus GhostBottleneck "
    "GhostConv SPP SPPF TransformerBlock TransformerLayer"
)


class Detect(nn.Module):
    """YOLOv5's head: a 1×1 convolution for each level."""

    m: nn.ModuleList
    anchors: Tensor
    """Levels × slots × (width, height), in cells."""
    stride: Tensor

    def maps(self, features: list[Tensor]) -> list[Tensor]:
        return [conv(feature) for conv, feature in zip(self.m, features, strict=True)]

    def forward(self, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Decoded rows and their logits, both batch × candidates × (5 + classes).

        The steps and the memory layout are YOLOv5's, because the last bit depends on them.
        """
        decoded, logits = [], []
        for raw, anchors, stride in zip(
            self.maps(features), self.anchors, self.stride.tolist(), strict=True
        ):
            level = raw.unflatten(1, (len(anchors), -1)).permute(0, 1, 3, 4, 2).contiguous()
            rows, columns = (torch.arange(n, device=raw.device).float() for n in raw.shape[2:])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2) - 0.5
            values = level.sigmoid()
            centres = (values[..., :2] * 2 + cells) * stride
            sizes = (values[..., 2:4] * 2) ** 2 * (anchors * stride)[:, None, None]
            decoded.append(torch.cat([centres, sizes, values[..., 4:]], 4).flatten(1, 3))
            logits.append(level.flatten(1, 3))
        return torch.cat(decoded, 1), torch.cat(logits, 1)


def build_network(shell: Shell, path: Path) -> Any:
    """The network in fp32, with its batch norms folded."""
    if task := {"SegmentationModel": "segmentation", "ClassificationModel": "classification"}.get(
        shell.name.rpartition(".")[2]
    ):
        raise unsupported(path, f"it is a YOLOv5 {task} model, which YORU does not run")
    classes = {f"models.common.{name}": getattr(modules, name) for name in _SHARED_BLOCKS.split()}
    classes |= {"models.yolo.Detect": Detect}
    classes |= dict.fromkeys(("models.yolo.DetectionModel", "models.yolo.Model"), nn.Module)
    network = build_module(shell, classes.get, path)
    refuse_other_channels(network, path)
    for block in list(network.modules()):
        if isinstance(block, modules.Conv) and hasattr(block, "bn"):
            _fold_batch_norm(block)
        elif isinstance(block, nn.Upsample):
            block.recompute_scale_factor = None
    return network


def _fold_batch_norm(block: Any) -> None:
    """In YOLOv5's order of arithmetic: the library's own folding moves logits by 1e-5."""
    conv, norm = block.conv, block.bn
    deviation = torch.sqrt(norm.eps + norm.running_var)
    scale = norm.weight / deviation
    bias = norm.bias - (norm.weight * norm.running_mean) / deviation
    if conv.bias is not None:
        bias = conv.bias * scale + bias
    conv.weight = nn.Parameter((conv.weight * scale.view(-1, 1, 1, 1)).contiguous(), False)
    conv.bias = nn.Parameter(bias, False)
    del block.bn
    block.forward = block.forward_fuse
