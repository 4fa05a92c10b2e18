"""Finding out what an ONNX graph's outputs mean. A guess counts only if it reproduces the graph's own results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from compress.data.synthetic import sample_frame
from compress.loaders.onnx_layouts import RESHAPES
from compress.loaders.onnx_proto import Probe, cut, output_names, probe
from compress.loaders.onnx_session import Session
from compress.model.graph import Array
from compress.model.spec import AnchorHead, DistanceHead, LogitsHead, RawHead, Size, Spec
from compress.tasks.boxes import find_candidates, sigmoid
from compress.tasks.preprocess import prepare

_Detector = AnchorHead | DistanceHead
_PIXEL_SLACK, _SCORE_SLACK = 0.6, 0.01  # room for a file that decodes in FP16
_PASSIVE = (*RESHAPES, "Identity", "Cast", "Dropout")


@dataclass(frozen=True)
class Reading:
    head: AnchorHead | DistanceHead | LogitsHead | RawHead
    outputs: tuple[str, ...]  # the tensors that the head reads, which may lie inside the graph
    class_count: int = 0


def read_head(proto: onnx.ModelProto, size: Size, label: object) -> Reading:
    outputs = output_names(proto)
    graph = probe(proto, outputs, size, label)
    return _classifier(graph, outputs) or _detector(proto, graph, size, label) or Reading(RawHead(), outputs)


def _classifier(graph: Probe, outputs: Sequence[str]) -> Reading | None:
    """One vector that comes from a softmax, a linear layer or a pooled map."""
    shape = graph.shapes.get(outputs[0], ())
    if len(outputs) > 1 or len(shape) < 2 or shape[1] < 2 or np.prod(shape) != shape[1]:
        return None
    makers = {node.output[0]: node for node in graph.nodes}
    node = makers.get(outputs[0])
    while node and node.op_type in _PASSIVE:
        node = makers.get(node.input[0])
    if node and node.op_type in ("Softmax", "LogSoftmax"):
        return Reading(LogitsHead(), (node.input[0],), shape[1])
    layers = ("Gemm", "MatMul", "Add", "Conv", "GlobalAveragePool", "AveragePool", "ReduceMean")
    return Reading(LogitsHead(), (outputs[0],), shape[1]) if node and node.op_type in layers else None


def _detector(proto: onnx.ModelProto, graph: Probe, size: Size, label: object) -> Reading | None:
    outputs = output_names(proto)
    levels: defaultdict[int, list[str]] = defaultdict(list)
    for tensor in _last_convolutions(graph, outputs):
        shape = graph.shapes[tensor]
        stride = size[0] // shape[2]
        if len(shape) != 4 or (shape[2] * stride, shape[3] * stride) != size:
            return None
        levels[stride].append(tensor)
    widths = {len(tensors) for tensors in levels.values()}
    if widths not in ({1}, {2}) or len(graph.shapes.get(outputs[0], ())) != 3:
        return None
    tensors = [tensor for level in levels.values() for tensor in level]
    pixels, _ = prepare(sample_frame(), Spec(classes=(), input_size=size, size_multiple=None, head=RawHead()))
    table, *values = Session(cut(proto, [outputs[0], *tensors]).SerializeToString(), label)(pixels[None])
    maps = {tensor: value[0] for tensor, value in zip(tensors, values, strict=True)}
    guesses = _anchor_guesses(levels, maps, table[0]) if widths == {1} else _distance_guesses(levels, maps)
    for head, names, class_count in guesses:
        if _decodes_alike(head, [maps[name] for name in names], class_count, table[0]):
            return Reading(head, names, class_count)
    return None


def _last_convolutions(graph: Probe, outputs: Sequence[str]) -> list[str]:
    """Those with no other between them and an output, leaving out the one that only weighs distance bins."""
    wanted, found = set(outputs), []
    for node in reversed(graph.nodes):
        if wanted.isdisjoint(node.output):
            continue
        weight = graph.constants.get(node.input[1]) if node.op_type == "Conv" else None
        if weight is None or np.array_equal(weight.ravel(), np.arange(weight.size)):
            wanted.update(node.input)
        else:
            found.append(node.output[0])
    return found[::-1]


def _anchor_guesses(
    levels: dict[int, list[str]], maps: dict[str, Array], table: Array
) -> Iterator[tuple[_Detector, tuple[str, ...], int]]:
    """YOLOv5 gives a row for each anchor of each cell; its width and height are (2 sigmoid)² times the anchor's."""
    names, columns = tuple(level[0] for level in levels.values()), table.shape[1]
    if columns < 6 or any(len(maps[name]) % columns for name in names):
        return
    if sum(maps[name].size for name in names) != table.size:
        return
    anchors, start = [], 0
    for name in names:
        logits = maps[name].reshape(len(maps[name]) // columns, columns, -1).transpose(0, 2, 1)
        stop = start + logits.size // columns
        sides = table[start:stop, 2:4].reshape(len(logits), -1, 2)
        growth = np.maximum(2 * sigmoid(logits[..., 2:4].astype(np.float64)), 1e-6) ** 2
        anchors.append(np.nan_to_num(np.median(sides / growth, 1), posinf=0, neginf=0).round(4).tolist())
        start = stop
    yield AnchorHead(strides=tuple(levels), anchors=tuple(anchors)), names, columns - 5


def _distance_guesses(
    levels: dict[int, list[str]], maps: dict[str, Array]
) -> Iterator[tuple[_Detector, tuple[str, ...], int]]:
    for step in (1, -1):  # the distances may come before or after the classes
        names = tuple(name for level in levels.values() for name in level[::step])
        sides, classes = ({len(maps[name]) for name in names[first::2]} for first in (0, 1))
        if len(sides) == len(classes) == 1 and min(sides) % 4 == 0:
            yield DistanceHead(strides=tuple(levels), bins=min(sides) // 4), names, min(classes)


def _decodes_alike(head: _Detector, maps: list[Array], class_count: int, table: Array) -> bool:
    corners, scores, _ = find_candidates(maps, head, confidence=-1)
    if isinstance(head, AnchorHead):
        rows, their_scores = table, table[:, 4] * table[:, 5:].max(1)
    elif table.shape == (4 + class_count, len(scores)):
        rows, their_scores = table.T, table[4:].max(0)
    elif table.shape[1] == 6 and len(best := table[table[:, 4] > 0]):  # the best rows only: corners, score, class
        gaps = np.abs(best[:, None, :4] - corners).max(2).min(1)
        return bool(
            gaps.max() < _PIXEL_SLACK and np.allclose(best[:, 4].max(), scores.max(), rtol=_SCORE_SLACK, atol=1e-6)
        )
    else:
        return False
    centred = np.concatenate([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1)
    same_boxes = any(np.allclose(rows[:, :4], ours, rtol=3e-3, atol=_PIXEL_SLACK) for ours in (centred, corners))
    return same_boxes and np.allclose(their_scores, scores, rtol=_SCORE_SLACK, atol=1e-6)
