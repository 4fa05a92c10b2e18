"""Where Ghost modules can stand, found from the graph's shape alone."""

from dataclasses import dataclass

from compress.model.graph import INPUT, Graph, Node
from compress.model.ops import ACTIVATIONS


@dataclass(frozen=True)
class Bottleneck:
    """1x1 conv -> act -> 3x3 conv -> act, all of one width, with or without the residual."""

    first: Node
    second: Node
    output: str


def activation_of(graph: Graph, conv: Node) -> Node:
    return graph.consumers(conv.name)[0]


def _activated_convs(graph: Graph) -> list[Node]:
    """Dense convolutions with an activation, except the stem."""
    return [
        node
        for node in graph.nodes
        if node.op == "conv" and node.is_dense and node.inputs != (INPUT,) and len(node.weight) % 2 == 0
        if (after := graph.sole_consumer(node.name)) is not None and after.op in ACTIVATIONS
    ]


def spatial_convs(graph: Graph) -> list[Node]:
    """Those with a real kernel, whose halves still suit NCNN's packing."""
    return [conv for conv in _activated_convs(graph) if min(conv.weight.shape[2:]) > 1 and len(conv.weight) % 16 == 0]


def stand_alone_convs(graph: Graph) -> list[Node]:
    """Those between a detector's blocks: they halve the map, or narrow it before it is enlarged."""
    return [
        conv
        for conv in _activated_convs(graph)
        if conv.attrs["stride"] == (2, 2)
        or any(node.op.startswith("upsample") for node in graph.consumers(activation_of(graph, conv).name))
    ]


def bottlenecks(graph: Graph) -> list[Bottleneck]:
    convs = [conv for conv in _activated_convs(graph) if conv.attrs["stride"] == (1, 1)]
    found = []
    for first in convs:
        width, second = len(first.weight), graph.sole_consumer(activation_of(graph, first).name)
        if second is None or second not in convs or width % 4:
            continue
        if first.weight.shape == (width, width, 1, 1) and second.weight.shape == (width, width, 3, 3):
            last = activation_of(graph, second)
            add = graph.sole_consumer(last.name)
            if add is not None and add.op == "add" and first.inputs[0] in add.inputs:
                last = add
            found.append(Bottleneck(first, second, last.name))
    return found
