"""A wide convolution  becomes  1x1 conv -> the convolution -> 1x1 conv, computing the same.

On its own this is slower. But the new channels are uncorrelated and ordered by their effect on the outputs, so
pruning them is a low-rank approximation, which loses far less than removing as many of the original channels.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from compress.devices.latency import LatencyModel, Shapes, widths
from compress.model.builder import conv_attrs
from compress.model.graph import INPUT, Array, Graph, Node
from compress.passes.calibration import Calibration, InputStatistics

_MOST_OVERHEAD = 0.3  # of a 1x1, as a share of its layer's time
_LEAST_WIDTH = 32


@dataclass(frozen=True)
class Joint:
    """Two dense convolutions with nothing between them, where any basis serves. `added` is the new one of them."""

    maker: str
    reader: str
    added: str


def add_joints(graph: Graph, shapes: Shapes, latency: LatencyModel) -> tuple[Graph, list[Joint]]:
    old = _linear_pairs(graph)
    makers, readers = {maker for maker, _ in old}, {reader for _, reader in old}
    convs = [
        n for n in graph.nodes if n.op == "conv" and n.is_dense and n.inputs != (INPUT,) and n.weight[0, 0].size > 1
    ]
    sides = {n.name: [_identity(name, name, shapes[name][1]) for name in (n.inputs[0], n.name)] for n in convs}
    latency.prepare((node, shapes) for pair in sides.values() for node in pair)
    changes, joints = {}, []
    for conv in convs:
        allowed = _MOST_OVERHEAD * latency.layer_ms(conv, shapes, *widths(conv, shapes))
        before, after = (
            len(side.weight) >= _LEAST_WIDTH and latency.layer_ms(side, shapes, *widths(side, shapes)) < allowed
            for side in sides[conv.name]
        )
        inputs, outputs = widths(conv, shapes)
        nodes = [conv]
        if after and conv.name not in makers:
            core = _unused(graph, f"{conv.name}_core")
            nodes = [replace(conv, name=core), _identity(conv.name, core, outputs)]
            joints.append(Joint(core, conv.name, added=conv.name))
        if before and conv.name not in readers:
            entry = _unused(graph, f"{conv.name}_in")
            nodes[:1] = [_identity(entry, conv.inputs[0], inputs), replace(nodes[0], inputs=(entry,))]
            joints.append(Joint(entry, nodes[1].name, added=entry))
        changes[conv.name] = nodes
    return graph.edited(changes), joints


def order_joints(graph: Graph, calibration: Calibration) -> tuple[Graph, Calibration]:
    """The same function and its statistics, with the best basis at every joint."""
    inputs = dict(calibration.inputs)
    for maker, reader in _linear_pairs(graph):
        old = inputs[reader]
        forward, back = _ordered_basis(old)
        first, second = graph[maker], graph[reader]
        first = first.with_weights(weight=np.tensordot(forward, first.weight, 1), bias=forward @ first.bias)
        second = second.with_weights(weight=np.moveaxis(np.tensordot(second.weight, back, (1, 0)), -1, 1))
        graph = graph.edited({maker: first, reader: second})
        inputs[reader] = InputStatistics(back.T @ old.gradient_covariance @ back, forward @ old.covariance @ forward.T)
    return graph, replace(calibration, inputs=inputs)


def fold_joints(graph: Graph, joints: Iterable[Joint]) -> Graph:
    """Undo `add_joints` exactly. Of each pair the reader's name stays."""
    # A layer's entry goes first, while the layer still has the name that the joint knows.
    for joint in sorted(joints, key=lambda joint: joint.added != joint.maker):
        first, second = graph[joint.maker], graph[joint.reader]
        if joint.added == joint.maker:
            weight = np.moveaxis(np.tensordot(second.weight, first.weight[:, :, 0, 0], (1, 0)), -1, 1)
            folded = replace(second, inputs=first.inputs).with_weights(weight=weight)
        else:
            mixing = second.weight[:, :, 0, 0]
            folded = replace(first, name=second.name).with_weights(
                weight=np.tensordot(mixing, first.weight, 1), bias=mixing @ first.bias + second.bias
            )
        graph = graph.edited({joint.reader: folded})
    return graph


def _unused(graph: Graph, name: str) -> str:
    return _unused(graph, f"{name}2") if name in graph else name


def _identity(name: str, source: str, width: int) -> Node:
    return Node(name, "conv", (source,), conv_attrs()).with_weights(weight=np.eye(width)[:, :, None, None])


def _linear_pairs(graph: Graph) -> list[tuple[str, str]]:
    return [
        (node.name, reader.name)
        for node in graph.nodes
        if node.op == "conv" and node.is_dense
        if (reader := graph.sole_consumer(node.name)) is not None and reader.op == "conv" and reader.is_dense
    ]


def _ordered_basis(statistics: InputStatistics) -> tuple[Array, Array]:
    """The change of basis that makes both the values and their gradients uncorrelated, and its inverse."""
    variances, axes = np.linalg.eigh(statistics.covariance)
    spread = np.sqrt(np.maximum(variances, 0) + 1e-3 * variances.mean() + 1e-12)
    root = axes * spread
    # The few probes leave some directions unseen; the diagonal speaks for those.
    gradients = statistics.gradient_covariance + 0.1 * np.diag(statistics.gradient_energy)
    rotation = np.linalg.eigh(root.T @ gradients @ root).eigenvectors[:, ::-1]
    return rotation.T @ (axes / spread).T, root @ rotation
