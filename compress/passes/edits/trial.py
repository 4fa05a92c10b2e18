"""What an edit would change, found without running the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from compress.devices.latency import Shapes
from compress.model.graph import Graph, Node
from compress.model.model import Model
from compress.model.network import Network, run_for_shape
from compress.passes.calibration import Calibration
from compress.passes.edits.levers import Edit
from compress.passes.hardswish import swap_to_hardswish
from compress.passes.refit import Target


@dataclass(frozen=True, eq=False)
class Trial:
    edit: Edit
    graph: Graph  # with the edit; the weights of `frontier` wait for a refit
    shapes: Shapes
    changed: Sequence[Node]  # between the edit and the frontier, in running order
    frontier: Sequence[Node]  # the first dense layers that notice it
    touched: frozenset[str]  # edits that share none of these can be made together


@torch.no_grad()
def try_edit(edit: Edit, network: Network, shapes: Shapes) -> Trial | None:
    """None where the edit does not fit, or would reach an output with no dense layer to make up for it."""
    graph = network.graph
    edited, new_shapes = edit.applied_to(graph), dict(shapes)
    changed: dict[str, Node] = {}
    frontier: dict[str, Node] = {}
    for node in edited.nodes:
        old = graph[node.name]
        same = node.inputs == old.inputs and node.op == old.op and node.weights is old.weights
        if same and changed.keys().isdisjoint(node.inputs):
            continue
        sources = [new_shapes[name] for name in node.inputs]
        try:
            if node.is_dense:
                frontier[node.name] = _reading(node, sources[0])
                if _dense_shape(frontier[node.name], sources[0]) != shapes[node.name]:
                    return None
            else:
                changed[node.name] = node
                new_shapes[node.name] = tuple(network.run_node(node, [torch.zeros(shape) for shape in sources]).shape)
        except RuntimeError:  # torch's word for shapes that do not fit together
            return None
    if edited.outputs != graph.outputs or not changed.keys().isdisjoint(graph.outputs):
        return None
    removed = {node.name for node in graph.nodes if node.name not in edited}
    # An activation can be swapped whatever happens around it.
    touched = frozenset({*removed, *changed, *frontier} if edit.lever != "activation" else ())
    return Trial(edit, edited.edited(frontier), new_shapes, [*changed.values()], [*frontier.values()], touched)


def make_together(trials: Sequence[Trial], model: Model, calibration: Calibration) -> tuple[Graph, dict[str, Target]]:
    """The edited graph, and the targets for its refit."""
    graph, swapped = model.graph, list[str]()
    for trial in trials:
        if trial.edit.lever == "activation":
            swapped += [node.name for node in trial.edit.nodes]
        else:
            graph = trial.edit.applied_to(graph).edited({node.name: node for node in trial.frontier})
    return swap_to_hardswish(graph, [name for name in swapped if name in graph], model, calibration)


def _reading(layer: Node, source: tuple[int, ...]) -> Node:
    width = source[-1] if layer.op == "linear" else source[1]
    if width == layer.weight.shape[1]:
        return layer
    return layer.with_weights(weight=np.zeros((len(layer.weight), width, *layer.weight.shape[2:])))


def _dense_shape(layer: Node, source: tuple[int, ...]) -> tuple[int, ...]:
    if layer.op == "linear":
        return (*source[:-1], len(layer.weight))
    return (source[0], *run_for_shape(layer, [torch.empty(0, *source[1:])]).shape[1:])
