"""Turning an ONNX graph into a Model, and proving on pictures that nothing changed."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import ImageOps

from compress.data.synthetic import sample_frame
from compress.errors import InputError
from compress.loaders.onnx_files import Description, describe
from compress.loaders.onnx_import import import_graph
from compress.loaders.onnx_proto import cut, output_names, probe, read_onnx
from compress.loaders.onnx_session import Session
from compress.loaders.options import LoadOptions
from compress.model.difference import relative_error
from compress.model.graph import INPUT, Array, Graph, GraphError, Node
from compress.model.model import Model
from compress.model.network import Network
from compress.model.spec import Size, Spec
from compress.tasks.preprocess import prepare

Source = Callable[[Array], list[Array]]  # from a batch of one picture to its outputs
_TOLERANCE, _FP16_TOLERANCE = 1e-3, 2e-2


def load_onnx(path: Path, options: LoadOptions) -> Model:
    proto, _ = read_onnx(path)
    return import_model(proto, describe(proto, options, path), path)


def import_model(proto: onnx.ModelProto, described: Description, label: object, module: Source | None = None) -> Model:
    """`module` is what the ONNX graph was traced from, and then has the last word."""
    spec = described.spec
    probed = probe(proto, described.outputs, spec.input_size, label)
    try:
        graph = import_graph(probed, described.outputs)
    except GraphError as error:
        raise InputError(f"{label}: {error}; replace that layer, or end the model before it") from error
    if spec.task == "classify" and len(probed.shapes[described.outputs[0]]) > 2:
        graph = Graph((*graph.nodes, Node("logits__", "flatten", graph.outputs)), ("logits__",))
    half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in proto.graph.initializer)
    tolerance = _FP16_TOLERANCE if half else _TOLERANCE
    network, source = Network(graph), _source(proto, described.outputs, label, module)
    try:
        difference = _difference(network, source, spec, pictures=2)
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(f"{label}: cannot be rebuilt for batches of pictures: {first_line(error)}") from error
    if not difference <= tolerance:
        raise InputError(
            f"{label}: does not give the same outputs once rebuilt (relative error {difference:.2g}); "
            "it may be random, branch on the picture, or use an operator in an unusual way"
        )
    if described.resizable and spec.size_multiple is None:
        stride = _largest_stride(graph)
        other = spec.model_copy(update={"input_size": _another_size(spec.input_size, stride)})
        try:
            resizable = _difference(network, source, other, pictures=1) <= tolerance
        except Exception:  # a user's module may refuse another size in any way
            resizable = False
        spec = spec.model_copy(update={"size_multiple": stride if resizable else None})
    return Model.of(graph, spec)


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _source(proto: onnx.ModelProto, outputs: Sequence[str], label: object, module: Source | None) -> Source:
    if module and tuple(outputs) == output_names(proto):
        return module
    if module is None:
        return Session(cut(proto, outputs).SerializeToString(), label)
    ends = output_names(proto)
    session = Session(cut(proto, list(dict.fromkeys([*outputs, *ends]))).SerializeToString(), label)

    def inner_values(batch: Array) -> list[Array]:
        if not relative_error(session(batch, ends), module(batch)) <= _TOLERANCE:
            raise InputError(f"{label}: gives other outputs once traced; it may be random or branch on the picture")
        return session(batch, outputs)

    return inner_values


@torch.inference_mode()
def _difference(network: Network, source: Source, spec: Spec, pictures: int) -> float:
    """The pictures go through our graph together, as they will in training."""
    frames = [sample_frame(), ImageOps.invert(sample_frame(480, 640))][:pictures]
    batch = np.stack([prepare(frame, spec)[0] for frame in frames])
    ours = [output.numpy() for output in network(torch.from_numpy(batch))]
    return max(relative_error([output[i] for output in ours], source(batch[i : i + 1])) for i in range(pictures))


def _largest_stride(graph: Graph) -> int:
    strides = {INPUT: 1.0}
    for node in graph.nodes[1:]:
        stride = max((strides[name] for name in node.inputs), default=1.0)
        step = max(node.attrs.get("stride", (1,)))
        shrinks = 1 / step if node.op == "conv_transpose" else step / max(node.attrs.get("scale", (1,)))
        strides[node.name] = stride * shrinks
    return round(max(strides.values()))


def _another_size(size: Size, stride: int) -> Size:
    """An odd and an even number of cells, neither of them as in `size`."""
    cells = max(96 // stride, 3)
    while cells * stride == size[0] or (cells + 1) * stride == size[1]:
        cells += 1
    return cells * stride, (cells + 1) * stride
