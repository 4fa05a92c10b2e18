"""Which layer of a compressed NCNN file stands for which of the original.

The converter numbers layers afresh, so names say nothing. The two sequences are aligned by shape and surroundings.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from compress.formats.exported import ExportedModel
from compress.formats.ncnn_bin import FILTER_KEYS
from compress.formats.ncnn_param import Layer, read_param
from compress.report.comparison import LayerFigures, LayerPair
from compress.runtimes.ncnn_runtime import NcnnRuntime

_JUNCTIONS = {"BinaryOp", "Eltwise", "Concat", "Pooling", "Interp"}
_KERNEL_WIDTH, _STRIDE, _KERNEL_HEIGHT = 1, 3, 11


@dataclass(frozen=True)
class _Placed:
    figures: LayerFigures
    halvings: int  # of the input's size
    traits: tuple[object, ...]  # what compression seldom changes


def pair_layers(
    original: ExportedModel, result: ExportedModel, before_ms: Mapping[str, float], after_ms: Mapping[str, float]
) -> list[LayerPair]:
    """Every layer with a filter of both files, once and in order. Times are given by layer name."""
    old, new = _placed_layers(original, before_ms), _placed_layers(result, after_ms)
    # best[i][j] is the score of the best alignment of old[i:] with new[j:].
    best = [[0.0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i in reversed(range(len(old))):
        for j in reversed(range(len(new))):
            best[i][j] = max(best[i + 1][j + 1] + _likeness(old[i], new[j]), best[i + 1][j], best[i][j + 1])
    pairs: list[LayerPair] = []
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and best[i][j] == best[i + 1][j + 1] + _likeness(old[i], new[j]):
            pairs.append((old[i].figures, new[j].figures))
            i, j = i + 1, j + 1
        elif i < len(old) and best[i][j] == best[i + 1][j]:
            pairs.append((old[i].figures, None))
            i += 1
        else:
            pairs.append((None, new[j].figures))
            j += 1
    return pairs


def _likeness(old: _Placed, new: _Placed) -> float:
    if old.halvings != new.halvings:
        return -1
    shared = sum(ours == theirs for ours, theirs in zip(old.traits, new.traits, strict=True))
    same_kind, widened = old.figures.kind == new.figures.kind, new.figures.width > old.figures.width
    return 1 + 4 * same_kind + shared - 2 * widened + 0.5 * (new.figures.width == old.figures.width)


def _placed_layers(model: ExportedModel, times: Mapping[str, float]) -> list[_Placed]:
    layers = read_param(model.path)
    filters = [layer for layer in layers if layer.type in FILTER_KEYS]
    blank = np.zeros((3, *model.spec.input_size), np.float32)
    maps = NcnnRuntime(model, 1).extract(blank, [layer.outputs[0] for layer in filters])
    widths = [values.shape[-1] if values.ndim == 3 else 1 for values in maps]
    sources, readers = _neighbours(layers)
    return [
        _Placed(
            LayerFigures(layer.name, _kind(layer), layer.integer(0), ms),
            round(math.log2(model.spec.input_size[1] / width)) if width > 1 else -1,
            (layer.integer(_STRIDE, 1), sources[layer.inputs[0]][0], sorted(readers[layer.name])),
        )
        for layer, width, ms in zip(filters, widths, _times_by_filter(layers, times), strict=True)
    ]


def _neighbours(layers: Sequence[Layer]) -> tuple[dict[str, tuple[str, str]], dict[str, list[str]]]:
    """Each blob's maker as (role, name), and the roles of each maker's readers, looking through activations."""
    sources: dict[str, tuple[str, str]] = {}
    readers: dict[str, list[str]] = defaultdict(list)
    for layer in layers:
        if layer.inputs and layer.type not in FILTER_KEYS and layer.type not in _JUNCTIONS:
            source = sources[layer.inputs[0]]
        else:
            source = ("filter" if layer.type in FILTER_KEYS else layer.type, layer.name)
            for blob in layer.inputs:
                readers[sources[blob][1]].append(source[0])
        sources.update(dict.fromkeys(layer.outputs, source))
    return sources, readers


def _times_by_filter(layers: Sequence[Layer], times: Mapping[str, float]) -> list[float]:
    """A layer without a filter counts with the last one that feeds it, as an activation may be fused or not."""
    totals: dict[int, float] = defaultdict(float)
    owners, count = dict[str, int](), 0
    for layer in layers:
        owner = max((owners[blob] for blob in layer.inputs), default=0)
        if layer.type in FILTER_KEYS:
            owner, count = count, count + 1
        totals[owner] += times.get(layer.name, 0)
        owners.update(dict.fromkeys(layer.outputs, owner))
    return [totals[index] for index in range(count)]


def _kind(layer: Layer) -> str:
    if layer.type == "InnerProduct":
        return "linear"
    width = layer.integer(_KERNEL_WIDTH)
    grouped, transposed = layer.type.endswith("DepthWise"), layer.type.startswith("Deconv")
    return f"{layer.integer(_KERNEL_HEIGHT, width)}x{width}{' grouped' * grouped}{' transposed' * transposed}"
