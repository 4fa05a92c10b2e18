"""Slicing a layer's filters instead of its output."""

from dataclasses import replace

from compress.model.graph import Array, Graph, Node
from compress.model.ops import ACTIVATIONS


def with_filters(layer: Node, rows: slice | Array) -> Node:
    """A dense layer, or a batch normalisation, with only these output channels."""
    return layer.with_weights(**{key: value[rows] for key, value in layer.weights.items()})


def split_sliced_convolutions(graph: Graph) -> Graph:
    """conv -> activation -> two slices  becomes  two of conv -> activation, which can each be pruned"""
    changes: dict[str, list[Node]] = {}
    for conv in (node for node in graph.nodes if node.op == "conv" and node.is_dense):
        follower = graph.sole_consumer(conv.name)
        last = follower if follower and follower.op in ACTIVATIONS else conv
        readers = set(graph.consumers(last.name))
        if last.name in graph.outputs or not all(node.op == "slice" and node.attrs["axis"] == 1 for node in readers):
            continue
        if sum(node.attrs["stop"] - node.attrs["start"] for node in readers) > len(conv.weight):
            continue  # overlapping slices would compute filters twice
        for reader in readers:
            part = with_filters(conv, slice(reader.attrs["start"], reader.attrs["stop"]))
            if last is conv:
                changes[reader.name] = [replace(part, name=reader.name)]
            else:
                part = replace(part, name=f"{conv.name}__{reader.attrs['start']}_{reader.name[-24:]}")
                changes[reader.name] = [part, replace(last, name=reader.name, inputs=(part.name,))]
    return graph.edited(changes)
