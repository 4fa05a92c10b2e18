"""The loss of a distance head against labelled boxes.

Cells are assigned by task alignment (Feng et al., "TOOD", 2021), and binned distances learn by the distribution focal
loss (Li et al., "Generalized Focal Loss", 2020).
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.spec import DistanceHead
from compress.training.overlap import iou

_BOX_WEIGHT, _CLASS_WEIGHT, _SIDE_WEIGHT = 7.5, 0.5, 1.5
_CELLS_A_BOX = 10
_SCORE_POWER, _OVERLAP_POWER = 0.5, 6.0


def distance_loss(
    outputs: Sequence[Tensor],
    truths: Sequence[tuple[Tensor, Tensor]],
    head: DistanceHead,
    box_loss: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """`truths` holds each picture's corners, in input pixels, and class ids."""
    distances, classes = (torch.cat([maps.flatten(2).mT for maps in outputs[n::2]], 1).float() for n in (0, 1))
    distances = distances.unflatten(2, (4, head.bins))
    centres, strides = _cells(outputs[::2], head.strides)
    wanted_scores, wanted_boxes = torch.zeros_like(classes), classes.new_zeros(*classes.shape[:2], 4)
    with torch.no_grad():
        for picture, (corners, class_ids) in enumerate(truths):
            if len(corners):
                overlaps = iou(_boxes(distances[picture], centres, strides), corners[:, None])
                scores = classes[picture].T[class_ids].sigmoid()
                box, cell, quality = _assign(overlaps, scores, _inside(centres, corners, min(head.strides)))
                wanted_scores[picture, cell, class_ids[box]], wanted_boxes[picture, cell] = quality, corners[box]
    weights = wanted_scores.sum(2)
    pictures, cell = weights.nonzero(as_tuple=True)
    sides, targets = distances[pictures, cell], wanted_boxes[pictures, cell]
    centres, strides = centres[cell], strides[cell]
    wanted_sides = torch.cat([centres - targets[:, :2], targets[:, 2:] - centres], 1) / strides
    on_boxes = _BOX_WEIGHT * box_loss(_boxes(sides, centres, strides), targets)
    on_boxes = on_boxes + _SIDE_WEIGHT * _side_loss(sides, wanted_sides)
    on_classes = F.binary_cross_entropy_with_logits(classes, wanted_scores, reduction="sum")
    return ((on_boxes * weights[pictures, cell]).sum() + _CLASS_WEIGHT * on_classes) / weights.sum().clamp(min=1)


def _cells(maps: Sequence[Tensor], strides: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The centre of every cell in input pixels, and its stride."""
    grids = [torch.cartesian_prod(*(torch.arange(n, device=each.device) for n in each.shape[2:])) for each in maps]
    sizes = torch.cat([torch.full_like(grid[:, :1], stride) for grid, stride in zip(grids, strides, strict=True)])
    return (torch.cat(grids).flip(1) + 0.5) * sizes, sizes


def _boxes(distances: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    bins = distances.shape[2]
    sides = distances.softmax(2) @ torch.arange(bins).to(distances) if bins > 1 else distances[..., 0]
    return torch.cat([centres - sides[:, :2] * strides, centres + sides[:, 2:] * strides], 1)


def _inside(centres: Tensor, corners: Tensor, stride: int) -> Tensor:
    """For each box, the cells within it. A box smaller than a cell counts as that large, so that it has one."""
    middles, sizes = (corners[:, None, :2] + corners[:, None, 2:]) / 2, corners[:, None, 2:] - corners[:, None, :2]
    return ((centres - middles).abs() <= sizes.clamp(min=stride) / 2).all(2)


def _assign(overlaps: Tensor, scores: Tensor, inside: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From tables of boxes by cells: the pairs that belong together, and the score that each should give."""
    overlaps = overlaps.clamp(min=0.01)  # an untrained head may overlap nothing, and must still learn
    alignment = scores.clamp(min=1e-9) ** _SCORE_POWER * overlaps**_OVERLAP_POWER * inside
    best = alignment.topk(min(_CELLS_A_BOX, alignment.shape[1]), 1).indices
    chosen = torch.zeros_like(inside).scatter_(1, best, True) & inside
    cell = chosen.any(0).nonzero()[:, 0]
    box = (overlaps * chosen)[:, cell].argmax(0)  # a cell that several boxes want answers for the one it fits best
    top_alignment, top_overlap = (
        table.new_zeros(len(table)).scatter_reduce_(0, box, table[box, cell], "amax") for table in (alignment, overlaps)
    )
    return box, cell, alignment[box, cell] / top_alignment[box] * top_overlap[box]


def _side_loss(sides: Tensor, wanted: Tensor) -> Tensor:
    bins = sides.shape[2]
    if bins == 1:
        return (sides[..., 0] - wanted).abs().mean(1) / (wanted.mean(1) + 0.5)
    # The two bins around the true distance share it, the nearer taking more.
    shares = (1 - (wanted.clamp(0, bins - 1)[..., None] - torch.arange(bins).to(wanted)).abs()).clamp(min=0)
    return -(shares * sides.log_softmax(2)).sum(2).mean(1)
