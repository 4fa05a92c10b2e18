"""NCNN's `.bin`: the layers' arrays back to back, without names or lengths. Only the `.param` tells them apart."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compress.errors import InputError
from compress.formats.ncnn_param import Layer
from compress.model.graph import Array

# For each kind of layer with a filter, the keys of (has a bias, number of weights).
FILTER_KEYS = {
    **dict.fromkeys(("Convolution", "ConvolutionDepthWise", "Deconvolution", "DeconvolutionDepthWise"), (5, 6)),
    "InnerProduct": (1, 2),
}

# A filter starts with four bytes that name its type. Other arrays are bare FP32.
_INT8_TAG = 0x000D4B38
_TAGGED_TYPES = {0: "<f4", 0x0002C056: "<f4", 0x01306B47: "<f2"}
_TAGGED, _BARE = True, False


def read_weights(path: Path, layers: Sequence[Layer]) -> dict[str, list[Array]]:
    """Each layer's flat arrays, as they are stored. For files without INT8 layers."""
    data, offset = path.read_bytes(), 0
    weights: dict[str, list[Array]] = {layer.name: [] for layer in layers}
    for layer in layers:
        for count, tagged in _layout(layer):
            kind = _TAGGED_TYPES.get(int.from_bytes(data[offset : offset + 4], "little")) if tagged else "<f4"
            offset += 4 * tagged
            if kind is None or offset + count * np.dtype(kind).itemsize > len(data):
                raise InputError(f"{path}: does not hold FP16 or FP32 weights for {layer.name}")
            weights[layer.name].append(array := np.frombuffer(data, kind, count, offset))
            offset += array.nbytes + -array.nbytes % 4
    if offset != len(data):
        raise InputError(f"{path}: holds {len(data) - offset} bytes that belong to no known layer")
    return weights


def write_weights(path: Path, layers: Sequence[Layer], weights: dict[str, list[Array]]) -> None:
    """Arrays beyond those of a float layer, such as INT8 scales, follow them bare."""
    tags = {np.dtype("<f4"): 0, np.dtype("<f2"): 0x01306B47, np.dtype("i1"): _INT8_TAG}
    with path.open("wb") as stream:
        for layer in layers:
            tagged = {index for index, (_, has_tag) in enumerate(_layout(layer)) if has_tag}
            for index, array in enumerate(weights[layer.name]):
                if index in tagged:
                    stream.write(tags[array.dtype].to_bytes(4, "little"))
                stored = array if index in tagged else array.astype("<f4")
                stream.write(stored.tobytes() + bytes(-stored.nbytes % 4))


def _layout(layer: Layer) -> list[tuple[int, bool]]:
    """The length of each array that NCNN reads for a float layer, and whether it is tagged."""
    value = layer.integer
    match layer.type:
        case kind if kind in FILTER_KEYS:
            bias_key, weights_key = FILTER_KEYS[kind]
            arrays = [(value(weights_key), _TAGGED), (value(0) * value(bias_key), _BARE)]
        case "BatchNorm":
            arrays = [(value(0), _BARE)] * 4
        case "Bias" | "PReLU":
            arrays = [(value(0), _BARE)]
        case "Scale":
            arrays = [(value(0), _BARE)] * (1 + value(1))
        case "LayerNorm" | "InstanceNorm":
            arrays = [(value(0), _BARE)] * 2 * value(2, 1)
        case "GroupNorm":
            arrays = [(value(1), _BARE)] * 2 * value(3, 1)
        case "MemoryData":
            sides = [value(key) for key in (0, 1, 11, 2) if value(key)]
            arrays = [(math.prod(sides), value(21, 1) == 0)] if sides else []
        case "Gemm":
            rows, columns, depth = value(7), value(8), value(9)
            added = {0: 1, 1: rows, 2: rows, 3: rows * columns, 4: columns}.get(value(10), 0)
            counts = (value(4) * rows * depth, value(5) * columns * depth, value(6) * added)
            arrays = [(count, _TAGGED) for count in counts]
        case "MultiHeadAttention":
            width, query = value(0), value(2) // value(0)
            shapes = [(width, query), (width, value(3, width)), (width, value(4, width)), (query, width)]
            arrays = [array for rows, columns in shapes for array in ((rows * columns, _TAGGED), (rows, _BARE))]
        case _:
            arrays = []
    return [(count, tagged) for count, tagged in arrays if count > 0]
