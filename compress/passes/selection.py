"""Choosing channels to remove: always those that are worth least for the time that they take."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from compress.devices.latency import LatencyModel, Shapes, widths
from compress.model.graph import Array, Graph
from compress.passes.calibration import Calibration
from compress.passes.coupling import Coupling
from compress.passes.low_rank import Joint
from compress.passes.worth import Reader, Reading, Removals, commit_removals, plan_removals

PACKING = 8  # NCNN is fastest at multiples of this
_STEPS_WEIGHED = 3  # together, because time falls in stairs


@dataclass(eq=False)
class _Group:
    """Units that run through the same layers, so that removing any of them saves the same time."""

    units: Array
    narrows: Counter[str]  # channels that each node loses with a unit
    affected: set[str]
    readings: list[Reading] = field(default_factory=list)
    plan: Removals | None = None
    offer: tuple[float, int] | None = None  # worth for each millisecond saved, and how many units go
    spent: float = 0.0  # the worth of those that have gone


class Selection:
    """`weight_ms` is what a weight costs besides the time of its layer, which keeps the file small."""

    def __init__(
        self,
        graph: Graph,
        shapes: Shapes,
        coupling: Coupling,
        calibration: Calibration,
        latency: LatencyModel,
        weight_ms: float,
    ) -> None:
        latency.prepare(((node, shapes) for node in graph.nodes), narrower=True)
        self._graph, self._shapes, self._latency, self._weight_ms = graph, shapes, latency, weight_ms
        self._width = {node.name: widths(node, shapes)[1] for node in graph.nodes}
        self._groups = _find_groups(graph, coupling, calibration)
        self._made_by = {name: group for group in self._groups for name in group.narrows}
        self.alive = np.ones(len(coupling.frozen), bool)
        self.ms = latency.graph_ms(graph, shapes)
        self.price = 0.0  # the most worth given for a millisecond so far

    def narrowest_ms(self) -> float:
        width = Counter(self._width)
        for group in self._groups:
            width.subtract({name: n * max(len(group.units) - PACKING, 0) for name, n in group.narrows.items()})
        nodes = (node for node in self._graph.nodes if node.inputs)
        return sum(self._ms(node.name, width[node.inputs[0]], width[node.name]) for node in nodes)

    def next_price(self) -> float:
        return min((self._offer(group)[0] for group in self._groups), default=math.inf)

    def remove_cheapest(self) -> bool:
        if self.next_price() == math.inf:
            return False
        chosen = min(self._groups, key=self._offer)
        price, count = self._offer(chosen)
        assert chosen.plan is not None
        members = chosen.plan.members[:count]
        commit_removals(chosen.readings, members)
        self.alive[chosen.units[members]] = False
        self.ms -= self._saving(chosen, count, weight_ms=0)
        self.price = max(self.price, price)
        chosen.spent += chosen.plan.total_worth[count - 1]
        readers = {reader for reader, _ in chosen.readings}
        for name, channels in chosen.narrows.items():
            self._width[name] -= channels * count
        for group in self._groups:
            if group is chosen or any(reader in readers for reader, _ in group.readings):
                group.plan = None
            if not chosen.affected.isdisjoint(group.affected):
                group.offer = None
        return True

    def folding_cost(self, joint: Joint) -> float | None:
        """The milliseconds that undoing a joint would add, or None where its low rank pays at the present price."""
        inputs, rank, outputs = (self._width[n] for n in (*self._graph[joint.maker].inputs, joint.maker, joint.reader))
        layer = joint.reader if joint.added == joint.maker else joint.maker
        apart = self._ms(joint.maker, inputs, rank) + self._ms(joint.reader, rank, outputs)
        cost = self._ms(layer, inputs, outputs) - apart
        return None if cost * self.price > self._made_by[joint.maker].spent else cost

    def restore(self, joint: Joint) -> None:
        self.alive[self._made_by[joint.maker].units] = True

    def _ms(self, name: str, inputs: int, outputs: int) -> float:
        return self._latency.layer_ms(self._graph[name], self._shapes, inputs, outputs)

    def _offer(self, group: _Group) -> tuple[float, int]:
        if group.offer is None:
            alive = self.alive[group.units]
            size = int(alive.sum())
            counts = range(size % PACKING or PACKING, size - PACKING + 1, PACKING)[:_STEPS_WEIGHED]
            group.offer = math.inf, 0
            if counts:
                plan = group.plan = group.plan or plan_removals(group.readings, alive, counts[-1])
                group.offer = min(
                    (plan.total_worth[count - 1] / max(self._saving(group, count, self._weight_ms), 1e-9), count)
                    for count in counts
                )
        return group.offer

    def _saving(self, group: _Group, count: int, weight_ms: float) -> float:
        saving = 0.0
        for name in sorted(group.affected):
            node = self._graph[name]
            ends = (node.inputs[0], name)
            before = [self._width[end] for end in ends]
            after = [self._width[end] - count * group.narrows[end] for end in ends]
            saving += self._ms(name, *before) - self._ms(name, *after)
            if node.is_dense:
                saving += weight_ms * node.weight[0, 0].size * (math.prod(before) - math.prod(after))
        return saving


def _find_groups(graph: Graph, coupling: Coupling, calibration: Calibration) -> list[_Group]:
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
        narrows = Counter(name for name, side in sides if side == "out")
        affected = {*narrows, *(node.name for name in narrows for node in graph.consumers(name))}
        groups.append(_Group(np.array(members), narrows, affected, readings))
    return groups
