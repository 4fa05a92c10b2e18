"""A graph as a torch module, for running and training it."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from compress.model.graph import INPUT, Graph, GraphError, Node
from compress.model.spec import Size

MAX_ELEMENTS = 2**30  # in one layer's output: 64 channels at 4096x4096

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "relu": F.relu,
    "relu6": F.relu6,
    "silu": F.silu,
    "hardswish": F.hardswish,
    "mish": F.mish,
    "gelu": F.gelu,
    "sigmoid": torch.sigmoid,
    "hardsigmoid": F.hardsigmoid,
    "tanh": torch.tanh,
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "scale": lambda x, factor, offset: x * factor + offset,
    "concat": lambda *parts, axis: torch.cat([_with_packed_gradient(part) for part in parts], axis),
    "max_pool": lambda x, kernel, stride, padding, ceil_mode: F.max_pool2d(
        x, kernel, stride, padding, ceil_mode=bool(ceil_mode)
    ),
    "avg_pool": lambda x, kernel, stride, padding, ceil_mode, count_include_pad: F.avg_pool2d(
        x, kernel, stride, padding, bool(ceil_mode), bool(count_include_pad)
    ),
    "global_avg_pool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "global_max_pool": lambda x: x.amax((2, 3), keepdim=True),
    "upsample_nearest": lambda x, scale: F.interpolate(x, scale_factor=scale),
    "upsample_bilinear": lambda x, scale, align_corners: F.interpolate(
        x, scale_factor=scale, mode="bilinear", align_corners=bool(align_corners)
    ),
    "pad": lambda x, sides, value: F.pad(x, sides, value=value),
    "flatten": lambda x: x.flatten(1),
    "slice": lambda x, axis, start, stop: x.narrow(axis, start, stop - start),
    "reshape": lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
    "reshape_like": lambda x, template: x.reshape(template.shape),
    "transpose": lambda x, order: x.permute(order),
    "channel_shuffle": lambda x, groups: x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2),
    "matmul": torch.matmul,
    "softmax": lambda x, axis: x.softmax(axis),
    "l2_normalise": F.normalize,
    "mean": lambda x, axis: x.mean(axis, keepdim=True),
    "max": lambda x, axis: x.amax(axis, keepdim=True),
}


def _with_packed_gradient(part: Tensor) -> Tensor:
    """Its gradient would be a slice of the whole's, on which a CPU's BF16 kernels take ten times as long."""
    if part.requires_grad:
        part = part.view_as(part)
        part.register_hook(torch.clone)
    return part


class _Constant(nn.Module):
    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.value: Tensor
        self.register_buffer("value", torch.empty(tuple(shape)))

    def forward(self) -> Tensor:
        return self.value


def _make_layer(node: Node) -> nn.Module:
    layer: nn.Module
    with torch.device("meta"):  # skips the random initialisation
        if node.op == "constant":
            layer = _Constant(node.weights["value"].shape)
        elif node.op == "batch_norm":
            layer = nn.BatchNorm2d(len(node.weight), eps=node.attrs["eps"])
        elif node.op == "linear":
            layer = nn.Linear(node.weight.shape[1], len(node.weight), bias="bias" in node.weights)
        else:
            first, second, height, width = node.weight.shape
            second *= node.attrs["groups"]
            options = {**node.attrs, "kernel_size": (height, width), "bias": "bias" in node.weights}
            layer = (
                nn.Conv2d(second, first, **options)
                if node.op == "conv"
                else nn.ConvTranspose2d(first, second, **options)
            )
    state = {key: torch.tensor(value) for key, value in node.weights.items()}
    if node.op == "batch_norm":
        state["num_batches_tracked"] = torch.tensor(0)
    layer.load_state_dict(state, assign=True)
    return layer


class Network(nn.Module):
    """Runs a graph on copies of its weights, in evaluation mode until told otherwise."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.layers = {node.name: _make_layer(node) for node in graph.nodes if node.weights}
        self._registered = nn.ModuleList(self.layers.values())
        self.eval()

    def run_node(self, node: Node, inputs: Sequence[Tensor]) -> Tensor:
        if node.weights:
            return self.layers[node.name](*inputs)
        return _FUNCTIONS[node.op](*inputs, **node.attrs)

    def trace(self, images: Tensor, names: Sequence[str]) -> list[Tensor]:
        """The values of the named nodes."""
        values = {INPUT: images}
        wanted = set(names)
        for node in self.graph.nodes:
            if node.op != "input":
                values[node.name] = self.run_node(node, [values[name] for name in node.inputs])
                for name in self.last_read_by[node.name] - wanted:
                    del values[name]
        return [values[name] for name in names]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.trace(images, self.graph.outputs)

    @cached_property
    def last_read_by(self) -> dict[str, set[str]]:
        """For each node, the values that nothing needs once it has run."""
        last_reader = {name: node.name for node in self.graph.nodes for name in node.inputs}
        return {n.name: {name for name in n.inputs if last_reader[name] == n.name} for n in self.graph.nodes}

    def to_graph(self) -> Graph:
        """The graph with this module's present weights."""
        changed = {}
        for name, layer in self.layers.items():
            node = self.graph[name]
            weights = {key: getattr(layer, key).detach().float().cpu().numpy().copy() for key in node.weights}
            changed[name] = node.with_weights(**weights)
        return self.graph.edited(changed)


