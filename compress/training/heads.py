"""Giving a model other classes. What its head knows of boxes, and of classes that stay, is kept."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from compress.model.graph import Graph, Node
from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead
from compress.model.subsetting import keep_classes

_NEW_FILTER_SIZE = 0.3  # against the old ones: a new class starts near its prior, whatever the picture
_CELL_PRIOR = 0.001  # a distance head has no objectness, so its classes must say that nearly every cell is empty


def last_layer(graph: Graph, output: str) -> Node:
    """The dense layer nearest before an output, or the start of the path to it if there is none."""
    layer = graph[output]
    while layer.inputs and not layer.is_dense:
        layer = graph[layer.inputs[0]]
    return layer


def with_classes(model: Model, classes: Sequence[str], seed: int) -> Model:
    """Raises GraphError where the head cannot be sliced by class."""
    known = {name.casefold(): index for index, name in enumerate(model.spec.classes)}
    found = [known.get(name.casefold()) for name in classes]
    model = keep_classes(model, [index or 0 for index in found])
    graph, head, random = model.graph, model.spec.head, np.random.default_rng(seed)
    is_new, changes = np.array([index is None for index in found]), {}
    chance = _CELL_PRIOR if isinstance(head, DistanceHead) else min(1 / len(classes), 0.99)
    for output in graph.outputs[1::2] if isinstance(head, DistanceHead) else graph.outputs:
        layer = last_layer(graph, output)
        rows = np.resize(np.pad(is_new, (5 * isinstance(head, AnchorHead), 0)), len(layer.weight))
        weight, bias = layer.weight.copy(), layer.bias.copy()
        weight[rows] = random.normal(0, _NEW_FILTER_SIZE * weight.std(), weight[rows].shape)
        bias[rows] = math.log(chance / (1 - chance))
        changes[layer.name] = layer.with_weights(weight=weight, bias=bias)
    spec = model.spec.model_copy(update={"classes": tuple(classes)})
    return replace(model.with_graph(graph.edited(changes)), spec=spec)
