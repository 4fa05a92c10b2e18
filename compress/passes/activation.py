"""conv -> silu  becomes  conv -> hardswish, which has no exponential and which NCNN runs inside the convolution."""

from compress.model.model import Model
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import calibrate
from compress.passes.edits.levers import SLOW_ACTIVATIONS
from compress.passes.hardswish import swap_to_hardswish
from compress.passes.refit import refit


class SwapActivation(Pass):
    def apply(self, model: Model, context: Context) -> Outcome:
        swapped = [node.name for node in model.graph.nodes if node.op in SLOW_ACTIVATIONS]
        if not swapped:
            return Outcome(model, "no slow activation")
        calibration = calibrate(model, context)
        graph, targets = swap_to_hardswish(model.graph, swapped, model, calibration)
        graph = refit(graph, model, calibration, targets)
        return Outcome(model.with_graph(graph), f"{len(swapped)} now Hardswish")
