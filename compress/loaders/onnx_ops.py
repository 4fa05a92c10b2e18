"""Single ONNX operators in terms of our operations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from compress.loaders.onnx_layouts import RESHAPES, slices
from compress.loaders.onnx_proto import Shape
from compress.model.builder import GraphBuilder, conv_attrs
from compress.model.fusing import fold_into
from compress.model.graph import Array, Node

_LOWEST_FP16 = -65504.0


class Unsupported(Exception):
    """An operator, or a use of it, that our operations cannot express. The message completes the operator's name."""


@dataclass(frozen=True, eq=False)
class Call:
    """One output of one ONNX node. An input is our node's name, a constant, or None where it is left out."""

    builder: GraphBuilder
    known_shapes: dict[str, Shape]  # of our nodes
    op_type: str
    opset: int
    name: str
    inputs: list[Any]
    attrs: dict[str, Any]
    input_shape: Shape
    output_shapes: list[Shape]
    index: int

    @property
    def x(self) -> str:
        require(isinstance(self.inputs[0], str), "of a constant")
        return self.inputs[0]

    @property
    def shape(self) -> Shape:
        return self.output_shapes[self.index]

    def operand(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """A constant input, which older opsets give as an attribute."""
        value = self.inputs[index] if index < len(self.inputs) else None
        require(not isinstance(value, str), "with operands computed from the picture")
        return self.attrs.get(attribute, default) if value is None else value

    def axis(self, axis: int) -> int:
        require(axis % len(self.input_shape) > 0, "across the batch axis")
        return int(axis) % len(self.input_shape)

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        return self.builder.add(op, *inputs, name=self.name, **attrs)

    def scaled(self, x: str, factor: float, offset: float = 0.0) -> str:
        return x if (factor, offset) == (1, 0) else self.add("scale", x, factor=float(factor), offset=float(offset))


def require(condition: object, use: str) -> None:
    if not condition:
        raise Unsupported(use)


def _padded(call: Call, kernel: Any, value: float) -> tuple[str, tuple[int, int]]:
    """The input and a symmetric padding. What is not symmetric becomes a `pad` node."""
    require(len(call.input_shape) == 4, "in other than two dimensions")
    pads, mode = call.attrs.get("pads", [0] * 4), call.attrs.get("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        reach = (np.array(kernel) - 1) * call.attrs.get("dilations", 1) + 1
        covered = (np.array(call.shape[2:]) - 1) * call.attrs.get("strides", 1) + reach
        total = np.maximum(covered - call.input_shape[2:], 0)
        before = (total + (mode == "SAME_LOWER")) // 2
        pads = [*before.tolist(), *(total - before).tolist()]
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return call.x, (top, left)
    return call.builder.add("pad", call.x, sides=(left, right, top, bottom), value=value), (0, 0)


def _filter_options(call: Call) -> dict[str, Any]:
    attrs = call.attrs
    return {"stride": attrs.get("strides", 1), "dilation": attrs.get("dilations", 1), "groups": attrs.get("group", 1)}


def _conv(call: Call) -> str:
    x, padding = _padded(call, call.operand(1).shape[2:], 0.0)
    source = call.builder.nodes[x]
    if source.op == "pad" and source.attrs["value"] == 0:
        left, right, top, bottom = source.attrs["sides"]
        if (top, left) == (bottom, right):
            x, padding = source.inputs[0], (padding[0] + top, padding[1] + left)
    options = _filter_options(call)
    return call.builder.conv(x, call.operand(1), call.operand(2), name=call.name, padding=padding, **options)


def _conv_transpose(call: Call) -> str:
    require(call.attrs.get("auto_pad", "NOTSET") in ("NOTSET", "VALID"), "with automatic padding")
    x, padding = _padded(call, (), 0.0)
    require(x == call.x and "output_shape" not in call.attrs, "with uneven padding")
    attrs = conv_attrs(padding=padding, **_filter_options(call))
    weights = {"weight": call.operand(1), "bias": call.operand(2)}
    extra = tuple(call.attrs.get("output_padding", (0, 0)))
    return call.add("conv_transpose", x, weights=weights, output_padding=extra, **attrs)


def _pool(call: Call) -> str:
    require(call.index == 0 and set(call.attrs.get("dilations", [1])) == {1}, "with indices or dilation")
    op, kernel = "max_pool" if call.op_type == "MaxPool" else "avg_pool", tuple(call.attrs["kernel_shape"])
    x, padding = _padded(call, kernel, _LOWEST_FP16 if op == "max_pool" else 0.0)
    stride = tuple(call.attrs.get("strides", (1, 1)))
    if x == call.x and padding == (0, 0):
        if kernel == stride == (1, 1):
            return x
        if kernel == call.input_shape[2:]:
            return call.add(f"global_{op}", x)
    flags = {"ceil_mode": bool(call.attrs.get("ceil_mode"))}
    if op == "avg_pool":
        flags["count_include_pad"] = bool(call.attrs.get("count_include_pad"))
        require(x == call.x or flags["count_include_pad"], "with uneven padding")
    return call.add(op, x, kernel=kernel, stride=stride, padding=padding, **flags)


def _reduce(call: Call) -> str:
    axes = sorted(map(call.axis, call.operand(1, "axes", [0])))
    x, largest = call.x, call.op_type == "ReduceMax"
    if axes == [2, 3] and len(call.input_shape) == 4:
        x = call.add("global_max_pool" if largest else "global_avg_pool", x)
    else:
        for axis in axes:
            x = call.add("max" if largest else "mean", x, axis=axis)
    if call.op_type == "ReduceSum":
        x = call.scaled(x, math.prod(call.input_shape[axis] for axis in axes))
    return _reshaped(call, x, tuple(1 if axis in axes else side for axis, side in enumerate(call.input_shape)))


def _reshaped(call: Call, x: str, before: Shape) -> str:
    """`x` in the call's output shape, written so as to hold for any batch and, if it can, any picture size."""
    shape = call.shape
    if shape == before:
        return x
    require(len(shape) > 1 and shape[0] == before[0] == 1, "that moves the batch axis")
    if len(shape) == 2:
        return call.add("flatten", x)
    area = math.prod(before[2:])
    if len(before) == 4 and area > 1 and area in shape[2:]:
        free = len(shape) - 1 - shape[::-1].index(area)
        return call.add("reshape", x, shape=(0, *shape[1:free], -1, *shape[free + 1 :]))
    alike = [name for name, known in call.known_shapes.items() if known == shape]
    maps = [name for name in alike if call.builder.nodes[name].op == "conv"]
    if len(shape) == 4 and math.prod(shape[2:]) > 1 and maps:
        return call.add("reshape_like", x, maps[-1])
    return call.add("reshape", x, shape=(0, *shape[1:]))


def _transpose(call: Call) -> str:
    order = tuple(call.attrs.get("perm", [-1]))
    require(order[0] == 0, "that moves the batch axis")
    return call.add("transpose", call.x, order=order)


def _slice(call: Call) -> str:
    x = call.x
    for axis, part in slices([call.operand(index) for index in range(1, 5)], call.attrs).items():
        start, stop, step = part.indices(call.input_shape[axis])
        require(step == 1, "with a step")
        if (start, stop) != (0, call.input_shape[axis]):
            x = call.add("slice", x, axis=call.axis(axis), start=start, stop=stop)
    return x


def _split(call: Call) -> str:
    axis = call.axis(call.attrs.get("axis", 0))
    start = sum(shape[axis] for shape in call.output_shapes[: call.index])
    return call.add("slice", call.x, axis=axis, start=start, stop=start + call.shape[axis])


def _gather(call: Call) -> str:
    require(call.operand(1).size == 1, "of several indices")
    axis, before = call.axis(call.attrs.get("axis", 0)), call.input_shape
    start = int(call.operand(1).item()) % before[axis]
    picked = call.add("slice", call.x, axis=axis, start=start, stop=start + 1)
    return _reshaped(call, picked, (*before[:axis], 1, *before[axis + 1 :]))


def _concat(call: Call) -> str:
    require(all(isinstance(value, str) for value in call.inputs), "with a constant")
    if len(call.inputs) == 1:
        return call.x
    return call.add("concat", *call.inputs, axis=call.axis(call.attrs["axis"]))


def _pad(call: Call) -> str:
    pads = list(map(int, call.operand(1, "pads")))
    if not any(pads):
        return call.x
    require(call.attrs.get("mode", "constant") == "constant", f"in mode {call.attrs.get('mode')}")
    require(len(pads) == 8 and not any(pads[:2] + pads[4:6]) and min(pads) >= 0, "other than around a map")
    value = max(float(np.asarray(call.operand(2, "value", 0.0)).item()), _LOWEST_FP16)
    return call.add("pad", call.x, sides=(pads[3], pads[7], pads[2], pads[6]), value=value)


def _resize(call: Call) -> str:
    require(len(call.shape) == 4 and call.shape[:2] == call.input_shape[:2], "of other axes than height and width")
    if call.shape == call.input_shape:
        return call.x
    scale = tuple(after / before for after, before in zip(call.shape[2:], call.input_shape[2:], strict=True))
    mode = call.attrs.get("mode", "nearest")
    coordinates = call.attrs.get("coordinate_transformation_mode", "half_pixel" if call.opset > 10 else "asymmetric")
    if mode == "nearest":
        return call.add("upsample_nearest", call.x, scale=scale)
    require(mode == "linear" and coordinates != "asymmetric", f"in mode {mode}, {coordinates}")
    return call.add("upsample_bilinear", call.x, scale=scale, align_corners=coordinates == "align_corners")


def _softmax(call: Call) -> str:
    axis = call.axis(call.attrs.get("axis", -1 if call.opset >= 13 else 1))
    require(call.opset >= 13 or math.prod(call.shape[axis + 1 :]) == 1, "over several axes")
    return call.add("softmax", call.x, axis=axis)


def _gemm(call: Call) -> str:
    require(not call.attrs.get("transA"), "with a transposed input")
    weight = call.operand(1) if call.attrs.get("transB") else call.operand(1).T
    bias = np.broadcast_to(call.operand(2, default=0.0), call.shape)[0] * call.attrs.get("beta", 1.0)
    return call.add("linear", call.x, weights={"weight": weight * call.attrs.get("alpha", 1.0), "bias": bias})


def _matmul(call: Call) -> str:
    if len(call.input_shape) == 2 and not isinstance(call.inputs[1], str):
        return _gemm(call)
    return call.add("matmul", *_as_nodes(call))


def _as_nodes(call: Call) -> list[str]:
    def constant(value: Array) -> str:
        return call.builder.add("constant", weights={"value": value[(None,) * (len(call.shape) - value.ndim)]})

    return [value if isinstance(value, str) else constant(value) for value in call.inputs]


def _per_channel(call: Call, x: str, factor: Any, offset: Any) -> str:
    """As batch normalisation, which pruning can slice and fusing can fold."""
    ones = np.ones(call.shape[1], np.float32)
    weights = {"weight": ones * factor, "bias": ones * offset, "running_mean": 0 * ones, "running_var": ones - 2**-10}
    if len(call.shape) == 4:
        return call.add("batch_norm", x, weights=weights, eps=2**-10)
    layer = call.builder.nodes[x]
    if layer.op == "linear":
        folded = fold_into(layer, Node("norm", "batch_norm", attrs={"eps": 2**-10}, weights=weights))
        return call.builder.add("linear", *layer.inputs, name=layer.name, weights=folded.weights)
    for op, key in (("mul", "weight"), ("add", "bias")):
        value = weights[key].reshape(1, -1, *[1] * (len(call.shape) - 2))
        x = call.add(op, x, call.builder.add("constant", weights={"value": value}))
    return x


def _batch_norm(call: Call) -> str:
    require(len(call.output_shapes) == 1, "in training mode")
    weight, bias, mean, variance = (call.operand(index).astype(np.float64) for index in range(1, 5))
    factor = weight / np.sqrt(variance + call.attrs.get("epsilon", 1e-5))
    return _per_channel(call, call.x, factor, bias - mean * factor)


def _arithmetic(call: Call) -> str:
    op = "add" if call.op_type == "Sum" else call.op_type.lower()
    first, second = call.inputs[:2]
    x, value = (first, second) if isinstance(first, str) else (second, first)
    channels = (1, call.shape[1], *[1] * (len(call.shape) - 2)) if len(call.shape) > 1 else ()
    per_channel = not isinstance(value, str) and (1,) * (len(channels) - value.ndim) + value.shape == channels
    if per_channel and len(call.inputs) == 2 and call.known_shapes[x] == call.shape and (op != "div" or x is first):
        value = value.ravel().astype(np.float64)
        if op in ("mul", "div"):
            return _per_channel(call, x, value if op == "mul" else 1 / value, 0)
        sign = -1 if op == "sub" else 1
        return _per_channel(call, x, *((1, sign * value) if x is first else (sign, value)))
    total, *rest = _as_nodes(call)
    for other in rest:
        total = call.add(op, total, other)
    return total


def _power(call: Call) -> str:
    require(call.operand(1).size == 1 and call.operand(1).item() in (2, 3), "other than a square or a cube")
    square = call.add("mul", call.x, call.x)
    return square if call.operand(1).item() == 2 else call.add("mul", square, call.x)


def _clip(call: Call) -> str:
    low, high = float(call.operand(1, "min", -math.inf)), float(call.operand(2, "max", math.inf))
    require(0 < high - low < 1e4, "without two near bounds")
    step = (high - low) / 6
    return call.scaled(call.add("relu6", call.scaled(call.x, 1 / step, -low / step)), step, low)


def _hard_sigmoid(call: Call) -> str:
    factor, offset = 6 * call.attrs.get("alpha", 0.2), 6 * call.attrs.get("beta", 0.5) - 3
    return call.add("hardsigmoid", call.scaled(call.x, factor, offset))


def _prelu(call: Call) -> str:
    require(len(call.shape) == 4 and call.operand(1).shape[-3:] == (call.shape[1], 1, 1), "with a slope for each pixel")
    slope = call.operand(1).ravel()
    positive = _per_channel(call, call.add("relu", call.x), 1 - slope, 0)
    return call.add("add", positive, _per_channel(call, call.x, slope, 0))


def _cast(call: Call) -> str:
    require(call.attrs["to"] in (1, 10, 11), "to whole numbers")  # FP32, FP16 and FP64
    return call.x


OPERATORS: dict[str, Callable[[Call], str]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "BatchNormalization": _batch_norm,
    "GlobalAveragePool": lambda call: call.add("global_avg_pool", call.x),
    "GlobalMaxPool": lambda call: call.add("global_max_pool", call.x),
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "Concat": _concat,
    "Pad": _pad,
    "Softmax": _softmax,
    "Pow": _power,
    "Clip": _clip,
    "HardSigmoid": _hard_sigmoid,
    "PRelu": _prelu,
    "Cast": _cast,
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceSum"), _reduce),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Sum"), _arithmetic),
    **dict.fromkeys(("Identity", "Dropout"), lambda call: call.x),
    **dict.fromkeys(RESHAPES, lambda call: _reshaped(call, call.x, call.input_shape)),
    # Only as a broadcast, which the arithmetic that reads it repeats; the check of the outputs shows any other use.
    "Expand": lambda call: call.x,
}
