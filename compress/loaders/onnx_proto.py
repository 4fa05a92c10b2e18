"""Reading an ONNX file, cutting it short, and learning its shapes by running it. Nothing here imports torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from compress.errors import InputError
from compress.loaders.limits import check_files
from compress.loaders.onnx_session import Session
from compress.model.graph import Array
from compress.model.spec import Size

Shape = tuple[int, ...]


def read_onnx(path: Path) -> tuple[onnx.ModelProto, tuple[Path, ...]]:
    """The model with its weights, and the files beside it that hold some of them."""
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path}: is truncated or not an ONNX file") from error
    if not (proto.graph.node and proto.graph.output):
        raise InputError(f"{path}: is empty or not an ONNX file")
    entries = [entry for tensor in proto.graph.initializer for entry in tensor.external_data]
    others = sorted({path.parent / entry.value for entry in entries if entry.key == "location"})
    for other in others:
        if not (other.resolve().is_relative_to(path.parent.resolve()) and other.is_file()):
            raise InputError(f"{path}: its weights, {other.name}, are not beside it")
    check_files([path, *others], path)
    try:
        external_data_helper.load_external_data_for_model(proto, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"{path}: its weights cannot be read: {error}") from error
    return proto, tuple(others)


def picture_input(proto: onnx.ModelProto, label: object) -> tuple[onnx.ValueInfoProto, Size | None]:
    """The one input, and its size if the file fixes one."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    inputs = [value for value in proto.graph.input if value.name not in weights]
    if len(inputs) != 1:
        names = ", ".join(value.name for value in inputs)
        raise InputError(f"{label}: has {len(inputs)} inputs ({names}); export it with one picture as its only input")
    tensor = inputs[0].type.tensor_type
    sides = [max(dimension.dim_value, 0) for dimension in tensor.shape.dim] or [0] * 4
    if len(sides) != 4 or sides[0] > 1 or sides[1] not in (0, 3) or (not sides[1] and sides[3] == 3):
        shape = "x".join(str(side or "?") for side in sides)
        raise InputError(f"{label}: its input is {shape}; export it for one picture, channels first (1x3xHxW)")
    if tensor.elem_type not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        raise InputError(f"{label}: its input is not FP32 or FP16; export it without quantisation")
    return inputs[0], (sides[2], sides[3]) if sides[2] and sides[3] else None


def output_names(proto: onnx.ModelProto) -> tuple[str, ...]:
    return tuple(value.name for value in proto.graph.output)


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {key: value.decode(errors="replace") if isinstance(value, bytes) else value for key, value in values.items()}


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, with those that its branches or loop body take from outside."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def cut(proto: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """The part that computes `outputs`, with no size declared anywhere."""
    needed, nodes = set(outputs), []
    for node in reversed(proto.graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(reads(node))
            nodes.append(node)
    picture, _ = picture_input(proto, proto.graph.name)
    part = onnx.ModelProto(ir_version=max(proto.ir_version, 4), opset_import=proto.opset_import)
    part.functions.extend(proto.functions)
    part.graph.node.extend(reversed(nodes))
    part.graph.initializer.extend(tensor for tensor in proto.graph.initializer if tensor.name in needed)
    kind = picture.type.tensor_type.elem_type
    part.graph.input.append(helper.make_tensor_value_info(picture.name, kind, [1, 3, "height", "width"]))
    part.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return part


@dataclass(frozen=True, eq=False)
class Probe:
    """A graph at one input size, where arithmetic on shapes and weights has become plain constants."""

    input: str
    opset: int
    nodes: Sequence[onnx.NodeProto]  # those whose results depend on the pixels
    constants: dict[str, Array]  # what these nodes read besides each other
    shapes: dict[str, Shape]


def probe(proto: onnx.ModelProto, outputs: Sequence[str], size: Size, label: object) -> Probe:
    part = cut(proto, outputs)
    graph = part.graph
    picture = graph.input[0].name
    varying, nodes = {picture}, []
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(reads(node)):
            varying.update(filter(None, node.output))
            nodes.append(node)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    fixed = {name for node in nodes for name in node.input if name and name not in varying}
    computed = sorted(fixed - stored.keys())
    # A sequence has no shape.
    tensors = [name for node in nodes if "Sequence" not in node.op_type for name in node.output if name]
    del graph.output[:]
    graph.node.extend(helper.make_node("Shape", [name], [f"{name}::shape"]) for name in tensors)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in (*computed, *(f"{n}::shape" for n in tensors)))
    values = Session(part.SerializeToString(), label, optimise=False)(np.zeros((1, 3, *size), np.float32))
    constants = {name: numpy_helper.to_array(stored[name]) for name in fixed & stored.keys()}
    constants |= zip(computed, values, strict=False)
    shapes = {name: tuple(shape.tolist()) for name, shape in zip(tensors, values[len(computed) :], strict=True)}
    shapes |= {name: value.shape for name, value in constants.items()} | {picture: (1, 3, *size)}
    opset = max((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    return Probe(picture, opset, nodes, constants, shapes)
