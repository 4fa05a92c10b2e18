"""Parameters, FLOPs and size of any model. An exported file is counted from the file itself."""

import math

import numpy as np

from compress.formats.exported import ExportedModel
from compress.formats.ncnn_bin import FILTER_KEYS
from compress.formats.ncnn_param import read_param
from compress.loaders.options import AnyModel
from compress.model.counting import Counts, count_model
from compress.model.model import Model
from compress.runtimes.ncnn_runtime import NcnnRuntime


def count(model: AnyModel) -> Counts:
    if isinstance(model, Model):
        return count_model(model)
    params, multiply_adds = _count_ncnn(model) if model.format == "ncnn" else _count_onnx(model)
    return Counts(params, 2 * multiply_adds / 1e9, model.size_mb)


def _count_ncnn(model: ExportedModel) -> tuple[int, int]:
    layers = read_param(model.path)
    weighted = [layer for layer in layers if layer.type in FILTER_KEYS]
    # A transposed convolution applies its weights at each input position, the others at each output position.
    blobs = [(layer.inputs if layer.type.startswith("Deconv") else layer.outputs)[0] for layer in weighted]
    values = NcnnRuntime(model, 1).extract(np.zeros((3, *model.spec.input_size), np.float32), blobs)
    params = sum(2 * layer.integer(0) for layer in layers if layer.type == "BatchNorm")
    multiply_adds = 0
    for layer, value in zip(weighted, values, strict=True):
        bias_key, weights_key = FILTER_KEYS[layer.type]
        params += layer.integer(weights_key) + layer.integer(0) * layer.integer(bias_key)
        positions = value.shape[:-1] if layer.type == "InnerProduct" else value.shape[1:]
        multiply_adds += layer.integer(weights_key) * math.prod(positions)
    return params, multiply_adds


def _count_onnx(model: ExportedModel) -> tuple[int, int]:
    from compress.loaders.onnx_proto import probe, read_onnx

    graph = probe(read_onnx(model.path)[0], model.outputs, model.spec.input_size, model.path)
    sizes = {name: value.size for name, value in graph.constants.items()}
    products = {node.output[0] for node in graph.nodes if node.op_type == "MatMul" and node.input[1] in sizes}
    params = multiply_adds = 0
    for node in graph.nodes:
        if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization"):
            params += sum(sizes.get(name, 0) for name in node.input[1:3])
        elif node.op_type == "Add" and not products.isdisjoint(node.input):  # a linear layer's bias
            params += sum(sizes.get(name, 0) for name in node.input)
        if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            shape = graph.shapes[node.input[0] if node.op_type == "ConvTranspose" else node.output[0]]
            positions = shape[2:] if node.op_type.startswith("Conv") else shape[1:-1]
            multiply_adds += sizes.get(node.input[1], 0) * math.prod(positions)
    return params, multiply_adds
