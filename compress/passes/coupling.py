"""Which channels can only be removed together, from Torch-Pruning's dependency graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
import torch_pruning
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn

from compress.devices.latency import Shapes
from compress.model.graph import Array, Graph, Node
from compress.model.ops import OPS, Channels

Side = tuple[str, Literal["in", "out"]]  # a dense layer's input channels, or any node's output channels


@dataclass(frozen=True)
class Coupling:
    """A unit is a set of channels, across layers, that stay or go as one."""

    units: dict[Side, Array]  # the unit of each channel
    frozen: Array  # for each unit
    barriers: tuple[str, ...]  # the nodes that freeze channels, the input and outputs aside


def channel_role(node: Node, shapes: Shapes) -> Channels:
    role, shape = OPS[node.op].channels, shapes[node.name]
    sources = [shapes[name] for name in node.inputs]
    if len(shape) not in (2, 4) or any(len(source) not in (2, 4) for source in sources):
        return Channels.FROZEN
    if node.op == "flatten":
        return Channels.KEPT if shape[1] == sources[0][1] else Channels.FROZEN
    if node.op == "conv" and not node.is_dense:
        return Channels.KEPT if node.is_depthwise else Channels.FROZEN
    fits = {
        Channels.MIXED: node.op == "conv" or len(shape) == 2,
        Channels.JOINED: node.attrs.get("axis") == 1,
        # A one-channel map that is broadcast over the channels has no say in them.
        Channels.KEPT: all(len(source) == len(shape) and source[1] in (1, shape[1]) for source in sources)
        and any(source[1] == shape[1] for source in sources),
    }
    return role if fits.get(role) else Channels.FROZEN


class _Skeleton(nn.Module):
    """The graph's channel structure alone, in the few operations that Torch-Pruning traces without fail.

    Each dense layer is cut into a reader and a maker. Whatever freezes channels is cut the same way, so tracing
    never meets a reshape, where it can hang.
    """

    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        super().__init__()
        self.graph, self.shapes = graph, shapes
        self.sides: dict[nn.Conv2d, Side | None] = {}  # None: frozen
        self.ends = nn.ModuleList()
        self.steps = {}
        for node in graph.nodes:
            role = channel_role(node, shapes)
            readers, maker = [], None
            if role is Channels.FROZEN:
                readers = [(name, self._end(name, None)) for name in node.inputs if len(shapes[name]) in (2, 4)]
                maker = self._end(node.name, None, makes=True)
            elif role is Channels.MIXED:
                readers = [(node.inputs[0], self._end(node.inputs[0], (node.name, "in")))]
                maker = self._end(node.name, (node.name, "out"), makes=True)
            else:
                readers = [(node.name, self._end(node.name, (node.name, "out")))]
            if node.name in graph.outputs:
                readers.append((node.name, self._end(node.name, None)))
            self.steps[node.name] = (role, maker, readers)

    def _width(self, name: str) -> int:
        return self.shapes[name][1] if len(self.shapes[name]) in (2, 4) else 1

    def _end(self, name: str, side: Side | None, makes: bool = False) -> nn.Conv2d:
        end = nn.Conv2d(2, self._width(name), 1) if makes else nn.Conv2d(self._width(name), 2, 1)
        self.ends.append(end)
        self.sides[end] = side
        return end

    def forward(self, seed: Tensor) -> list[Tensor]:
        values: dict[str, Tensor] = {}
        results = []
        for node in self.graph.nodes:
            role, maker, readers = self.steps[node.name]
            if maker is not None:
                values[node.name] = maker(seed)
                results.append(values[node.name].relu())
            elif role is Channels.JOINED:
                # The relu makes each place in the concat a node of its own, also when an input is repeated.
                values[node.name] = torch.cat([values[name].relu() for name in node.inputs], 1).relu()
            else:
                first, *rest = (values[name] for name in node.inputs if self._width(name) == self._width(node.name))
                values[node.name] = first + rest[0] if rest else first
            results += [reader(values[name]) for name, reader in readers]
        return results


def find_coupling(graph: Graph, shapes: Shapes) -> Coupling:
    skeleton = _Skeleton(graph, shapes)
    with torch.enable_grad():
        dependencies = torch_pruning.DependencyGraph().build_dependency(
            skeleton, torch.zeros(1, 2, 1, 1), verbose=False
        )
    makers = {maker for _, maker, _ in skeleton.steps.values()}
    widths = [end.out_channels if end in makers else end.in_channels for end in skeleton.sides]
    starts = dict(zip(skeleton.sides, np.cumsum([0, *widths]).tolist(), strict=False))
    links = []
    for end, width in zip(skeleton.sides, widths, strict=True):
        if end in makers:
            group = dependencies.get_pruning_group(end, torch_pruning.prune_conv_out_channels, list(range(width)))
            for item in group.items:
                if (other := item.dep.target.module) in starts:
                    links.append(np.add([item.root_idxs, item.idxs], [[starts[end]], [starts[other]]]))
    pairs = np.concatenate(links, 1)
    count, unit_of = connected_components(
        coo_array((np.ones(pairs.shape[1]), pairs), (sum(widths),) * 2), directed=False
    )
    units, frozen = {}, np.zeros(count, bool)
    for (end, side), width in zip(skeleton.sides.items(), widths, strict=True):
        members = unit_of[starts[end] : starts[end] + width]
        if side is None:
            frozen[members] = True
        else:
            units[side] = members
    barriers = [name for name, (role, _, _) in skeleton.steps.items() if role is Channels.FROZEN and graph[name].inputs]
    return Coupling(units, frozen, tuple(barriers))


def take_channels(graph: Graph, taken: Mapping[Side, Array]) -> Graph:
    """Keep only these channels of each side, in this order."""
    changed: dict[str, Node] = {}
    for (name, side), channels in taken.items():
        node = changed.get(name, graph[name])
        if side == "in":
            changed[name] = node.with_weights(weight=node.weight[:, channels])
        else:
            attrs = {**node.attrs, "groups": len(channels)} if node.is_depthwise else node.attrs
            changed[name] = replace(node, attrs=attrs).with_weights(**{k: w[channels] for k, w in node.weights.items()})
    return graph.edited(changed)
