"""Keeping in FP32 the NCNN layers that would overflow in FP16, which phones compute in and desktops do not."""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from compress.data.images import read_image
from compress.data.synthetic import sample_frame
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import FEATURE_MASK, Layer, apart_from_activation, read_param, write_param
from compress.runtimes.ncnn_runtime import NcnnRuntime
from compress.tasks.preprocess import prepare

_NO_FP16 = "3"
_LARGEST_FP16 = 65504
# Room for pictures that stir the network more than those scanned, and for a layer's partial sums.
_HEADROOM = 8
_MOST_PICTURES = 16


def guard_against_overflow(model: ExportedModel, pictures: Sequence[Path] = ()) -> tuple[str, ...]:
    """Rewrite the `.param` where its values come near FP16's limit, and name the layers now kept in FP32."""
    layers = read_param(model.path)
    # A fused activation hides an overflow from the scan: Hardswish makes 0 of -1e6, but NaN of minus infinity.
    apart = [part for layer in layers for part in apart_from_activation(layer)]
    peaks = _blob_peaks(model, apart, pictures)
    risky = {
        layer.name
        for layer in apart
        if max(peaks[blob] for blob in layer.inputs + layer.outputs) * _headroom(layer) > _LARGEST_FP16
    }
    if risky:
        write_param(model.path, keep_in_fp32(layers, risky))
    return tuple(layer.name for layer in layers if layer.name in risky)


def keep_in_fp32(layers: Sequence[Layer], names: Collection[str]) -> list[Layer]:
    """A  ->  B  becomes  A  ->  Dropout  ->  B with mask 31=3.

    With the mask alone NCNN hands B its input in FP16, which B reads as FP32. It does convert for a Dropout,
    which has no FP16 code and changes nothing.
    """
    in_fp32 = {blob for layer in layers if layer.name in names or layer.type == "Input" for blob in layer.outputs}
    result = []
    for layer in layers:
        if layer.name in names:
            widened = {blob: f"{blob}_fp32" for blob in layer.inputs if blob not in in_fp32}
            result += [Layer("Dropout", f"to_{new}", (old,), (new,)) for old, new in widened.items()]
            inputs = tuple(widened.get(blob, blob) for blob in layer.inputs)
            layer = replace(layer, inputs=inputs, params={**layer.params, FEATURE_MASK: _NO_FP16})
        result.append(layer)
    return result


def _headroom(layer: Layer) -> int:
    """How far the values inside a layer may exceed those that go in and come out."""
    if layer.type == "Convolution" and layer.integer(1) == 3 and layer.integer(3, 1) == 1:
        return 8 * _HEADROOM  # Winograd's transforms magnify them
    if layer.type == "Pooling" and layer.integer(0) == 1:
        return max(_HEADROOM, 2 * layer.integer(1) * layer.integer(11, layer.integer(1)))  # a window's sum
    if layer.type in ("MultiHeadAttention", "SDPA"):
        return 128 * _HEADROOM  # queries times keys
    return _HEADROOM


def _blob_peaks(model: ExportedModel, layers: Sequence[Layer], pictures: Sequence[Path]) -> dict[str, float]:
    """The largest magnitude that each blob reaches in FP32, when `layers` run with the model's weights."""
    with tempfile.TemporaryDirectory(dir=model.path.parent) as scratch:
        scanned = replace(model, path=Path(scratch) / "scanned.param")
        write_param(scanned.path, layers)
        shutil.copyfile(model.files[1], scanned.files[1])
        runtime = NcnnRuntime(scanned, 1, fp16_arithmetic=False)
    blobs = [blob for layer in layers for blob in layer.outputs]
    peaks = np.zeros(len(blobs))
    for frame in _frames(pictures):
        values = runtime.extract(prepare(frame, model.spec)[0], blobs)
        peaks = np.fmax(peaks, [max(value.max(), -value.min()) for value in values])
    return dict(zip(blobs, peaks.tolist(), strict=True))


def _frames(pictures: Sequence[Path]) -> Iterator[Image.Image]:
    frame = sample_frame()
    yield from (frame, frame.point(lambda value: 255 * (value > 127)))
    yield from (Image.new("RGB", frame.size, color) for color in ("black", "white"))
    for path in pictures[:: max(1, len(pictures) // _MOST_PICTURES)][:_MOST_PICTURES]:
        with suppress(InputError):  # an unreadable picture is reported where it is scored
            yield read_image(path)
