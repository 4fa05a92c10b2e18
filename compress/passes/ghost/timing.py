"""Timing a convolution against its Ghost module in NCNN. Half the FLOPs is often no less time."""

import time

import ncnn
import numpy as np

from compress.formats.ncnn_param import Layer, format_param
from compress.model.graph import Node
from compress.passes.coupling import Shapes
from compress.passes.ghost.modules import cheap_conv
from compress.runtimes.ncnn_runtime import new_net

_LEAST_SAVING = 0.1
_RUNS = 9


def ghost_is_faster(conv: Node, shapes: Shapes, threads: int) -> bool:
    half = len(conv.weight) // 2
    source = Layer("Input", "source", (), ("in",))
    dense = [source, _ncnn_conv(conv, "in", "out")]
    ghost = [
        source,
        _ncnn_conv(conv.with_weights(weight=conv.weight[:half]), "in", "primary"),
        Layer("Split", "split", ("primary",), ("kept", "copy")),
        _ncnn_conv(cheap_conv("cheap", "copy", half), "copy", "derived"),
        Layer("Concat", "concat", ("kept", "derived"), ("out",)),
    ]
    nets = [new_net(threads), new_net(threads)]
    for net, layers in zip(nets, (dense, ghost), strict=True):
        net.load_param_mem(format_param(layers))
        net.load_model(ncnn.DataReaderFromEmpty())
    values = np.ones(shapes[conv.inputs[0]][1:], np.float32)
    dense_time, ghost_time = np.min([[_time(net, values) for net in nets] for _ in range(_RUNS)], axis=0)
    return bool(ghost_time < dense_time * (1 - _LEAST_SAVING))


def _ncnn_conv(conv: Node, source: str, result: str) -> Layer:
    params = {0: len(conv.weight), 5: 1, 6: conv.weight.size, 7: conv.attrs["groups"]}
    pairs = (conv.weight.shape[2:], conv.attrs["dilation"], conv.attrs["stride"], conv.attrs["padding"])
    for key, (vertical, horizontal) in enumerate(pairs, 1):
        params |= {key: horizontal, key + 10: vertical}
    kind = "Convolution" if conv.is_dense else "ConvolutionDepthWise"
    return Layer(kind, result, (source,), (result,), {key: str(value) for key, value in params.items()})


def _time(net: ncnn.Net, values: np.ndarray) -> float:
    started = time.perf_counter()
    with net.create_extractor() as extractor:
        extractor.input("in", ncnn.Mat(values))
        extractor.extract("out", 1)  # left packed, as the next layer would take it
    return time.perf_counter() - started
