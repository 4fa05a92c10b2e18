"""A first convolution with a large kernel  becomes  one with a smaller kernel.

Three input channels do not fill NCNN's packing, and the map is at its largest, so a 6x6 stem can take longer than
all of a pruned network's other layers. Pruning cannot help: the input has no channels to spare.
"""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import calibrate
from compress.passes.edits.levers import with_window
from compress.passes.refit import refit


class ShrinkStem(Pass):
    kernel: Annotated[int, Field(ge=1, le=15)] = 3

    def apply(self, model: Model, context: Context) -> Outcome:
        stem = model.graph.sole_consumer(INPUT)
        if stem is None or stem.op != "conv" or not stem.is_dense or min(stem.weight.shape[2:]) <= self.kernel:
            return Outcome(model, "no large stem")
        if max(stem.attrs["stride"]) >= self.kernel:
            return Outcome(model, "kept: a smaller kernel would skip pixels")
        small = with_window(stem, self.kernel, stem.attrs["stride"])
        size = model.spec.input_size
        alone = [replace(model.graph, outputs=(stem.name,)).edited({stem.name: node}) for node in (stem, small)]
        if infer_shapes(alone[0], size) != infer_shapes(alone[1], size):
            return Outcome(model, "kept: a smaller kernel would change the map's size")
        calibration = calibrate(model, context)
        graph = refit(model.graph.edited({stem.name: small}), model, calibration, {})
        height, width = stem.weight.shape[2:]
        return Outcome(model.with_graph(graph), f"{height}x{width} to {self.kernel}x{self.kernel}")
