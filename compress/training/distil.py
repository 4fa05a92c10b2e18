"""Teaching a changed network to answer as the original does."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from compress.data.dataset import Sample
from compress.model.model import Model
from compress.training.hardware import mixed_precision, place_network
from compress.training.labelled import loss_on_outputs
from compress.training.lessons import Lessons, answers_of
from compress.training.loop import train
from compress.training.losses import distillation_loss
from compress.training.ranks import rank
from compress.training.views import PicturePool


@dataclass(frozen=True)
class Course:
    pictures: PicturePool
    labelled: Sequence[Sample]  # those of the pictures whose labels are to be learnt too
    label_pull: float  # the labels' gradient at the outputs, against the teacher's
    rate: float
    batch: int
    steps: int
    seconds: float
    seed: int


class _Balance:
    """Weighs one loss against another by their gradients, since each head's losses have their own scale."""

    def __init__(self) -> None:
        self._norms, self._calls = torch.zeros(2), 0

    def weight(self, leading: Tensor, other: Tensor, outputs: Sequence[Tensor]) -> float:
        if self._calls % 10 == 0:
            gradients = (torch.autograd.grad(loss, outputs, retain_graph=True) for loss in (leading, other))
            norms = [float(torch.stack([part.float().norm() for part in parts]).norm()) for parts in gradients]
            self._norms = 0.9 * self._norms + torch.tensor(norms)
        self._calls += 1
        return float(self._norms[0] / self._norms[1].clamp(min=1e-12))


def distil(student: Model, teacher: Model, course: Course) -> tuple[Model, int]:
    """The trained student, and the steps taken. Each of torchrun's processes draws views of its own."""
    lessons = Lessons(teacher, student.spec, course.pictures, course.labelled, (course.seed, rank()))
    network, head, balance = place_network(student.graph), student.spec.head, _Balance()

    def batch_loss() -> Tensor:
        images, answers, truths = lessons.batch(course.batch)
        with mixed_precision():
            outputs = answers_of(network, images, student.spec)
        loss = distillation_loss(outputs, answers, head)
        if known := {index: truth for index, truth in enumerate(truths) if truth}:
            own = outputs if len(known) == len(truths) else [output[list(known)] for output in outputs]
            on_labels = loss_on_outputs(own, list(known.values()), head)
            weight = course.label_pull * balance.weight(loss, on_labels, outputs) * len(known) / len(truths)
            loss = loss + weight * on_labels
        return loss

    taken = train(network, batch_loss, rate=course.rate, steps=course.steps, seconds=course.seconds, label="Distilling")
    return student.with_graph(network.to_graph()), taken
