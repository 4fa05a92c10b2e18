"""The changes to a network's structure that could save time. Each is a few nodes to put in the place of others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from compress.devices.latency import Shapes
from compress.model.builder import conv_attrs
from compress.model.graph import INPUT, Graph, Node
from compress.model.ops import ACTIVATIONS

Lever = Literal["activation", "kernel", "stem", "block", "layer", "branch"]
SLOW_ACTIVATIONS = ("silu", "mish", "gelu")


@dataclass(frozen=True, eq=False)
class Edit:
    lever: Lever
    nodes: Sequence[Node] = ()  # each takes the place of its namesake
    sources: Mapping[str, str] | None = None  # readers of a key read its value instead

    def applied_to(self, graph: Graph) -> Graph:
        return graph.edited({node.name: node for node in self.nodes}).rewired(self.sources or {})


def _activations(graph: Graph, shapes: Shapes) -> Iterator[Edit]:
    """SiLU becomes Hardswish, which has no exponential and which NCNN runs inside the convolution."""
    for node in graph.nodes:
        if node.op in SLOW_ACTIVATIONS:
            yield Edit("activation", [replace(node, op="hardswish")])


def _kernels(graph: Graph, shapes: Shapes) -> Iterator[Edit]:
    """A convolution gets a smaller kernel, though never one that skips pixels."""
    for conv in _dense_convs(graph):
        stride = max(conv.attrs["stride"])
        for kernel in {3, stride, 3 * stride if conv.inputs == (INPUT,) else 3}:  # the last has a quicker form
            if stride <= kernel < min(conv.weight.shape[2:]):
                yield Edit("kernel", [with_window(conv, kernel, conv.attrs["stride"])])


def _stems(graph: Graph, shapes: Shapes) -> Iterator[Edit]:
    """conv, stride 2 -> activation -> conv, stride 2  becomes  one conv of stride 4.

    Three input channels do not fill NCNN's packing and the map is at its largest, so pruning helps little here.
    """
    first = graph.sole_consumer(INPUT)
    if first is None or first.op != "conv" or (second := graph.sole_consumer(_activated(graph, first))) is None:
        return
    if second.op == "conv" and second.is_dense:
        stride = tuple(a * b for a, b in zip(first.attrs["stride"], second.attrs["stride"], strict=True))
        for kernel in range(max(*stride, 3), max(*stride, 3) + 3):
            yield Edit("stem", [replace(with_window(second, kernel, stride), inputs=(INPUT,))])


def _blocks(graph: Graph, shapes: Shapes) -> Iterator[Edit]:
    """x + f(x)  becomes  x."""
    for node in graph.nodes:
        for kept in node.inputs if node.op == "add" else ():
            if shapes[kept] == shapes[node.name]:
                yield Edit("block", sources={node.name: kept})


def _layers(graph: Graph, shapes: Shapes) -> Iterator[Edit]:
    """The readers of a convolution or a pool read its input instead."""
    for node in graph.nodes:
        if node.op in ("conv", "max_pool") and shapes[node.name][2:] == shapes[node.inputs[0]][2:]:
            yield Edit("layer", sources={_activated(graph, node): node.inputs[0]})


def _branches(graph: Graph, shapes: Shapes) -> Iterator[Edit]:
    """A concat loses an input, and with it the layers that served only that."""
    for node in graph.nodes:
        for index in range(len(node.inputs)) if node.op == "concat" and node.attrs["axis"] == 1 else ():
            rest = node.inputs[:index] + node.inputs[index + 1 :]
            if len(rest) == 1:
                yield Edit("branch", sources={node.name: rest[0]})
            elif rest:
                yield Edit("branch", [replace(node, inputs=rest)])


LEVERS: dict[Lever, Callable[[Graph, Shapes], Iterator[Edit]]] = {
    "activation": _activations,
    "kernel": _kernels,
    "stem": _stems,
    "block": _blocks,
    "layer": _layers,
    "branch": _branches,
}


def with_window(conv: Node, kernel: int, stride: Sequence[int]) -> Node:
    """Padded so that a side of n becomes n / stride. Its weights are for a refit to find."""
    padding = tuple((kernel - step + 1) // 2 for step in stride)
    attrs = {**conv_attrs(), "stride": tuple(stride), "padding": padding}
    return replace(conv, attrs=attrs).with_weights(weight=np.zeros((*conv.weight.shape[:2], kernel, kernel)))


def _dense_convs(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "conv" and node.is_dense]


def _activated(graph: Graph, node: Node) -> str:
    after = graph.sole_consumer(node.name)
    return after.name if after is not None and after.op in ACTIVATIONS else node.name
