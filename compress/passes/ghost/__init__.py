"""Ghost substitution from trained weights (Han et al., "GhostNet: More Features from Cheap Operations", 2020).

conv -> act   becomes   conv to half the channels -> act -+------------------------+-> concat
                                                          +-> 5x5 depthwise -> act +
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from compress.devices.latency import widths
from compress.model.graph import Array, Graph, Node
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import calibrate
from compress.passes.coupling import Coupling, find_coupling, take_channels
from compress.passes.ghost.layout import Bottleneck, activation_of, bottlenecks, spatial_convs, stand_alone_convs
from compress.passes.ghost.modules import ghost_module
from compress.passes.ghost.pairing import pair_filters
from compress.passes.refit import Target, refit

_LEAST_SAVING = 0.1


class Ghost(Pass):
    # "profitable": where NCNN measures it faster and the cheap maps fit. "paper": the rice paper's whole layout.
    layout: Literal["profitable", "paper"] = "profitable"
    least_fit: Annotated[float, Field(ge=0, le=1)] = 0.9

    def apply(self, model: Model, context: Context) -> Outcome:
        graph, shapes = model.graph, infer_shapes(model.graph, model.spec.input_size)
        coupling = find_coupling(graph, shapes)
        if self.layout == "paper":
            blocks = bottlenecks(graph)
            convs = candidates = [conv for conv in stand_alone_convs(graph) if _can_reorder(conv, graph, coupling)]
        else:
            blocks = []
            candidates = [conv for conv in spatial_convs(graph) if _can_reorder(conv, graph, coupling)]
            convs = faster_as_ghost(model, candidates, context)
        note = f"of {len(candidates)} layers ({len(convs)} faster)"
        if not (convs or blocks):
            return Outcome(model, f"0 {note}")
        calibration = calibrate(model, context)
        pairings = pair_filters(model, [*convs, *(block.first for block in blocks)], calibration)
        if self.layout == "paper":
            note = f"layers, {len(blocks)} bottlenecks"
        else:
            convs = [conv for conv in convs if pairings[conv.name].fit >= self.least_fit]
        if not (convs or blocks):
            return Outcome(model, f"0 {note}")

        reference = _reorder(graph, coupling, {conv.name: pairings[conv.name].order for conv in convs})
        changes: dict[str, list[Node]] = {}
        targets: dict[str, Target] = {}
        for conv in (reference[conv.name] for conv in convs):
            activation = activation_of(reference, conv)
            changes[activation.name], aims = ghost_module(
                conv, activation, activation.name, np.arange(len(conv.weight))
            )
            targets |= aims
        for block in bottlenecks(reference) if blocks else ():
            reference, changes[block.output], aims = _ghost_bottleneck(
                reference, block, pairings[block.first.name].order
            )
            targets |= aims
        changed = refit(reference.edited(changes), model.with_graph(reference), calibration, targets)
        return Outcome(model.with_graph(changed), f"{len(convs)} {note}")


def faster_as_ghost(model: Model, convs: list[Node], context: Context) -> list[Node]:
    """Half the FLOPs is often no less time."""
    graph = model.graph
    modules = {conv.name: ghost_module(conv, None, conv.name, np.arange(len(conv.weight)))[0] for conv in convs}
    shapes = infer_shapes(graph.edited(modules), model.spec.input_size)
    context.latency.prepare((node, shapes) for nodes in (convs, *modules.values()) for node in nodes)

    def time(nodes: list[Node]) -> float:
        return sum(context.latency.layer_ms(node, shapes, *widths(node, shapes)) for node in nodes)

    return [conv for conv in convs if time(modules[conv.name]) < (1 - _LEAST_SAVING) * time([conv])]


def _can_reorder(conv: Node, graph: Graph, coupling: Coupling) -> bool:
    """Its filters can be put in another order if no other layer makes the same channels."""
    units = coupling.units[conv.name, "out"]
    makers = [
        name
        for (name, side), others in coupling.units.items()
        if side == "out" and graph[name].is_dense and np.isin(others, units).any()
    ]
    return makers == [conv.name] and not coupling.frozen[units].any() and len(set(units)) == len(units)


def _reorder(graph: Graph, coupling: Coupling, orders: dict[str, Array]) -> Graph:
    """The same function, with these layers' filters in these orders and their readers' weights to match."""
    for name, order in orders.items():
        own = coupling.units[name, "out"]
        taken = {}
        for side, units in coupling.units.items():
            places = np.flatnonzero(np.isin(units, own))
            if len(places):
                taken[side] = np.arange(len(units))
                taken[side][places] = places.reshape(-1, len(own))[:, order].ravel()
        graph = take_channels(graph, taken)
    return graph


def _ghost_bottleneck(graph: Graph, block: Bottleneck, order: Array) -> tuple[Graph, list[Node], dict[str, Target]]:
    """A 1x1 Ghost to half the width, a 1x1 Ghost back without activation, and always the residual.

    Also returns `graph` with a node for what the new branch should add to its input.
    """
    source, width = block.first.inputs[0], len(block.first.weight)
    quarter = width // 4
    narrow = np.concatenate([order[:quarter], order[width // 2 :][:quarter]])
    squeezed = f"{block.first.name}_ghost"
    nodes, targets = ghost_module(block.first, activation_of(graph, block.first), squeezed, narrow)

    difference = Node(f"{block.output}_difference", "sub", (block.output, source))
    back = replace(block.second, inputs=(squeezed,), attrs=block.first.attrs)
    back = back.with_weights(weight=np.zeros((width, len(narrow), 1, 1)))
    branch = f"{block.second.name}_ghost"
    more_nodes, more_targets = ghost_module(back, None, branch, np.arange(width))
    targets |= {name: replace(target, node=difference.name) for name, target in more_targets.items()}
    nodes += [*more_nodes, Node(block.output, "add", (source, branch))]
    return Graph((*graph.nodes, difference), graph.outputs), nodes, targets
