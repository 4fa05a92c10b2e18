"""Parameters and FLOPs as the papers count them: fused, two FLOPs for each multiply-add of a weighted layer."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

from compress.model.fusing import fuse
from compress.model.graph import Node
from compress.model.model import Model
from compress.model.stages import split_stages


@dataclass(frozen=True)
class Counts:
    params: int
    gflops: float
    size_mb: float


def total_counts(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*map(astuple, counts), strict=True)))


def multiply_adds(node: Node, shapes: Mapping[str, tuple[int, ...]]) -> int:
    if node.op == "conv":
        return node.weight.size * math.prod(shapes[node.name][2:])
    if node.op == "conv_transpose":
        return node.weight.size * math.prod(shapes[node.inputs[0]][2:])
    if node.op == "linear":
        return node.weight.size * math.prod(shapes[node.name][1:-1])
    return 0


def count_model(model: Model) -> Counts:
    """The size is that of the weights as NCNN stores them: filters in FP16, the rest in FP32."""
    return total_counts(map(_count_graph, split_stages(model).values()))


def _count_graph(model: Model) -> Counts:
    from compress.model.network import infer_shapes  # exported files are counted without torch

    graph = fuse(model).graph
    shapes = infer_shapes(graph, model.spec.input_size)
    learnt = [weight for node in graph.nodes for key, weight in node.weights.items() if key in ("weight", "bias")]
    return Counts(
        params=sum(weight.size for weight in learnt),
        gflops=2 * sum(multiply_adds(node, shapes) for node in graph.nodes) / 1e9,
        size_mb=sum(weight.size * (2 if weight.ndim > 1 else 4) for weight in learnt) / 1e6,
    )
