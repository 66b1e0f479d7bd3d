"""Trace a model once, and choose the kind of incremental engine that suits it."""

import logging
from weakref import WeakKeyDictionary

import torch

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.frames import Frame, shape_of
from napari_yoru_explain.detectors.network import NetworkDetector
from napari_yoru_explain.engines.edits import Edits, FastEngine
from napari_yoru_explain.engines.following import Target
from napari_yoru_explain.engines.incremental.engine import IncrementalEngine
from napari_yoru_explain.engines.incremental.graph import Graph
from napari_yoru_explain.engines.incremental.tracing import UntraceableError
from napari_yoru_explain.engines.incremental.trunk import TrunkEngine

log = logging.getLogger(__name__)

_graphs: WeakKeyDictionary[NetworkDetector, tuple[object, Graph | None]] = WeakKeyDictionary()


def graph_of(detector: NetworkDetector, frame: Shape) -> Graph | None:
    """The detector's graph for frames of this shape, traced once. None if there can be none."""
    if detector.info.device != "cpu":
        return None
    grid, trunk = detector.grid, detector.trunk
    convolutions = grid or trunk
    if convolutions is None:
        return None
    canvas = convolutions.letterbox(frame).canvas
    # Which windows give the plain pass's bits depends on the number of threads.
    key = canvas if grid else (canvas, torch.get_num_threads())
    with detector.lock:
        if _graphs.get(detector, (None,))[0] != key:
            try:
                graph = Graph(convolutions.maps, torch.zeros(1, 3, *canvas), same_bits=not grid)
            except UntraceableError as error:
                log.info("The plain engine is used, because %s.", error)
                graph = None
            _graphs[detector] = key, graph
        return _graphs[detector][1]


def incremental_engine(
    detector: NetworkDetector, frame: Frame, target: Target, edits: Edits
) -> FastEngine | None:
    """None if the detector's network cannot be run in windows."""
    graph = graph_of(detector, shape_of(frame))
    if graph is None:
        return None
    if detector.grid is not None:
        return IncrementalEngine(detector.grid, graph, frame, target, edits.area)
    return TrunkEngine(detector, graph, frame, target)
