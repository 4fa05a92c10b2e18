"""From a detector's raw maps to boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from compress.formats.manifest import MAX_DETECTIONS, NMS_IOU
from compress.model.graph import Array
from compress.model.spec import AnchorHead, DistanceHead, Size

_Candidates = tuple[Array, Array, Array]  # corners in input pixels, scores, class ids
_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Detections:
    corners: Array  # (n, 4): x1, y1, x2, y2 in the upright picture's pixels, best first
    scores: Array
    class_ids: Array
    picture: Size


def sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits.clip(-80, 80)))


def softmax(logits: Array, axis: int = -1) -> Array:
    exponentials = np.exp(logits - logits.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def find_candidates(outputs: Sequence[Array], head: AnchorHead | DistanceHead, confidence: float) -> _Candidates:
    # Comparing logits first spares the sigmoid of nearly every cell.
    floor = math.log(confidence / (1 - confidence)) if 0 < confidence < 1 else math.copysign(math.inf, confidence - 0.5)
    if isinstance(head, AnchorHead):
        corners, scores, class_ids = _anchor_candidates(outputs, head, floor)
    else:
        pairs = zip(outputs[::2], outputs[1::2], head.strides, strict=True)
        levels = [_distance_level(*level, floor) for level in pairs]
        corners, scores, class_ids = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    confident = scores > confidence
    return corners[confident], scores[confident], class_ids[confident]


def _anchor_candidates(outputs: Sequence[Array], head: AnchorHead, floor: float) -> _Candidates:
    """All levels are decoded at once, since NumPy's time here goes on the calls and not on the numbers."""
    rows, places = [], []
    for output, stride, anchors in zip(outputs, head.strides, head.anchors, strict=True):
        cells = output.reshape(len(anchors), -1, output.shape[1] * output.shape[2])
        anchor, cell = np.divmod(np.flatnonzero(cells[:, 4] > floor), cells.shape[2])
        rows.append(cells[anchor, :, cell])
        places.append(_anchor_places(output.shape[1:], stride, anchors)[anchor, cell])
    logits, place = np.concatenate(rows), np.concatenate(places)
    values = sigmoid(logits[:, :5])
    centres = (values[:, :2] * 2 - 0.5 + place[:, :2]) * place[:, 2:3]
    halves = 2 * values[:, 2:4] ** 2 * place[:, 3:]
    scores = values[:, 4] * sigmoid(logits[:, 5:].max(1))
    return np.concatenate([centres - halves, centres + halves], 1), scores, logits[:, 5:].argmax(1)


@lru_cache(maxsize=16)
def _anchor_places(grid: Size, stride: int, anchors: tuple[tuple[float, float], ...]) -> Array:
    """For each anchor and cell: the column, row, stride, and the anchor's width and height."""
    row, column = np.indices(grid).reshape(2, -1)
    columns = np.broadcast_arrays(column, row, stride, *np.transpose(anchors)[..., None])
    return np.stack(columns, -1, dtype=np.float32)


def _distance_level(distances: Array, classes: Array, stride: int, floor: float) -> _Candidates:
    best = classes.max(0)
    row, column = np.nonzero(best > floor)
    bins = len(distances) // 4
    sides = distances[:, row, column].T
    if bins > 1:
        sides = softmax(sides.reshape(-1, 4, bins)) @ np.arange(bins, dtype=np.float32)
    centres = np.stack([column, row], 1, dtype=np.float32) + 0.5
    corners = np.concatenate([centres - sides[:, :2], centres + sides[:, 2:]], 1) * stride
    return corners, sigmoid(best[row, column]), classes[:, row, column].argmax(0)


def suppress(
    corners: Array, scores: Array, class_ids: Array, iou: float = NMS_IOU, most: int = MAX_DETECTIONS
) -> Array:
    """Greedy non-maximum suppression within each class: the indices kept, best first."""
    order = np.argsort(-scores, kind="stable")
    edges = np.ascontiguousarray(corners.T)
    kept: list[int] = []
    # Comparing a block at once saves a dozen NumPy calls a box, and the weakest boxes are seldom reached.
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        if kept:
            block = block[~_clashes(edges, class_ids, np.array(kept), block, iou).any(0)]
        suppressed = np.zeros(len(block), bool)
        for position, clashes in enumerate(_clashes(edges, class_ids, block, block, iou)):
            if not suppressed[position]:
                kept.append(block[position])
                suppressed |= clashes
        if len(kept) >= most:
            break
    return np.array(kept[:most], np.intp)


def _clashes(edges: Array, class_ids: Array, rows: Array, columns: Array, iou: float) -> Array:
    """For each pair, whether the boxes are of one class and overlap by more than NMS allows."""
    (x1, y1, x2, y2), (left, top, right, bottom) = edges.take(rows, 1)[..., None], edges.take(columns, 1)
    width = np.maximum(np.minimum(x2, right) - np.maximum(x1, left), 0)
    overlap = width * np.maximum(np.minimum(y2, bottom) - np.maximum(y1, top), 0)
    union = (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - overlap
    return (overlap > iou * union) & (class_ids[rows, None] == class_ids[columns])
