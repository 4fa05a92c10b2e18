"""Putting a graph together node by node."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from compress.model.graph import INPUT, Array, Graph, Node, live_graph

Pair = int | tuple[int, int]


def pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (int(value[0]), int(value[1]))


def conv_attrs(stride: Pair = 1, padding: Pair = 0, dilation: Pair = 1, groups: int = 1) -> dict[str, Any]:
    return {
        "stride": pair(stride),
        "padding": pair(padding),
        "dilation": pair(dilation),
        "groups": int(groups),
    }


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {INPUT: Node(INPUT, "input")}

    def add(
        self,
        op: str,
        *inputs: str,
        name: str | None = None,
        weights: Mapping[str, Array | None] | None = None,
        **attrs: Any,
    ) -> str:
        """Append a node and return its name, which is `name` made plain and unique."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name or op).strip("_")[-150:]
        stem = stem if stem[:1].isalpha() else f"layer_{stem}"
        unique = stem if stem not in self.nodes else f"{stem}_n{len(self.nodes)}"
        arrays = {
            key: np.ascontiguousarray(value, dtype=np.float32)
            for key, value in (weights or {}).items()
            if value is not None
        }
        self.nodes[unique] = Node(unique, op, inputs, attrs, arrays)
        return unique

    def conv(self, source: str, weight: Array, bias: Array | None = None, *, name: str, **options: Any) -> str:
        return self.add("conv", source, name=name, weights={"weight": weight, "bias": bias}, **conv_attrs(**options))

    def finish(self, outputs: Iterable[str]) -> Graph:
        return live_graph(list(self.nodes.values()), outputs)
