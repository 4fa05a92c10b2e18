"""Removing the channels that are worth least for the time that they take."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from compress.errors import TargetMissed
from compress.model.graph import Array, Graph
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import Calibration, calibrate
from compress.passes.cost import graph_cost, layer_cost, widths
from compress.passes.coupling import Coupling, Shapes, find_coupling, take_channels
from compress.passes.refit import Target, refit
from compress.passes.split_slices import split_sliced_convs
from compress.passes.worth import Reader, Reading, Removals, commit_removals, plan_removals

PACKING = 8  # NCNN is fastest at multiples of this
_SIZE_WEIGHT = 0.4  # in choosing channels, a share of the original's size counts as this much of that share of its time


class Prune(Pass):
    speedup: Annotated[float, Field(gt=1, le=100)]  # over the original, as `cost.py` estimates it
    # With a limit, pruning settles for less once this share of the time that it could ever remove is gone.
    limit: Annotated[float, Field(gt=0, le=1)] | None = None

    def apply(self, model: Model, context: Context) -> Outcome:
        size = model.spec.input_size
        original_cost = graph_cost(context.original.graph, infer_shapes(context.original.graph, size))
        model = model.with_graph(split_sliced_convs(model.graph))
        shapes = infer_shapes(model.graph, size)
        coupling = find_coupling(model.graph, shapes)
        calibration = calibrate(model, context)
        original_weights = sum(node.weight.size for node in context.original.graph.nodes if "weight" in node.weights)
        weight_price = _SIZE_WEIGHT * original_cost / original_weights
        selection = _Selection(model.graph, shapes, coupling, calibration, weight_price)
        target, floor = original_cost / self.speedup, selection.narrowest_cost()
        if self.limit is not None and floor < selection.cost:
            target = max(target, floor + (1 - self.limit) * (original_cost - floor))
        if target < floor:
            raise TargetMissed(
                f"pruning cannot reach a speed-up of {self.speedup:g}: with every layer at its narrowest the "
                f"estimate is {original_cost / floor:.2f}{_frozen_note(coupling)}"
            )
        while selection.cost > target and selection.remove_cheapest():
            pass
        kept = {side: np.flatnonzero(selection.alive[units]) for side, units in coupling.units.items()}
        targets = {name: Target(name, name, channels) for (name, side), channels in kept.items() if side == "out"}
        graph = refit(take_channels(model.graph, kept), model, calibration, targets)
        before, after = _channel_count(model.graph), _channel_count(graph)
        return Outcome(model.with_graph(graph), f"{before:,} to {after:,} channels{_frozen_note(coupling)}")


@dataclass(eq=False)
class _Group:
    """Units that run through the same layers, so that removing any of them saves the same time."""

    units: Array
    narrows: Counter[str]  # channels that each node loses with a unit
    readings: list[Reading] = field(default_factory=list)
    plan: Removals | None = None
    offer: tuple[float, int] | None = None  # worth for each unit of time saved, and how many units go


class _Selection:
    def __init__(
        self, graph: Graph, shapes: Shapes, coupling: Coupling, calibration: Calibration, weight_price: float
    ) -> None:
        self._graph, self._shapes, self._weight_price = graph, shapes, weight_price
        self._width = {node.name: widths(node, shapes)[1] for node in graph.nodes}
        self._groups = _find_groups(coupling, calibration)
        self.alive = np.ones(len(coupling.frozen), bool)
        self.cost = graph_cost(graph, shapes)

    def narrowest_cost(self) -> float:
        width = Counter(self._width)
        for group in self._groups:
            width.subtract({name: n * max(len(group.units) - PACKING, 0) for name, n in group.narrows.items()})
        nodes = (node for node in self._graph.nodes if node.inputs)
        return sum(layer_cost(node, self._shapes, width[node.inputs[0]], width[node.name]) for node in nodes)

    def remove_cheapest(self) -> bool:
        for group in self._groups:
            group.offer = group.offer or self._best_offer(group)
        chosen = min(self._groups, key=lambda group: group.offer or (), default=None)
        if chosen is None or chosen.offer is None or chosen.plan is None or not chosen.offer[1]:
            return False
        count = chosen.offer[1]
        members = chosen.plan.members[:count]
        commit_removals(chosen.readings, members)
        self.alive[chosen.units[members]] = False
        self.cost -= self._saving(chosen, count, weight_price=0)
        touched, readers = self._affected(chosen), {reader for reader, _ in chosen.readings}
        for name, channels in chosen.narrows.items():
            self._width[name] -= channels * count
        for group in self._groups:
            if group is chosen or any(reader in readers for reader, _ in group.readings):
                group.plan = None
            if not touched.isdisjoint(self._affected(group)):
                group.offer = None
        return True

    def _best_offer(self, group: _Group) -> tuple[float, int]:
        alive = self.alive[group.units]
        size = int(alive.sum())
        # Two steps are weighed together, because time falls in stairs.
        first = size % PACKING or PACKING
        counts = [count for count in (first, first + PACKING) if size - count >= PACKING]
        if not counts:
            return np.inf, 0
        plan = group.plan = group.plan or plan_removals(group.readings, alive, counts[-1])
        return min(
            (plan.total_worth[count - 1] / max(self._saving(group, count, self._weight_price), 1.0), count)
            for count in counts
        )

    def _affected(self, group: _Group) -> set[str]:
        return {*group.narrows, *(node.name for name in group.narrows for node in self._graph.consumers(name))}

    def _saving(self, group: _Group, count: int, weight_price: float) -> float:
        saving = 0.0
        for name in sorted(self._affected(group)):
            node = self._graph[name]
            ends = (node.inputs[0], name)
            before = [self._width[end] for end in ends]
            after = [self._width[end] - count * group.narrows[end] for end in ends]
            saving += layer_cost(node, self._shapes, *before) - layer_cost(node, self._shapes, *after)
            if node.is_dense:
                saving += weight_price * node.weight[0, 0].size * (math.prod(before) - math.prod(after))
        return saving


def _find_groups(coupling: Coupling, calibration: Calibration) -> list[_Group]:
    places: defaultdict[int, list[tuple[str, Literal["in", "out"], int]]] = defaultdict(list)
    for (name, side), units in coupling.units.items():
        for channel, unit in enumerate(units.tolist()):
            if not coupling.frozen[unit]:
                places[unit].append((name, side, channel))
    alike = defaultdict(list)
    for unit, found in places.items():
        alike[tuple((name, side) for name, side, _ in found)].append(unit)
    readers = {name: Reader(statistics) for name, statistics in calibration.inputs.items()}
    groups = []
    for sides, members in alike.items():
        channels = np.array([[channel for _, _, channel in places[unit]] for unit in members]).T
        readings = [(readers[name], row) for (name, side), row in zip(sides, channels, strict=True) if side == "in"]
        groups.append(_Group(np.array(members), Counter(name for name, side in sides if side == "out"), readings))
    return groups


def _channel_count(graph: Graph) -> int:
    return sum(len(node.weight) for node in graph.nodes if node.is_dense)


def _frozen_note(coupling: Coupling) -> str:
    if not coupling.barriers:
        return ""
    more = f" and {len(coupling.barriers) - 3} more" if len(coupling.barriers) > 3 else ""
    return f"; channels frozen at {', '.join(coupling.barriers[:3])}{more}"
