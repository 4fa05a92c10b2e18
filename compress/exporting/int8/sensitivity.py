"""How much each layer alone, run in INT8 by NCNN itself, changes the network's outputs."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import ncnn
import numpy as np

from compress.errors import ToolError
from compress.exporting.int8.calibration import network_inputs
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import read_param
from compress.model.graph import Array
from compress.runtimes.counting import count
from compress.runtimes.ncnn_runtime import NcnnRuntime

_MOST_PICTURES = 8
_GFLOPS_TO_SPEND = 400


def sensitivities(
    floats: ExportedModel, integers: ExportedModel, names: Collection[str], pictures: Sequence[Path], threads: int
) -> dict[str, float]:
    """Squared error of the outputs, over their variance. In `integers` every layer must write floats."""
    exact, rounding = (NcnnRuntime(model, threads, fp16_arithmetic=False) for model in (floats, integers))
    layers = read_param(floats.path)
    blobs = [blob for layer in layers for blob in layer.outputs]
    # On average, half of the network follows a layer.
    affordable = int(_GFLOPS_TO_SPEND / max(count(floats).gflops * len(names) / 2, 1))
    errors = dict.fromkeys(names, 0.0)
    for pixels in network_inputs(pictures, floats.spec, min(max(affordable, 1), _MOST_PICTURES), "Ranking layers"):
        expected = exact(pixels)
        spreads = [float(output.var()) + 1e-12 for output in expected]
        made = exact.extract(pixels, blobs)
        unread: dict[str, Array] = {}  # all that the rest of the network needs
        for layer in layers:
            inputs = {blob: unread[blob] if blob in floats.outputs else unread.pop(blob) for blob in set(layer.inputs)}
            unread.update({blob: next(made) for blob in layer.outputs})
            if layer.name in names:
                [changed] = _run(rounding.net, inputs, layer.outputs)
                outputs = _run(exact.net, {**unread, layer.outputs[0]: changed}, floats.outputs)
                for actual, wanted, spread in zip(outputs, expected, spreads, strict=True):
                    errors[layer.name] += float(np.square(actual - wanted).mean()) / spread
    return errors


def _run(net: ncnn.Net, given: Mapping[str, Array], wanted: Sequence[str]) -> list[Array]:
    results = []
    with net.create_extractor() as extractor:
        for blob, values in given.items():
            contiguous = np.ascontiguousarray(values)
            extractor.input(blob, ncnn.Mat(contiguous).clone())  # some layers work in place
        for blob in wanted:
            status, result = extractor.extract(blob)
            if status:
                raise ToolError(f"NCNN cannot compute {blob} with a layer in INT8")
            results.append(np.array(result))
    return results
