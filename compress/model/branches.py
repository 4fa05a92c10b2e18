"""Merging the branches of a RepConv, once its batch normalisation is folded."""

from dataclasses import replace

import numpy as np

from compress.model.graph import Graph, Node


def merge_branches(graph: Graph) -> Graph:
    """conv(x) + conv(x)  becomes  conv(x), where the smaller kernel lies at the centre of the larger"""
    nodes = {node.name: node for node in graph.nodes}
    for node in graph.nodes:
        if node.op == "add" and all(nodes[name].op == "conv" and graph.sole_consumer(name) for name in node.inputs):
            small, large = sorted((nodes[name] for name in node.inputs), key=lambda conv: conv.weight.size)
            if merged := _merged(small, large):
                nodes[node.name] = replace(merged, name=node.name)
    return graph.edited(nodes)


def _merged(small: Node, large: Node) -> Node | None:
    margins = [a - b for a, b in zip(large.attrs["padding"], small.attrs["padding"], strict=True)]
    grown = (*small.weight.shape[:2], *np.add(small.weight.shape[2:], np.multiply(margins, 2)))
    lined_up = (
        small.inputs == large.inputs
        and {**small.attrs, "padding": large.attrs["padding"]} == large.attrs
        and large.attrs["dilation"] == (1, 1)
        and grown == large.weight.shape
        and min(margins) >= 0
    )
    if not lined_up:
        return None
    centred = np.pad(small.weight, [(0, 0), (0, 0), *((margin, margin) for margin in margins)])
    return large.with_weights(weight=large.weight + centred, bias=large.bias + small.bias)
