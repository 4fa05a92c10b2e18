"""What each layer's input is like on real pictures, and so how to scale it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compress.data.dataset import Sample, Skipped
from compress.data.reading import readable_images
from compress.exporting.int8.wiring import original_blobs
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import Layer, read_param
from compress.model.graph import Array
from compress.model.spec import Spec
from compress.runtimes.ncnn_runtime import NcnnRuntime
from compress.tasks.preprocess import prepare

LEVELS = 127
MOST_PICTURES = 64
_PICTURES_FOR_MEANS = 16
# A float's first 16 bits, less the sign, are its bin: 128 to an octave, with no need to know the range first.
_BINS = 1 << 15
_BIN_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << 16) | 0x8000).view(np.float32)
_SMALLEST_THRESHOLD = 1e-12


@dataclass(frozen=True)
class InputStatistics:
    scale: float  # NCNN multiplies the input by this, and rounds
    mean: Array  # of each channel
    rounded_mean: Array  # the same, after rounding and scaling back


def calibrate(
    model: ExportedModel, layers: Sequence[Layer], pictures: Sequence[Path], threads: int
) -> dict[str, InputStatistics]:
    """By layer name. Layers that read the same blob get the same scale."""
    runtime, in_file = NcnnRuntime(model, threads, fp16_arithmetic=False), read_param(model.path)
    originals = original_blobs(in_file)
    sources = {layer.name: originals[layer.inputs[0]] for layer in layers}
    # In the order in which they are made, since NCNN frees a blob once it has been read.
    blobs = [blob for blob in originals if blob in sources.values()]

    histograms = {blob: np.zeros(_BINS, np.int64) for blob in blobs}
    for pixels in network_inputs(pictures, model.spec, MOST_PICTURES, "Calibrating"):
        for blob, values in zip(blobs, runtime.extract(pixels, blobs), strict=True):
            histograms[blob] += histogram(values)
    scales = {blob: float(np.float32(LEVELS / best_threshold(counts))) for blob, counts in histograms.items()}

    means: dict[str, list[Array]] = {layer.name: [] for layer in layers}
    for pixels in network_inputs(pictures, model.spec, _PICTURES_FOR_MEANS, "Correcting biases"):
        for blob, values in zip(blobs, runtime.extract(pixels, blobs), strict=True):
            rounded = to_levels(values * scales[blob]) / scales[blob]
            for layer in layers:
                if sources[layer.name] == blob:
                    means[layer.name].append(np.stack([_channel_means(layer, each) for each in (values, rounded)]))
    return {name: InputStatistics(scales[blob], *np.mean(means[name], axis=0)) for name, blob in sources.items()}


def network_inputs(pictures: Sequence[Path], spec: Spec, most: int, label: str) -> Iterator[Array]:
    """Pictures from all over the list, prepared as an app prepares them. Unreadable ones are passed over."""
    samples = [Sample(pictures[index]) for index in spread(len(pictures), most)]
    for _, image in readable_images(samples, Skipped(), label):
        yield prepare(image, spec)[0]


def spread(count: int, most: int) -> list[int]:
    """Up to `most` indices, evenly spaced."""
    taken = min(count, most)
    return [index * count // taken for index in range(taken)]


def to_levels(values: Array) -> Array:
    return np.rint(values).clip(-LEVELS, LEVELS)


def histogram(values: Array) -> Array:
    return np.bincount((np.abs(values).view(np.uint32) >> 16).ravel(), minlength=_BINS)


def best_threshold(counts: Array) -> float:
    """The magnitude that the highest level stands for: where clipping and rounding give the least squared error."""
    used = (counts > 0) & np.isfinite(_BIN_CENTRES)
    magnitudes = _BIN_CENTRES[used].astype(np.float64)
    largest = magnitudes.max(initial=0)
    if largest < _SMALLEST_THRESHOLD:
        return 1.0
    thresholds = largest * np.geomspace(1, 1 / 64, 97)[:, None]
    steps = thresholds / LEVELS
    # Large values count with the mean error of a step, as their bins are too wide to tell where they round to.
    rounding = np.minimum(magnitudes, steps / 12**0.5)
    errors = np.maximum(magnitudes - thresholds, rounding) ** 2 @ counts[used]
    return float(thresholds[errors.argmin(), 0])


def _channel_means(layer: Layer, values: Array) -> Array:
    if layer.type == "InnerProduct":
        return values.reshape(-1, layer.integer(2) // layer.integer(0)).mean(0)
    return values.reshape(len(values), -1).mean(1)
