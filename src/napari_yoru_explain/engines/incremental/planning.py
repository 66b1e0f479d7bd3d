"""Which cells of each node a patch changes, and which of those an output depends on."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from napari_yoru_explain.engines.incremental.graph import Graph, Operand, nodes_of
from napari_yoru_explain.engines.windows import (
    EMPTY,
    SAME_CELL,
    Windows,
    hull,
    overlap,
    whole,
)

Plan = dict[int, Windows]
"""Windows by node."""
Needs = Mapping[Operand, Windows]
"""The cells that will be read from each output."""


def changed_cells(graph: Graph, pixels: Windows) -> Plan:
    """Outside these windows every node equals its value on the unchanged frame."""
    changed = {0: pixels}
    for index in graph.live[1:]:
        node = graph.nodes[index]
        before, reach = (
            reduce(hull, (changed[i] for i in graph.sources[index])),
            node.operation.reach,
        )
        if reach is None:
            changed[index] = np.where(before[:, :1] < before[:, 2:3], whole(node.cells), EMPTY)
        elif reach == SAME_CELL and node.cells == graph.cells(node.operands[0]):
            changed[index] = before
        else:
            changed[index] = overlap(reach.touched(before), whole(node.cells))
    return changed


def needed_cells(
    graph: Graph, changed: Plan, needs: Needs, nodes: Sequence[int]
) -> tuple[Plan, Plan]:
    """For these nodes: the cells to compute, which are changed and read, and all that are read."""
    read: Plan = {}

    def require(sources: Sequence[int], windows: Windows) -> None:
        for source in sources:
            read[source] = hull(read[source], windows) if source in read else windows

    for operand, windows in needs.items():
        require(nodes_of([operand]), windows)
    compute = {}
    for index in reversed(nodes):
        if index not in read:
            continue
        windows, reach = overlap(changed[index], read[index]), graph.nodes[index].operation.reach
        if not np.count_nonzero(windows[:, 0] < windows[:, 2]):
            continue
        compute[index] = windows
        if reach is not None:
            require(graph.sources[index], reach.read(windows))
        else:
            for source in graph.sources[index]:
                require([source], whole(graph.nodes[source].cells))
    return dict(reversed(compute.items())), read
