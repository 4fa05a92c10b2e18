"""A network as plain immutable data: nodes in running order, with NumPy weights."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compress.model.ops import OPS

Array = NDArray[Any]
INPUT = "images"
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")


class GraphError(ValueError):
    """A graph breaks the rules. Whoever read it from a file adds the file's name."""


@dataclass(frozen=True, eq=False)
class Node:
    """One operation. Its single output goes by the node's name."""

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    weights: Mapping[str, Array] = field(default_factory=dict)

    def with_weights(self, **weights: Array) -> "Node":
        changed = {key: np.ascontiguousarray(value, dtype=np.float32) for key, value in weights.items()}
        return replace(self, weights={**self.weights, **changed})

    @property
    def is_dense(self) -> bool:
        return self.op == "linear" or (self.op == "conv" and self.attrs["groups"] == 1)

    @property
    def is_depthwise(self) -> bool:
        return self.op == "conv" and 1 < self.attrs["groups"] == len(self.weight) and self.weight.shape[1] == 1

    @property
    def weight(self) -> Array:
        return self.weights["weight"]

    @property
    def bias(self) -> Array:
        """The bias of a convolution or linear layer; zeros where it has none."""
        if "bias" in self.weights:
            return self.weights["bias"]
        transposed = self.op == "conv_transpose"
        outputs = self.weight.shape[1] * self.attrs["groups"] if transposed else len(self.weight)
        return np.zeros(outputs, np.float32)


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    def __post_init__(self) -> None:
        seen: set[str] = set()
        for node in self.nodes:
            _check_node(node, seen)
            seen.add(node.name)
        if [node.name for node in self.nodes if node.op == "input"] != [INPUT]:
            raise GraphError(f"a graph has exactly one input, named {INPUT}")
        if not self.outputs or not seen.issuperset(self.outputs):
            raise GraphError("the outputs are not nodes of the graph")

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def consumers(self, name: str) -> Sequence[Node]:
        return self._consumers.get(name, ())

    def sole_consumer(self, name: str) -> Node | None:
        """The one node that reads `name`, if nothing else does and it is no output."""
        consumers = self.consumers(name)
        return consumers[0] if len(consumers) == 1 and name not in self.outputs else None

    def edited(self, changes: Mapping[str, Node | Sequence[Node]]) -> "Graph":
        """Put nodes in the place of the named ones, and drop whatever no output needs any more."""
        nodes: list[Node] = []
        for node in self.nodes:
            change = changes.get(node.name, node)
            nodes.extend([change] if isinstance(change, Node) else change)
        return live_graph(nodes, self.outputs)

    def rewired(self, sources: Mapping[str, str]) -> "Graph":
        """Make every reader of a key read its value instead."""
        nodes = [replace(node, inputs=tuple(sources.get(i, i) for i in node.inputs)) for node in self.nodes]
        return live_graph(nodes, [sources.get(name, name) for name in self.outputs])

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def _consumers(self) -> dict[str, list[Node]]:
        consumers = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                consumers[name].append(node)
        return dict(consumers)


def live_graph(nodes: Sequence[Node], outputs: Iterable[str]) -> Graph:
    outputs = tuple(outputs)
    needed = {*outputs, INPUT}
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(node.inputs)
    return Graph(tuple(node for node in nodes if node.name in needed), outputs)


def _check_node(node: Node, earlier: set[str]) -> None:
    if not IDENTIFIER.fullmatch(node.name) or node.name in earlier:
        raise GraphError(f"the node name {node.name!r} is repeated or not a plain identifier")
    op = OPS.get(node.op)
    if op is None:
        raise GraphError(f"{node.name}: unknown operation {node.op!r}")
    count_fits = len(node.inputs) == op.inputs if op.inputs is not None else bool(node.inputs)
    if not count_fits or not earlier.issuperset(node.inputs):
        raise GraphError(f"{node.name}: has the wrong inputs for {node.op}")
    if set(node.attrs) != set(op.attrs) or not all(map(_is_numeric, node.attrs.values())):
        raise GraphError(f"{node.name}: {node.op} takes the numeric attributes {list(op.attrs)}")
    if not set(op.weights) <= set(node.weights) <= {*op.weights, *op.optional_weights}:
        raise GraphError(f"{node.name}: {node.op} takes the weights {list(op.weights)}")
    if any(weight.dtype != np.float32 for weight in node.weights.values()):
        raise GraphError(f"{node.name}: weights must be float32")


def _is_numeric(value: object) -> bool:
    return all(isinstance(item, int | float) for item in (value if isinstance(value, tuple) else (value,)))
