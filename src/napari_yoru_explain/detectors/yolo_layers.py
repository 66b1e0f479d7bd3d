"""The numbered list of layers that YOLOv5 and ultralytics models share."""

from typing import Any

from torch import Tensor

from napari_yoru_explain.detectors.base import Layer


def head_inputs(network: Any, images: Tensor) -> list[Tensor]:
    """Run every layer but the head. A layer's `f` lists the earlier ones that it reads."""
    *body, head = network.model
    saved: dict[int, Tensor] = {}
    value = images
    for index, layer in enumerate(body):
        if isinstance(layer.f, int):
            value = layer(value if layer.f == -1 else saved[layer.f % index])
        else:
            value = layer([value if f == -1 else saved[f % index] for f in layer.f])
        if index in network.save:
            saved[index] = value
    return [value if f == -1 else saved[f] for f in head.f]


def named_layers(network: Any) -> tuple[dict[str, Layer], list[str]]:
    """All layers before the head by name, and the names of the head's inputs."""
    *body, head = network.model
    layers = {f"model.{index}": Layer(layer) for index, layer in enumerate(body)}
    return layers, [f"model.{f % len(body)}" for f in head.f]
