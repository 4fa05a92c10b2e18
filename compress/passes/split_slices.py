"""Turning a convolution whose output is cut into channel ranges into a convolution for each range."""

from dataclasses import replace

from compress.model.graph import Graph, Node
from compress.model.ops import ACTIVATIONS


def split_sliced_convs(graph: Graph) -> Graph:
    """conv -> activation -> slice, slice  becomes  conv -> activation, conv -> activation

    A slice has fixed bounds and freezes its channels; the separate convolutions can be pruned.
    """
    changes: dict[str, list[Node]] = {}
    for conv in graph.nodes:
        if not (conv.op == "conv" and conv.is_dense):
            continue
        after = graph.sole_consumer(conv.name)
        last = after if after is not None and after.op in ACTIVATIONS else conv
        readers = graph.consumers(last.name)
        if last.name in graph.outputs or not all(node.op == "slice" and node.attrs["axis"] == 1 for node in readers):
            continue
        for cut in readers:
            rows = slice(cut.attrs["start"], cut.attrs["stop"])
            part = conv.with_weights(weight=conv.weight[rows], bias=conv.bias[rows])
            if last is conv:
                changes[cut.name] = [replace(part, name=cut.name)]
            else:
                part = replace(part, name=f"{cut.name}_conv")
                changes[cut.name] = [part, replace(last, name=cut.name, inputs=(part.name,))]
    return graph.edited(changes)
