"""The loss of an anchor head against labelled boxes."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.spec import AnchorHead
from compress.training.anchors import REACH

# Boxes and classes are averaged over the predictions that answer for a box; objectness is summed over a picture.
# At this scale the usual SGD rate of 0.01 suits a batch of 32.
_BOX_WEIGHT, _CLASS_WEIGHT, _OBJECT_WEIGHT = 4.8, 0.6, 1 / 150


def anchor_loss(
    outputs: Sequence[Tensor],
    truths: Sequence[tuple[Tensor, Tensor]],
    head: AnchorHead,
    box_loss: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """`truths` holds each picture's corners, in input pixels, and class ids."""
    corners, class_ids = (torch.cat(parts) for parts in zip(*truths, strict=True))
    pictures = torch.cat([torch.full_like(ids, picture) for picture, (_, ids) in enumerate(truths)])
    anchors = corners.new_tensor([anchor for level in head.anchors for anchor in level])
    counts = [len(level) for level in head.anchors]
    levels = zip(outputs, head.strides, anchors.split(counts), _suited(corners, anchors).split(counts, 1), strict=True)
    on_boxes, on_cells, answers = corners.new_zeros(()), corners.new_zeros(()), 0
    for output, stride, sizes, suited in levels:
        height, width = output.shape[2:]
        box, anchor, cell = _answering(corners, suited, stride, corners.new_tensor([width, height]))
        rows = output.permute(0, 2, 3, 1).reshape(-1, output.shape[1] // len(sizes))
        row = ((pictures[box] * height + cell[:, 1]) * width + cell[:, 0]) * len(sizes) + anchor
        logits = rows.index_select(0, row).float()
        values = logits[:, :4].sigmoid()
        centres, halves = (values[:, :2] * 2 - 0.5 + cell) * stride, 2 * values[:, 2:] ** 2 * sizes[anchor]
        misfit = box_loss(torch.cat([centres - halves, centres + halves], 1), corners[box])
        classes = F.one_hot(class_ids[box], logits.shape[1] - 5).float()
        on_boxes += _BOX_WEIGHT * misfit.sum()
        on_boxes += _CLASS_WEIGHT * F.binary_cross_entropy_with_logits(logits[:, 5:], classes, reduction="sum")
        # Objectness learns how well the box fits, so that suppression keeps the best one.
        fits = corners.new_zeros(len(rows)).scatter_reduce_(0, row, 1 - misfit.detach(), "amax")
        on_cells += F.binary_cross_entropy_with_logits(rows[:, 4].float(), fits, reduction="sum")
        answers += len(row)
    return on_boxes / max(answers, 1) + _OBJECT_WEIGHT * on_cells / len(truths)


def _suited(corners: Tensor, anchors: Tensor) -> Tensor:
    """For each box, the anchors that can stretch to its size, and always the closest."""
    ratios = (corners[:, None, 2:] - corners[:, None, :2]) / anchors
    stretch = torch.maximum(ratios, 1 / ratios).amax(2)
    return (stretch < REACH) | (stretch == stretch.amin(1, keepdim=True))


def _answering(corners: Tensor, suited: Tensor, stride: int, grid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Box, anchor and (column, row) of each answer: at the centre's cell, and at the nearer neighbour on each axis."""
    centres = (corners[:, :2] + corners[:, 2:]) / (2 * stride)
    own = centres.floor()
    towards = torch.where(centres - own < 0.5, -1, 1)
    cells = own[:, None] + towards[:, None] * own.new_tensor([[0, 0], [1, 0], [0, 1]])
    on_grid = ((cells >= 0) & (cells < grid)).all(2)
    box, anchor, place = (suited[:, :, None] & on_grid[:, None]).nonzero(as_tuple=True)
    return box, anchor, cells[box, place].long()
