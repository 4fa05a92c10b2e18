"""A teacher's answers, restated for a student that sees the same picture smaller or has fewer detection scales."""

from collections.abc import Sequence

import torch
from torch import Tensor

from compress.model.spec import AnchorHead, DistanceHead, Size, Spec

_EDGE = 0.02  # keeps a restated sigmoid away from the infinite logits


def teacher_size(student: Spec, teacher: Spec) -> Size:
    """The student's shape at the teacher's scale."""
    shrink = max(ours / theirs for ours, theirs in zip(student.input_size, teacher.input_size, strict=True))
    step = teacher.size_multiple or 1
    height, width = (max(round(side / shrink / step), 1) * step for side in student.input_size)
    return height, width


def restate(answers: Sequence[Tensor], teacher: Spec, student: Spec) -> list[Tensor]:
    head, own = teacher.head, student.head
    if isinstance(head, AnchorHead | DistanceHead) and isinstance(own, AnchorHead | DistanceHead):
        each = len(answers) // len(head.strides)
        answers = [answers[head.strides.index(stride) * each + part] for stride in own.strides for part in range(each)]
    if student.input_size == teacher.input_size:
        return list(answers)
    shrink = [ours / theirs for ours, theirs in zip(student.input_size, teacher.input_size, strict=True)]
    if isinstance(own, AnchorHead):
        return [_anchor_map(maps, len(anchors), shrink) for maps, anchors in zip(answers, own.anchors, strict=True)]
    if isinstance(own, DistanceHead):
        levels = zip(answers[::2], answers[1::2], strict=True)
        return [maps for distances, classes in levels for maps in _distance_maps(distances, classes, own.bins, shrink)]
    return list(answers)


def _surest_cells(maps: Tensor, confidence: Tensor, shrink: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """For each student cell: the surest teacher cell inside it, and where that cell's centre lies from its own.

    Also the factor from teacher cells to student cells. Both are x first, and go with (..., 2, rows, columns).
    """
    ends, width = [], maps.shape[3]
    for side, ratio in zip(maps.shape[2:], shrink, strict=True):
        borders = (torch.arange(round(side * ratio) + 1, device=maps.device) / ratio - 0.5).ceil().long()
        ends.append(torch.stack([borders[:-1], borders[1:] - 1]).clamp(0, side - 1))
    corners = (ends[0][:, None, :, None] * width + ends[1][None, :, None, :]).flatten(0, 1)
    cells = corners.gather(0, confidence.flatten(1)[:, corners].argmax(1))
    chosen = maps.float().flatten(2).take_along_dim(cells.flatten(1)[:, None], 2).unflatten(2, cells.shape[1:])
    own = torch.meshgrid([torch.arange(side, device=maps.device) + 0.5 for side in cells.shape[1:]], indexing="ij")
    factor = chosen.new_tensor(shrink[::-1])[:, None, None]
    return chosen, (torch.stack([cells % width, cells // width], 1) + 0.5) * factor - torch.stack(own[::-1]), factor


def _anchor_map(maps: Tensor, anchors: int, shrink: Sequence[float]) -> Tensor:
    each = maps.unflatten(1, (anchors, -1)).flatten(0, 1)
    cells, shift, factor = _surest_cells(each, each[:, 4], shrink)
    centres = ((2 * cells[:, :2].sigmoid() - 1) * factor + shift + 1) / 2
    sizes = cells[:, 2:4].sigmoid() * factor.sqrt()
    restated = torch.cat([torch.cat([centres, sizes], 1).logit(_EDGE), cells[:, 4:]], 1)
    return restated.reshape(*maps.shape[:2], *restated.shape[2:])


def _distance_maps(distances: Tensor, classes: Tensor, bins: int, shrink: Sequence[float]) -> tuple[Tensor, Tensor]:
    cells, shift, factor = _surest_cells(torch.cat([distances, classes], 1), classes.amax(1), shrink)
    distances, classes = cells[:, : 4 * bins], cells[:, 4 * bins :]
    factor, shift = factor.repeat(2, 1, 1), torch.cat([-shift, shift], 1)
    if bins == 1:
        return distances * factor + shift, classes
    # Each bin's probability moves to its new distance, shared between the two bins around it.
    odds, marks = distances.unflatten(1, (4, bins)).softmax(2), torch.arange(bins, device=cells.device)
    places = (marks[:, None, None] * factor[:, None] + shift[:, :, None]).clamp(0, bins - 1)
    moved = torch.full_like(odds, 1e-6).scatter_add(2, places.long(), odds * (1 - places.frac()))
    return moved.scatter_add(2, places.ceil().long(), odds * places.frac()).log().flatten(1, 2), classes