@torch.no_grad()
def infer_shapes(graph: Graph, input_size: Size) -> dict[str, tuple[int, ...]]:
    """Each node's output shape for one image. Raises GraphError where shapes do not fit together."""
    shapes: dict[str, tuple[int, ...]] = {INPUT: (1, 3, *input_size)}
    for node in graph.nodes:
        if node.op == "input":
            continue
        _check_growth(node, [shapes[name] for name in node.inputs])
        try:
            # An empty batch gives a convolution's shape without its arithmetic.
            batch = 0 if node.op == "conv" else 1
            inputs = [torch.empty(shapes[i][0] * batch, *shapes[i][1:]) for i in node.inputs]
            output = run_for_shape(node, inputs)
        except (RuntimeError, ValueError, TypeError, IndexError, ZeroDivisionError) as error:
            raise GraphError(f"{node.name} ({node.op}): {str(error).splitlines()[0]}") from error
        shapes[node.name] = tuple(output.shape) if batch else (shapes[node.inputs[0]][0], *output.shape[1:])
        _check_elements(node, math.prod(shapes[node.name]))
    return shapes


def run_for_shape(node: Node, inputs: Sequence[Tensor]) -> Tensor:
    if node.op == "conv":  # without a copy of its weights
        return F.conv2d(inputs[0], torch.empty(node.weight.shape), torch.empty(node.bias.shape), **node.attrs)
    return _make_layer(node).eval()(*inputs) if node.weights else _FUNCTIONS[node.op](*inputs, **node.attrs)


def _check_growth(node: Node, shapes: Sequence[tuple[int, ...]]) -> None:
    """Refuse a node that would fill the memory, before it is run to learn its shape."""
    sizes = [math.prod(shape) for shape in shapes]
    if node.op == "concat":
        _check_elements(node, sum(sizes))
    elif node.op.startswith("upsample"):
        _check_elements(node, sizes[0] * float(np.max(node.attrs["scale"], initial=0)) ** 2)
    elif node.op in ("pad", "conv_transpose"):
        margin = float(np.sum(np.abs(node.attrs.get("sides", node.attrs.get("dilation")))))
        stride = float(np.max(node.attrs.get("stride", 1), initial=0))
        _check_elements(node, math.prod((*shapes[0][:2], *(side * stride + margin for side in shapes[0][2:]))))
    elif len(shapes) == 2 and node.op != "reshape_like":  # broadcasting, and matrix products
        sides = zip_longest(shapes[0][::-1], shapes[1][::-1], fillvalue=1)
        _check_elements(node, math.prod(map(max, sides)))


def _check_elements(node: Node, count: float) -> None:
    if count > MAX_ELEMENTS:
        raise GraphError(f"{node.name} ({node.op}): its output would hold more than {MAX_ELEMENTS:,} numbers")
