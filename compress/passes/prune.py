"""Removing the channels that are worth least for the time that they take."""

from typing import Annotated

import numpy as np
from pydantic import Field

from compress.errors import TargetMissed
from compress.model.graph import Graph
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import calibrate
from compress.passes.coupling import Coupling, find_coupling, take_channels
from compress.passes.low_rank import Joint, add_joints, fold_joints, order_joints
from compress.passes.refit import Target, refit
from compress.passes.selection import Selection
from compress.passes.split_slices import split_sliced_convs

_SIZE_WEIGHT = (
    0.15  # in choosing channels, a share of the original's size counts as this much of that share of its time
)


class Prune(Pass):
    speedup: Annotated[float, Field(gt=1, le=100)]  # over the original, as the device's layer times predict it
    # With a limit, pruning settles for less once this share of the time that it could ever remove is gone.
    limit: Annotated[float, Field(gt=0, le=1)] | None = None
    low_rank: bool = True

    def apply(self, model: Model, context: Context) -> Outcome:
        original_ms, size = context.predicted_ms(context.original), model.spec.input_size
        before, graph, joints = _channel_count(model.graph), split_sliced_convs(model.graph), list[Joint]()
        if self.low_rank:
            graph, joints = add_joints(graph, infer_shapes(graph, size), context.latency)
        graph, calibration = order_joints(graph, calibrate(model.with_graph(graph), context))
        shapes = infer_shapes(graph, size)
        coupling = find_coupling(graph, shapes)
        selection = Selection(graph, shapes, coupling, calibration, context.latency, weight_ms(context))

        def idle_joints() -> dict[Joint, float]:
            return {joint: cost for joint in joints if (cost := selection.folding_cost(joint)) is not None}

        target, floor = original_ms / self.speedup, selection.narrowest_ms()
        if self.limit is not None and floor < selection.ms:
            target = max(target, floor + (1 - self.limit) * (original_ms - floor))
        if target < floor:
            raise TargetMissed(
                f"pruning cannot reach a speed-up of {self.speedup:g}: with every layer at its narrowest the "
                f"estimate is {original_ms / floor:.2f}{_frozen_note(coupling)}"
            )
        while selection.ms + sum(idle_joints().values()) > target and selection.remove_cheapest():
            pass
        idle = idle_joints()
        for joint in idle:
            selection.restore(joint)
        kept = {side: np.flatnonzero(selection.alive[units]) for side, units in coupling.units.items()}
        targets = {name: Target(name, name, channels) for (name, side), channels in kept.items() if side == "out"}
        pruned = refit(fold_joints(take_channels(graph, kept), idle), model.with_graph(graph), calibration, targets)
        low_rank = f", {len(joints) - len(idle)} low-rank joints" * (len(joints) > len(idle))
        note = f"{before:,} to {_channel_count(pruned):,} channels{low_rank}{_frozen_note(coupling)}"
        return Outcome(model.with_graph(pruned), note)


def weight_ms(context: Context) -> float:
    weights = sum(node.weight.size for node in context.original.graph.nodes if "weight" in node.weights)
    return _SIZE_WEIGHT * context.predicted_ms(context.original) / weights


def _channel_count(graph: Graph) -> int:
    return sum(len(node.weight) for node in graph.nodes if node.is_dense)


def _frozen_note(coupling: Coupling) -> str:
    if not coupling.barriers:
        return ""
    more = f" and {len(coupling.barriers) - 3} more" if len(coupling.barriers) > 3 else ""
    return f"; channels frozen at {', '.join(coupling.barriers[:3])}{more}"
