"""conv -> silu  becomes  conv -> hardswish, which has no exponential and which NCNN runs inside the convolution."""

from dataclasses import replace

from compress.model.model import Model
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import calibrate
from compress.passes.edits.levers import SLOW_ACTIVATIONS
from compress.passes.refit import refit


class SwapActivation(Pass):
    def apply(self, model: Model, context: Context) -> Outcome:
        swapped = {n.name: replace(n, op="hardswish") for n in model.graph.nodes if n.op in SLOW_ACTIVATIONS}
        if not swapped:
            return Outcome(model, "no slow activation")
        calibration = calibrate(model, context)
        graph = refit(model.graph.edited(swapped), model, calibration, {})
        return Outcome(model.with_graph(graph), f"{len(swapped)} now Hardswish")
