"""Folding batch normalisation into the layer before it."""

from dataclasses import replace

import numpy as np

from compress.model.graph import Graph, Node
from compress.model.model import Model


def fuse(model: Model) -> Model:
    return replace(model, graphs={part: fold_batch_norm(graph) for part, graph in model.graphs.items()})


def fold_batch_norm(graph: Graph) -> Graph:
    """conv -> batch_norm  becomes  conv"""
    folded: dict[str, Node] = {}
    sources: dict[str, str] = {}
    for node in graph.nodes:
        norm = graph.sole_consumer(node.name)
        if node.op in ("conv", "linear") and norm is not None and norm.op == "batch_norm":
            folded[node.name] = fold_into(node, norm)
            sources[norm.name] = node.name
    return graph.edited(folded).rewired(sources) if folded else graph


def fold_into(layer: Node, norm: Node) -> Node:
    gain = norm.weight / np.sqrt(norm.weights["running_var"].astype(np.float64) + norm.attrs["eps"])
    return layer.with_weights(
        weight=layer.weight * gain.astype(np.float32).reshape(-1, *[1] * (layer.weight.ndim - 1)),
        bias=(layer.bias - norm.weights["running_mean"]) * gain + norm.bias,
    )
