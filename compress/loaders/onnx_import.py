"""An ONNX graph as one of ours.

Each tensor is first matched as a whole pattern (an activation, a shuffle), and only then operator by operator.
A tensor that cannot be expressed is an error only if an output needs it: Erf alone is refused, Erf within GELU is not.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from compress.loaders.onnx_curves import POINTS, POINTWISE, recognise_curve
from compress.loaders.onnx_layouts import LAYOUTS, block_taps, move, picked_channels, positions, shuffle_groups
from compress.loaders.onnx_ops import OPERATORS, Call, Unsupported, require
from compress.loaders.onnx_proto import Probe, Shape, attributes, reads
from compress.model.builder import GraphBuilder
from compress.model.fusing import fold_batch_norm
from compress.model.graph import INPUT, Array, Graph, GraphError

_LONGEST_PATTERN = 12


@dataclass(frozen=True)
class _Refusal:
    operator: str
    place: str


def import_graph(probe: Probe, outputs: Sequence[str]) -> Graph:
    """Raises GraphError, naming the operators that cannot be expressed."""
    importer = _Importer(probe)
    for node in probe.nodes:
        importer.read(node)
    graph = importer.finish(outputs)
    while (folded := fold_batch_norm(graph)) is not graph:
        graph = folded
    return graph


class _Importer:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._builder = GraphBuilder()
        self._values: dict[str, str | _Refusal] = {probe.input: INPUT}  # by ONNX tensor
        self._shapes: dict[str, Shape] = {INPUT: probe.shapes[probe.input]}  # by node of ours
        # For each tensor, what it is as a function of earlier ones, the earliest first.
        self._curves: dict[str, dict[str, Array]] = {}
        self._moves: dict[str, dict[str, Array]] = {}
        self._shuffles: dict[tuple[str, int], str] = {}

    def read(self, node: onnx.NodeProto) -> None:
        self._trace_curves(node)
        self._trace_moves(node)
        for index, tensor in enumerate(filter(None, node.output)):
            name = _layer_name(node)
            try:
                value = self._as_pattern(node, tensor, name) or self._as_operator(node, index, name)
            except Unsupported as use:
                value = _Refusal(f"{node.op_type} {use}".strip(), node.name or tensor)
            self._values[tensor] = value
            if isinstance(value, str) and tensor in self._probe.shapes:
                self._shapes.setdefault(value, self._probe.shapes[tensor])

    def finish(self, outputs: Sequence[str]) -> Graph:
        names: list[str] = []
        for tensor in outputs:
            value = self._values.get(tensor, _Refusal("an output that ignores the picture", tensor))
            if isinstance(value, _Refusal):
                raise GraphError(f"uses {value.operator} (at {value.place}), which compress cannot carry to NCNN")
            if value == INPUT or value in names:  # each output needs a node of its own
                value = self._builder.add("scale", value, factor=1.0, offset=0.0)
            names.append(value)
        return self._builder.finish(names)

    def _varying(self, node: onnx.NodeProto) -> list[str]:
        return [tensor for tensor in reads(node) if tensor in self._values]

    def _trace_curves(self, node: onnx.NodeProto) -> None:
        constants = {name: self._probe.constants[name] for name in node.input if name in self._probe.constants}
        if node.op_type not in POINTWISE or any(value.size != 1 for value in constants.values()):
            return
        known = {tensor: {**self._curves.get(tensor, {}), tensor: POINTS} for tensor in self._varying(node)}
        roots = [root for root in next(iter(known.values())) if all(root in curves for curves in known.values())]
        numbers = {name: float(value.item()) for name, value in constants.items()}
        with np.errstate(all="ignore"):
            self._curves[node.output[0]] = {
                root: POINTWISE[node.op_type](
                    *(known[name][root] if name in known else numbers.get(name) for name in node.input),
                    **attributes(node),
                )
                for root in roots[-_LONGEST_PATTERN:]
            }

    def _trace_moves(self, node: onnx.NodeProto) -> None:
        shapes, varying = self._probe.shapes, self._varying(node)
        if node.op_type == "Concat" and all(tensor in self._moves for tensor in node.input):
            parts = [self._moves[tensor] for tensor in node.input]
            roots = [root for root in parts[0] if all(root in part for part in parts)]
            axis = attributes(node)["axis"]
            self._moves[node.output[0]] = {root: np.concatenate([p[root] for p in parts], axis) for root in roots}
        elif node.op_type in LAYOUTS and varying == [node.input[0]] and varying[0] in shapes:
            earlier = dict(self._moves.get(varying[0], {}))
            if len(shapes[varying[0]]) == 4 and shapes[varying[0]][0] == 1:
                earlier[varying[0]] = positions(shapes[varying[0]])
            operands = [self._probe.constants.get(name) for name in node.input[1:]]
            for root, before in earlier.items():
                after = move(node.op_type, before, operands, attributes(node), [shapes[name] for name in node.output])
                for tensor, moved in zip(node.output, after, strict=True):
                    self._moves.setdefault(tensor, {})[root] = moved

    def _usable(self, table: dict[str, dict[str, Array]], tensor: str) -> list[tuple[str, Shape, Array]]:
        found = [(self._values[root], self._probe.shapes[root], array) for root, array in table.get(tensor, {}).items()]
        return [(source, shape, array) for source, shape, array in found if isinstance(source, str)]

    def _as_pattern(self, node: onnx.NodeProto, tensor: str, name: str) -> str | None:
        for source, shape, curve in self._usable(self._curves, tensor):
            if shape == self._probe.shapes[tensor] and (match := recognise_curve(curve)):
                op, attrs = match
                same = attrs == {"factor": 1, "offset": 0}
                return source if same else self._builder.add(op, source, name=name, weights=None, **attrs)
        for source, shape, moved in self._usable(self._moves, tensor):
            channels = picked_channels(moved, shape)
            if channels is not None and (picked := self._pick(source, channels, shape[1], name)):
                return picked
        return self._as_focus(node, name) if node.op_type == "Conv" else None

    def _pick(self, source: str, channels: Array, total: int, name: str) -> str | None:
        if total == len(channels) == 3 and channels.tolist() != [0, 1, 2]:  # RGB to BGR
            parts = [self._builder.add("slice", source, axis=1, start=i, stop=i + 1) for i in channels.tolist()]
            return self._builder.add("concat", *parts, name=name, axis=1)
        if not (run := shuffle_groups(channels, total)):
            return None
        groups, start = run
        if groups > 1:
            if (source, groups) not in self._shuffles:
                self._shuffles[source, groups] = self._builder.add("channel_shuffle", source, groups=groups)
            source = self._shuffles[source, groups]
        if len(channels) == total:
            return source
        return self._builder.add("slice", source, name=name, axis=1, start=start, stop=start + len(channels))

    def _as_focus(self, node: onnx.NodeProto, name: str) -> str | None:
        """space-to-depth -> conv  becomes  one conv with a larger kernel and stride"""
        attrs = attributes(node)
        top, left, *ends = attrs.get("pads", [0] * 4)
        plain = attrs.get("group", 1) == 1 and set(attrs.get("dilations", [1])) == {1} and ends == [top, left]
        if not plain or attrs.get("auto_pad", "NOTSET") != "NOTSET" or self._varying(node) != [node.input[0]]:
            return None
        for source, shape, moved in self._usable(self._moves, node.input[0]):
            if blocks := block_taps(moved, shape):
                side, taps = blocks
                weight, *bias = (self._probe.constants[tensor] for tensor in node.input[1:] if tensor)
                wide = np.zeros((len(weight), shape[1], weight.shape[2] * side, weight.shape[3] * side), np.float32)
                for index, (channel, row, column) in enumerate(zip(*taps, strict=True)):
                    wide[:, channel, row::side, column::side] += weight[:, index]
                stride = tuple(side * step for step in attrs.get("strides", (1, 1)))
                padding = (side * top, side * left)
                return self._builder.conv(source, wide, *bias, name=name, stride=stride, padding=padding)
        return None

    def _as_operator(self, node: onnx.NodeProto, index: int, name: str) -> str | _Refusal:
        for tensor in self._varying(node):
            if isinstance(refusal := self._values[tensor], _Refusal):
                return refusal
        require(node.op_type in OPERATORS and node.domain in ("", "ai.onnx"), "")
        inputs: list[Any] = [self._values.get(tensor, self._probe.constants.get(tensor)) for tensor in node.input]
        shapes = self._probe.shapes
        call = Call(
            self._builder,
            self._shapes,
            node.op_type,
            self._probe.opset,
            name,
            inputs,
            attributes(node),
            shapes[node.input[0]],
            [shapes[tensor] for tensor in node.output if tensor],
            index,
        )
        return OPERATORS[node.op_type](call)


def _layer_name(node: onnx.NodeProto) -> str:
    """torch calls a layer /layer1/layer1.0/conv1/Conv; that becomes layer1.0.conv1."""
    scopes = node.name.split("/")[1:-1]
    kept = [scope for scope, inner in zip(scopes, [*scopes[1:], ""], strict=False) if not inner.startswith(f"{scope}.")]
    if node.op_type not in ("Conv", "Gemm"):
        kept.append(node.op_type.lower())
    return ".".join(kept) if scopes else re.sub(r"^node_", "", node.name) or node.op_type.lower()
