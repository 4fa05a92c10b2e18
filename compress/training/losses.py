"""How far a student's outputs are from its teacher's, for each kind of head.

A head is described once, as weighted terms. The distillation loss and the sensitivity probe both follow from them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.spec import AnchorHead, DistanceHead, Head, LogitsHead

_BOX_WEIGHT = 8.0
_TEMPERATURE = 4.0


@dataclass(frozen=True)
class _Term:
    kind: Literal["sigmoid", "softmax", "square"]  # softmax is over axis 1
    student: Tensor
    teacher: Tensor
    weight: Tensor | float


def distillation_loss(student: Sequence[Tensor], teacher: Sequence[Tensor], head: Head) -> Tensor:
    """Zero when the two agree; summed over a picture, averaged over the batch."""
    total = student[0].new_zeros((), dtype=torch.float32)
    for term in _terms(student, teacher, head):
        ours, theirs = term.student, term.teacher
        if term.kind == "sigmoid":
            distance = F.softplus(ours) - F.softplus(theirs) - theirs.sigmoid() * (ours - theirs)
        elif term.kind == "softmax":
            distance = F.kl_div(ours.log_softmax(1), theirs.log_softmax(1), reduction="none", log_target=True)
        else:
            distance = (ours - theirs).square() / 2
        total = total + (term.weight * distance).sum()
    return total / len(student[0])


def sensitivity_probe(outputs: Sequence[Tensor], head: Head, random: torch.Generator) -> Tensor:
    """A number whose squared gradient is, on average, the loss's curvature (the Gauss-Newton diagonal)."""
    total = outputs[0].new_zeros(())
    for term in _terms(outputs, [output.detach() for output in outputs], head):
        push = (torch.randint(2, term.student.shape, generator=random) * 2.0 - 1).to(total.device) * term.weight**0.5
        if term.kind == "sigmoid":
            push *= (term.teacher.sigmoid() * (-term.teacher).sigmoid()).sqrt()
        elif term.kind == "softmax":
            probabilities = term.teacher.softmax(1)
            push *= probabilities.sqrt()
            push -= probabilities * push.sum(1, keepdim=True)
        total = total + (push * term.student).sum()
    return total


def _terms(student: Sequence[Tensor], teacher: Sequence[Tensor], head: Head) -> Iterator[_Term]:
    pairs = [(ours.float(), theirs.float()) for ours, theirs in zip(student, teacher, strict=True)]
    if isinstance(head, AnchorHead):
        for (ours, theirs), anchors in zip(pairs, head.anchors, strict=True):
            yield from _anchor_terms(ours, theirs, len(anchors))
    elif isinstance(head, DistanceHead):
        for distances, classes in zip(pairs[::2], pairs[1::2], strict=True):
            yield from _distance_terms(distances, classes, head.bins)
    elif isinstance(head, LogitsHead):
        yield _Term("softmax", pairs[0][0] / _TEMPERATURE, pairs[0][1] / _TEMPERATURE, _TEMPERATURE**2)
        for ours, theirs in pairs[1:]:  # the logits at each position, where training has them
            maps = ours, F.interpolate(theirs, ours.shape[2:], mode="bilinear")
            ours, theirs = (logits - logits.mean(1, keepdim=True) for logits in maps)
            yield _Term("square", ours, theirs, 1 / ours[0].numel())
    else:
        for ours, theirs in pairs:
            yield _Term("square", ours, theirs, 1 / (theirs.var(0).sum() + 1e-12))


def _anchor_terms(ours: Tensor, theirs: Tensor, anchors: int) -> Iterator[_Term]:
    ours, theirs = (maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1] // anchors) for maps in (ours, theirs))
    yield _Term("sigmoid", ours[:, 4], theirs[:, 4], 1.0)
    # Boxes and classes mean something only where there is an object.
    objectness = theirs[:, 4].sigmoid()
    cells = (objectness > 1e-3).nonzero()[:, 0]
    ours, theirs, weight = ours[cells], theirs[cells], objectness[cells, None]
    yield _Term("sigmoid", ours[:, :4], theirs[:, :4], _BOX_WEIGHT * weight)
    yield _Term("sigmoid", ours[:, 5:], theirs[:, 5:], weight)


def _distance_terms(distances: tuple[Tensor, Tensor], classes: tuple[Tensor, Tensor], bins: int) -> Iterator[_Term]:
    yield _Term("sigmoid", *classes, 1.0)
    confidence = classes[1].amax(1).sigmoid().flatten()
    cells = (confidence > 1e-3).nonzero()[:, 0]
    ours, theirs = (maps.permute(0, 2, 3, 1).reshape(-1, 4, bins)[cells].transpose(1, 2) for maps in distances)
    weight = confidence[cells, None, None]
    if bins > 1:
        yield _Term("softmax", ours, theirs, weight)
    else:
        # An error in a side costs IoU in proportion to the box's size.
        size = theirs.abs().mean(2, keepdim=True) + 0.5
        yield _Term("square", ours / size, theirs / size, _BOX_WEIGHT * weight)
