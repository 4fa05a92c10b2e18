"""A teacher's answers, restated for a student that sees the same picture smaller or has fewer detection scales."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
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
        return [
            _nearest_cells(maps, shrink)[0] if index % 2 else _distance_map(maps, own.bins, shrink)
            for index, maps in enumerate(answers)
        ]
    return list(answers)


def _nearest_cells(maps: Tensor, shrink: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """For each student cell: the teacher cell under its centre, and where that cell's centre lies from its own.

    Also the factor from teacher cells to student cells. Both are x first, and go with (..., 2, rows, columns).
    """
    maps, shifts = maps.float(), []
    for axis, factor in zip((2, 3), shrink, strict=True):
        centres = torch.arange(round(maps.shape[axis] * factor), device=maps.device) + 0.5
        under = (centres / factor).long()
        maps = maps.index_select(axis, under)
        shifts.append((under + 0.5) * factor - centres)
    shift = torch.stack(torch.meshgrid(shifts, indexing="ij")[::-1])
    return maps, shift, maps.new_tensor(shrink[::-1])[:, None, None]


def _anchor_map(maps: Tensor, anchors: int, shrink: Sequence[float]) -> Tensor:
    maps, shift, factor = _nearest_cells(maps, shrink)
    cells = maps.unflatten(1, (anchors, -1))
    centres = ((2 * cells[:, :, :2].sigmoid() - 1) * factor + shift + 1) / 2
    sizes = cells[:, :, 2:4].sigmoid() * factor.sqrt()
    return torch.cat([torch.cat([centres, sizes], 2).logit(_EDGE), cells[:, :, 4:]], 2).flatten(1, 2)


def _distance_map(maps: Tensor, bins: int, shrink: Sequence[float]) -> Tensor:
    maps, shift, factor = _nearest_cells(maps, shrink)
    factor, shift = factor.repeat(2, 1, 1), torch.cat([-shift, shift])
    if bins == 1:
        return maps * factor + shift
    # Each bin's probability moves to its new distance, shared between the two bins around it.
    marks = torch.arange(bins, device=maps.device)
    moved = (marks[:, None, None] * factor[:, None] + shift[:, None]).clamp(0, bins - 1)
    shares = F.relu(1 - (moved[:, None] - marks[:, None, None, None]).abs())
    odds = torch.einsum("nsbhw,scbhw->nschw", maps.unflatten(1, (4, bins)).softmax(2), shares)
    return (odds + 1e-6).log().flatten(1, 2)
