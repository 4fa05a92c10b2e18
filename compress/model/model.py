"""Graphs and their spec: the one thing that loaders make, passes change and exporters write."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from compress.model.graph import Graph
from compress.model.spec import Spec

MAIN = "main"


@dataclass(frozen=True, eq=False)
class Model:
    graphs: Mapping[str, Graph]
    spec: Spec

    @classmethod
    def of(cls, graph: Graph, spec: Spec) -> "Model":
        return cls({MAIN: graph}, spec)

    @property
    def graph(self) -> Graph:
        return self.graphs[MAIN]

    def with_graph(self, graph: Graph) -> "Model":
        return replace(self, graphs={**self.graphs, MAIN: graph})
