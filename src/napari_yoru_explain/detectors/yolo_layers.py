"""The numbered list of layers that YOLOv5 and ultralytics models share."""

from typing import Any

from torch import Tensor

from napari_yoru_explain.detectors.base import Layer


def run_layers(network: Any, values: dict[int, Tensor], stop: int) -> dict[int, Tensor]:
    """Run on from the last of these outputs, by layer, up to the layer `stop`. The image is −1.

    It returns the outputs that later layers may read. A layer's `f` lists those that it reads.
    """
    values = dict(values)
    for index in range(max(values) + 1, stop):
        layer = network.model[index]
        inputs = _inputs(layer, index, values)
        values[index] = layer(inputs[0] if isinstance(layer.f, int) else inputs)
        if index - 1 not in network.save:
            del values[index - 1]
    return values


def _inputs(layer: Any, index: int, values: dict[int, Tensor]) -> list[Tensor]:
    sources = [layer.f] if isinstance(layer.f, int) else layer.f
    return [values[index + source if source < 0 else source] for source in sources]


def head_inputs(network: Any, start: Tensor | dict[int, Tensor]) -> list[Tensor]:
    """Run every layer but the head, from the images or from what `run_layers` returned."""
    last = len(network.model) - 1
    values = run_layers(network, start if isinstance(start, dict) else {-1: start}, last)
    return _inputs(network.model[last], last, values)


def named_layers(network: Any) -> tuple[dict[str, Layer], list[str]]:
    """All layers before the head by name, and the names of the head's inputs."""
    *body, head = network.model
    layers = {f"model.{index}": Layer(layer) for index, layer in enumerate(body)}
    return layers, [f"model.{f % len(body)}" for f in head.f]
