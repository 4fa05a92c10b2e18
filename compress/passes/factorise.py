"""A wide convolution  becomes  1x1 conv -> the convolution -> 1x1 conv, computing the same.

On its own this is slower. But the new channels are uncorrelated and ordered by their effect on the outputs, so
pruning them is a low-rank approximation, which loses far less than removing as many of the original channels.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from compress.model.builder import conv_attrs
from compress.model.graph import INPUT, Array, Graph, Node
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import InputStatistics, calibrate
from compress.passes.cost import layer_cost, widths
from compress.passes.coupling import Shapes


class Factorise(Pass):
    overhead: Annotated[float, Field(gt=0, le=1)] = 0.3  # the most that a 1x1 may cost, as a share of its layer

    def apply(self, model: Model, context: Context) -> Outcome:
        shapes = infer_shapes(model.graph, model.spec.input_size)
        done = {name for joint in _linear_joints(model.graph) for name in joint}
        graph = model.graph.edited({n.name: self._wrap(n, shapes) for n in model.graph.nodes if n.name not in done})
        joints = _linear_joints(graph)
        if not joints:
            return Outcome(model, "no layer is wide enough")
        statistics = calibrate(model.with_graph(graph), context).inputs
        for maker, reader in joints:
            forward, back = _ordered_basis(statistics[reader])
            first, second = graph[maker], graph[reader]
            first = first.with_weights(weight=np.tensordot(forward, first.weight, 1), bias=forward @ first.bias)
            second = second.with_weights(weight=np.moveaxis(np.tensordot(second.weight, back, (1, 0)), -1, 1))
            graph = graph.edited({maker: first, reader: second})
        return Outcome(model.with_graph(graph), f"{len(joints)} low-rank joints")

    def _wrap(self, conv: Node, shapes: Shapes) -> list[Node]:
        if not (conv.op == "conv" and conv.is_dense) or conv.inputs == (INPUT,):
            return [conv]
        inputs, outputs = widths(conv, shapes)
        allowed = self.overhead * layer_cost(conv, shapes, inputs, outputs)

        def pays(beside: str, width: int) -> bool:
            return layer_cost(_identity(beside, beside, width), shapes, width, width) < allowed

        nodes = [conv]
        if pays(conv.inputs[0], inputs):
            nodes = [_identity(f"{conv.name}_in", conv.inputs[0], inputs), replace(conv, inputs=(f"{conv.name}_in",))]
        if pays(conv.name, outputs):
            nodes[-1] = replace(nodes[-1], name=f"{conv.name}_core")
            nodes.append(_identity(conv.name, nodes[-1].name, outputs))
        return nodes


def _identity(name: str, source: str, width: int) -> Node:
    return Node(name, "conv", (source,), conv_attrs()).with_weights(weight=np.eye(width)[:, :, None, None])


def _linear_joints(graph: Graph) -> list[tuple[str, str]]:
    """Pairs of dense convolutions with nothing between them, where any basis serves."""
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
