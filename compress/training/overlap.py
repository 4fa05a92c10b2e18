"""How badly boxes fit their targets. Boxes are corners on the last axis, and the other axes broadcast."""

import math

import torch
from torch import Tensor

_TINY = 1e-7
_SHAPE_EXPONENT = 4  # SIoU's theta


def iou(boxes: Tensor, targets: Tensor) -> Tensor:
    sides = torch.minimum(boxes[..., 2:], targets[..., 2:]) - torch.maximum(boxes[..., :2], targets[..., :2])
    shared = _area(sides.clamp(min=0))
    return shared / (_area(_size(boxes)) + _area(_size(targets)) - shared)


def ciou_loss(boxes: Tensor, targets: Tensor) -> Tensor:
    """Zheng et al., "Distance-IoU Loss", 2020: overlap, distance between the centres, and aspect ratio."""
    miss = 1 - iou(boxes, targets)
    distance = _offset(boxes, targets).square().sum(-1) / _hull(boxes, targets).square().sum(-1)
    aspect = (2 / math.pi * (torch.atan2(*_size(boxes).unbind(-1)) - torch.atan2(*_size(targets).unbind(-1)))).square()
    return miss + distance + (aspect / (miss + aspect + _TINY)).detach() * aspect


def siou_loss(boxes: Tensor, targets: Tensor) -> Tensor:
    """Gevorgyan, "SIoU Loss", 2022, as equations 5 to 10 of the rice paper give it."""
    offset, size, target_size = _offset(boxes, targets), _size(boxes), _size(targets)
    # 1 - 2 sin^2(a - pi/4) is sin 2a, which needs no arcsine and so has a gradient at every angle.
    angle = 2 * _area(offset.abs()) / (offset.square().sum(-1) + _TINY)
    distance = 1 - torch.exp((angle[..., None] - 2) * (offset / _hull(boxes, targets)).square())
    shape = (1 - torch.exp(-(size - target_size).abs() / torch.maximum(size, target_size))) ** _SHAPE_EXPONENT
    return 1 - iou(boxes, targets) + (distance + shape).sum(-1) / 2


BOX_LOSSES = {"ciou": ciou_loss, "siou": siou_loss}


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _size(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=_TINY)


def _offset(boxes: Tensor, targets: Tensor) -> Tensor:
    return (targets[..., :2] + targets[..., 2:] - boxes[..., :2] - boxes[..., 2:]) / 2


def _hull(boxes: Tensor, targets: Tensor) -> Tensor:
    sides = torch.maximum(boxes[..., 2:], targets[..., 2:]) - torch.minimum(boxes[..., :2], targets[..., :2])
    return sides.clamp(min=_TINY)
