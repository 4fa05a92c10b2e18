import pytest
import torch

from compress.model.spec import AnchorHead, DistanceHead, LogitsHead, RawHead
from compress.training.losses import distillation_loss, sensitivity_probe

HEADS = {
    "anchors": (AnchorHead(strides=(8,), anchors=(((4, 4), (8, 8)),)), [(2, 14, 3, 3)]),
    "bins": (DistanceHead(strides=(8,), bins=4), [(2, 16, 3, 3), (2, 3, 3, 3)]),
    "distances": (DistanceHead(strides=(8,), bins=1), [(2, 4, 3, 3), (2, 3, 3, 3)]),
    "logits": (LogitsHead(), [(2, 7)]),
    "raw": (RawHead(), [(2, 5, 3, 3), (2, 4)]),
}


@pytest.mark.parametrize("kind", HEADS)
def test_the_loss_vanishes_at_the_teacher_and_the_probe_measures_its_curvature(kind):
    head, shapes = HEADS[kind]
    random = torch.Generator().manual_seed(0)
    teacher = [torch.randn(shape, generator=random) for shape in shapes]
    nudges = [0.05 * torch.randn(shape, generator=random) for shape in shapes]
    assert distillation_loss(teacher, teacher, head).abs() < 1e-5

    outputs = [output.clone().requires_grad_() for output in teacher]
    squares = []
    for _ in range(400):
        gradients = torch.autograd.grad(sensitivity_probe(outputs, head, random), outputs)
        squares.append(sum((gradient * nudge).sum() for gradient, nudge in zip(gradients, nudges, strict=True)) ** 2)
    predicted = torch.stack(squares).mean() / 2 / len(teacher[0])
    actual = distillation_loss([output + nudge for output, nudge in zip(teacher, nudges, strict=True)], teacher, head)
    assert predicted == pytest.approx(actual, rel=0.25)
