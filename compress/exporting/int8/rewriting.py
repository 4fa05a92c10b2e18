"""The INT8 files, with any choice of layers left in float."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from compress.exporting.int8.calibration import LEVELS, InputStatistics, calibrate, to_levels
from compress.exporting.int8.wiring import int8_readers, quantisable
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_bin import read_weights, write_weights
from compress.formats.ncnn_param import Layer, read_param, write_param
from compress.model.graph import Array

INT8_TERM = 8
# Both mean a scale for each output. A depthwise convolution would take 2 for one scale in all.
_TERMS = {"Convolution": 2, "ConvolutionDepthWise": 1, "InnerProduct": 2}
_WRITES_INT8 = 100
_SMALLEST_PEAK = 1e-12


class Quantiser:
    """Calibrates once, and then writes files cheaply."""

    def __init__(self, model: ExportedModel, pictures: Sequence[Path], threads: int) -> None:
        self.model, self.layers = model, read_param(model.path)
        self._floats = read_weights(model.files[1], self.layers)
        chosen = quantisable(self.layers, model.outputs)
        self._inputs = calibrate(model, chosen, pictures, threads)
        self._integers = {
            layer.name: _quantised(layer, self._floats[layer.name], self._inputs[layer.name]) for layer in chosen
        }
        self.names = [layer.name for layer in chosen]

    def write(self, param: Path, names: Collection[str], requantise: bool = False) -> ExportedModel:
        """With `requantise`, a layer that only INT8 layers read writes INT8 instead of floats."""
        links = int8_readers(self.layers, names) if requantise else {}
        layers, weights = [], dict(self._floats)
        for layer in self.layers:
            if layer.name in names:
                output_scale = [np.array([self._inputs[reader].scale]) for reader in links.get(layer.name, [])[:1]]
                weights[layer.name] = [*self._integers[layer.name], *output_scale]
                term = _TERMS[layer.type] + _WRITES_INT8 * len(output_scale)
                layer = replace(layer, params={**layer.params, INT8_TERM: str(term)})
            layers.append(layer)
        written = replace(self.model, path=param)
        write_weights(written.files[1], layers, weights)
        write_param(param, layers)
        return written


def _quantised(layer: Layer, floats: Sequence[Array], inputs: InputStatistics) -> list[Array]:
    """The weights, any bias, weight scales and input scale. The bias takes up the mean error of both roundings."""
    outputs, depthwise = layer.integer(0), layer.type == "ConvolutionDepthWise"
    weight = floats[0].astype(np.float32).reshape(outputs, 1 if depthwise else len(inputs.mean), -1)
    peaks = np.abs(weight).max(axis=(1, 2))
    scales = LEVELS / np.where(peaks < _SMALLEST_PEAK, 1, peaks)
    levels = to_levels(weight * scales[:, None, None])

    def mean_output(filters: Array, mean: Array) -> Array:
        return filters.sum(axis=(1, 2)) * mean if depthwise else filters.sum(axis=2) @ mean

    drift = mean_output(levels, inputs.rounded_mean) / scales - mean_output(weight, inputs.mean)
    return [levels.astype(np.int8), *(bias - drift for bias in floats[1:]), scales, np.array([inputs.scale])]
