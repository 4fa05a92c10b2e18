"""The nodes of one Ghost module."""

from dataclasses import replace

import numpy as np

from compress.model.builder import conv_attrs
from compress.model.graph import Array, Node
from compress.passes.refit import Target

CHEAP_KERNEL = 5


def cheap_conv(name: str, source: str, channels: int) -> Node:
    node = Node(name, "conv", (source,), conv_attrs(padding=CHEAP_KERNEL // 2, groups=channels))
    return node.with_weights(weight=np.zeros((channels, 1, CHEAP_KERNEL, CHEAP_KERNEL)), bias=np.zeros(channels))


def ghost_module(
    conv: Node, activation: Node | None, output: str, filters: Array
) -> tuple[list[Node], dict[str, Target]]:
    """Nodes that stand for these `filters` of `conv`, and what a refit should aim them at.

    The first half of the filters is computed; each map of the second half is derived from its partner in the first.
    """
    kept, derived = np.split(filters, 2)
    nodes = [replace(conv, name=f"{conv.name}_primary").with_weights(weight=conv.weight[kept], bias=conv.bias[kept])]

    def activate() -> str:
        if activation is not None:
            nodes.append(replace(activation, name=f"{nodes[-1].name}_act", inputs=(nodes[-1].name,)))
        return nodes[-1].name

    primary = activate()
    nodes.append(cheap_conv(f"{conv.name}_cheap", primary, len(kept)))
    halves = (primary, activate())
    targets = {
        f"{conv.name}_primary": Target(conv.name, conv.name, kept),
        f"{conv.name}_cheap": Target(conv.name, conv.name, derived),
    }
    return [*nodes, Node(output, "concat", halves, {"axis": 1})], targets
