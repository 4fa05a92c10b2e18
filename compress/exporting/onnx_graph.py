"""A graph written as ONNX, operation by operation. No tracing, so the opset and the names are ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from compress.formats.exported import ONNX_SPEC_KEY
from compress.model.graph import INPUT, Array, Graph, Node
from compress.model.spec import Spec

OPSET = 17
_IR_VERSION = 8
_LARGE_FILTER = 2**16
_DIRECT = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "hardswish": "HardSwish",
    "tanh": "Tanh",
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "matmul": "MatMul",
    "concat": "Concat",
    "softmax": "Softmax",
    "flatten": "Flatten",
    "global_avg_pool": "GlobalAveragePool",
    "global_max_pool": "GlobalMaxPool",
}


class OnnxWriter:
    """Collects ONNX nodes. An input that is not a name becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.large_filters: dict[str, Array] = {}
        self.prefix = ""

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{self.prefix}.{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def name_last(self, name: str) -> None:
        self.nodes[-1].name = self.nodes[-1].output[0] = name

    def filter(self, weight: Array) -> Array | str:
        if weight.size < _LARGE_FILTER:
            return weight
        self.large_filters[name := f"{self.prefix}.weight"] = weight
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = f"{self.prefix}.constant{len(self.constants)}"
        dtype = np.float32 if array.dtype.kind == "f" else np.int64
        self.constants.append(numpy_helper.from_array(array.astype(dtype, copy=False), name))
        return name


def _filter(op_type: str) -> Callable[..., str]:
    def write(
        emit: OnnxWriter,
        node: Node,
        x: str,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: int,
        **rest: Any,
    ) -> str:
        window = {
            "kernel_shape": node.weight.shape[2:],
            "strides": stride,
            "pads": padding * 2,
            "dilations": dilation,
        }
        bias = [node.bias] if "bias" in node.weights else []
        return emit(op_type, x, emit.filter(node.weight), *bias, group=groups, **window, **rest)

    return write


def _pool(op_type: str) -> Callable[..., str]:
    def write(emit: OnnxWriter, _: Node, x: str, kernel: Any, stride: Any, padding: Any, **flags: bool) -> str:
        integers = {key: int(value) for key, value in flags.items()}
        return emit(op_type, x, kernel_shape=kernel, strides=stride, pads=padding * 2, **integers)

    return write


def _resize(emit: OnnxWriter, x: str, scale: Any, mode: str, coordinates: str, **rest: str) -> str:
    scales = [1.0, 1.0, *np.broadcast_to(scale, 2).astype(float)]
    return emit("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=coordinates, **rest)


def _gelu(emit: OnnxWriter, _: Node, x: str) -> str:
    return emit("Mul", emit("Mul", x, emit("Add", emit("Erf", emit("Div", x, 2**0.5)), 1.0)), 0.5)


def _channel_shuffle(emit: OnnxWriter, _: Node, x: str, groups: int) -> str:
    # The leading axis of length 1 lets Reshape copy height and width, whatever they are.
    grouped = emit("Reshape", emit("Unsqueeze", x, [1]), [0, groups, -1, 0, 0])
    swapped = emit("Transpose", grouped, perm=[0, 2, 1, 3, 4])
    return emit("Squeeze", emit("Reshape", swapped, [0, 1, -1, 0, 0]), [1])


_WRITERS: dict[str, Callable[..., str]] = {
    "conv": _filter("Conv"),
    "conv_transpose": _filter("ConvTranspose"),
    "max_pool": _pool("MaxPool"),
    "avg_pool": _pool("AveragePool"),
    "gelu": _gelu,
    "channel_shuffle": _channel_shuffle,
    "constant": lambda emit, node: emit("Identity", node.weights["value"]),
    "linear": lambda emit, node, x: emit("Gemm", x, emit.filter(node.weight), node.bias, transB=1),
    "batch_norm": lambda emit, node, x, eps: emit(
        "BatchNormalization",
        x,
        *(node.weights[key] for key in ("weight", "bias", "running_mean", "running_var")),
        epsilon=float(eps),
    ),
    "silu": lambda emit, _, x: emit("Mul", x, emit("Sigmoid", x)),
    "mish": lambda emit, _, x: emit("Mul", x, emit("Tanh", emit("Softplus", x))),
    "relu6": lambda emit, _, x: emit("Clip", x, 0.0, 6.0),
    "hardsigmoid": lambda emit, _, x: emit("HardSigmoid", x, alpha=1 / 6, beta=0.5),
    "leaky_relu": lambda emit, _, x, slope: emit("LeakyRelu", x, alpha=float(slope)),
    "scale": lambda emit, _, x, factor, offset: emit("Add", emit("Mul", x, float(factor)), float(offset)),
    "upsample_nearest": lambda emit, _, x, scale: _resize(
        emit, x, scale, "nearest", "asymmetric", nearest_mode="floor"
    ),
    "upsample_bilinear": lambda emit, _, x, scale, align_corners: _resize(
        emit, x, scale, "linear", "align_corners" if align_corners else "half_pixel"
    ),
    "pad": lambda emit, _, x, sides, value: emit(
        "Pad", x, [0, 0, sides[2], sides[0], 0, 0, sides[3], sides[1]], float(value), mode="constant"
    ),
    "slice": lambda emit, _, x, axis, start, stop: emit("Slice", x, [start], [stop], [axis], [1]),
    "reshape": lambda emit, _, x, shape: emit("Reshape", x, shape),
    "reshape_like": lambda emit, _, x, template: emit("Reshape", x, emit("Shape", template)),
    "transpose": lambda emit, _, x, order: emit("Transpose", x, perm=order),
    "l2_normalise": lambda emit, _, x: emit("Div", x, emit("Max", emit("ReduceL2", x, axes=[1], keepdims=1), 1e-12)),
    "mean": lambda emit, _, x, axis: emit("ReduceMean", x, axes=[axis], keepdims=1),
    "max": lambda emit, _, x, axis: emit("ReduceMax", x, axes=[axis], keepdims=1),
}


def to_onnx(
    graph: Graph, spec: Spec, rewrite: Callable[[onnx.ModelProto], onnx.ModelProto] = lambda proto: proto
) -> onnx.ModelProto:
    """Height and width stay dynamic wherever the spec allows other sizes.

    `rewrite` sees large filters as inputs, since ONNX's tools copy the whole model many times over.
    """
    emit = OnnxWriter()
    for node in graph.nodes:
        emit.prefix = node.name
        if node.op in _DIRECT:
            emit(_DIRECT[node.op], *node.inputs, **node.attrs)
        elif node.op != "input":
            _WRITERS[node.op](emit, node, *node.inputs, **node.attrs)
        else:
            continue
        emit.name_last(node.name)
    sides = spec.input_size if spec.size_multiple is None else ("height", "width")
    inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, *sides])]
    inputs += [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, w.shape) for name, w in emit.large_filters.items()
    ]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in graph.outputs]
    proto = helper.make_model(
        helper.make_graph(emit.nodes, "compress", inputs, outputs, emit.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="compress",
    )
    helper.set_model_props(proto, {ONNX_SPEC_KEY: spec.model_dump_json()})
    proto = rewrite(onnx.shape_inference.infer_shapes(proto))
    for name in (value.name for value in proto.graph.input[1:]):
        weight = emit.large_filters[name]
        proto.graph.initializer.add(
            name=name, data_type=TensorProto.FLOAT, dims=weight.shape, raw_data=weight.tobytes()
        )
    del proto.graph.input[1:]
    return proto
