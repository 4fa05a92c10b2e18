"""Dropping classes from a model's head."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from compress.model.graph import Array, Graph, GraphError, Node
from compress.model.model import Model
from compress.model.ops import OPS, Channels
from compress.model.spec import AnchorHead, DefaultBoxHead, DistanceHead, ProposalHead


def keep_classes(model: Model, class_ids: Sequence[int]) -> Model:
    """The model with these classes, in this order. Their scores do not change."""
    graph, head, ids = model.graph, model.spec.head, np.array(class_ids)
    count = len(model.spec.classes)
    if isinstance(head, DefaultBoxHead | ProposalHead):
        raise GraphError("its classes share a softmax with the background, so --keep-classes would change its scores")
    changes: dict[str, Node] = {}
    for index, output in enumerate(graph.outputs):
        if isinstance(head, AnchorHead):
            anchors = np.arange(len(head.anchors[index]))[:, None]
            rows = anchors * (5 + count) + np.concatenate([np.arange(5), 5 + ids])
            changes |= _narrowed(graph, output, rows.ravel(), len(anchors) * (5 + count))
        elif not isinstance(head, DistanceHead) or index % 2:
            changes |= _narrowed(graph, output, ids, count)
    spec = model.spec.model_copy(update={"classes": tuple(model.spec.classes[index] for index in class_ids)})
    return replace(model.with_graph(graph.edited(changes)), spec=spec)


def _narrowed(graph: Graph, output: str, rows: Array, channels: int) -> dict[str, Node]:
    """Walks back through pooling and activations to the layer that has a filter for each channel."""
    changes = {}
    node = graph[output]
    while not node.is_dense and OPS[node.op].channels is Channels.KEPT and len(node.inputs) == 1:
        if graph.sole_consumer(node.inputs[0]) is None:
            break
        changes[node.name] = _with_filters(node, rows)
        node = graph[node.inputs[0]]
    if not node.is_dense or len(node.weight) != channels:
        raise GraphError(f"its classes come from {node.name} ({node.op}), which --keep-classes cannot slice")
    return {**changes, node.name: _with_filters(node, rows)}


def _with_filters(layer: Node, rows: Array) -> Node:
    return layer.with_weights(**{key: value[rows] for key, value in layer.weights.items()})
