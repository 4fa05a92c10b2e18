"""An estimate of NCNN's time, in multiply-adds' worth. FLOPs alone mislead: narrow layers mostly move memory.

The constants were fitted to single layers timed in NCNN on x86. They rank choices; results are always measured.
"""

import math

from compress.model.graph import Graph, Node
from compress.passes.coupling import Shapes

_LANES = 16  # a convolution computes this many output channels at once
_LAYER = 3e5
_GATHER, _GATHER_UNPACKED, _STORE = 11, 40, 10
_WINOGRAD_PRODUCT, _WINOGRAD_IN, _WINOGRAD_OUT = 2.8, 47, 26
_DEPTHWISE_CELL, _POOL_CELL, _COPY = 3, 2, 8
_LOAD_WEIGHT, _LOAD_WINOGRAD_WEIGHT = 12, 85  # on a small map, fetching the weights takes longer than using them
_ACTIVATION = {"silu": 40, "sigmoid": 40, "tanh": 40, "gelu": 50, "mish": 80}
_FUSED = ("relu", "relu6", "leaky_relu", "hardswish", "input", "constant")


def layer_cost(node: Node, shapes: Shapes, inputs: int, outputs: int) -> float:
    """Of one node, if it had this many input and output channels."""
    positions = math.prod(shapes[node.name][2:])
    cells = math.prod(node.weight.shape[2:]) if "weight" in node.weights else 1
    if node.op in _FUSED:
        return 0.0
    if node.is_dense:
        lanes = outputs + -outputs % _LANES
        if node.weight.shape[2:] == (3, 3) and node.attrs["stride"] == (1, 1) and inputs >= 8:
            work = inputs * (_WINOGRAD_PRODUCT * lanes + _WINOGRAD_IN) + _WINOGRAD_OUT * outputs
            per_weight = _LOAD_WINOGRAD_WEIGHT
        else:
            per_weight = _LOAD_WEIGHT
            work = inputs * cells * (lanes + (_GATHER if inputs % 4 == 0 else _GATHER_UNPACKED)) + _STORE * outputs
        return _LAYER + positions * work + per_weight * inputs * outputs * cells
    if node.op in ("conv", "conv_transpose"):
        per_element = _STORE + cells * (_DEPTHWISE_CELL + node.weight.shape[1] - 1)
    elif "kernel" in node.attrs:
        per_element = _COPY + _POOL_CELL * math.prod(node.attrs["kernel"])
    else:
        per_element = _ACTIVATION.get(node.op, _COPY)
    return _LAYER / 3 + positions * outputs * per_element


def widths(node: Node, shapes: Shapes) -> tuple[int, int]:
    source = shapes[node.inputs[0]] if node.inputs else ()
    return math.prod(source[1:2]), math.prod(shapes[node.name][1:2])


def graph_cost(graph: Graph, shapes: Shapes) -> float:
    return sum(layer_cost(node, shapes, *widths(node, shapes)) for node in graph.nodes)
