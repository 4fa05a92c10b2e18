"""Teaching a changed network to answer as the original does."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.graph import Array
from compress.model.model import Model
from compress.model.network import Network
from compress.model.spec import Spec
from compress.training.hardware import mixed_precision, place_network, to_input
from compress.training.loop import train
from compress.training.losses import distillation_loss
from compress.training.ranks import rank
from compress.training.regridding import restate, teacher_size
from compress.training.views import PicturePool, Views

_MEMORY_BYTES = 400e6
_USES = 4


class _Lessons:
    """Views with the teacher's answers. Each is used several times, since asking the teacher is the slow part."""

    def __init__(self, teacher: Model, student: Spec, pictures: PicturePool, batch: int, seed: Sequence[int]) -> None:
        self._teacher, self._student, self._batch = place_network(teacher.graph), student, batch
        self._spec = teacher.spec.resized(teacher_size(student, teacher.spec), "the original")
        self._views, self._random = Views(pictures, self._spec, seed), np.random.default_rng(seed)
        self._kept: deque[tuple[Array, list[Tensor]]] = deque()
        self._served = 0

    def next(self) -> tuple[Tensor, list[Tensor]]:
        if self._served % _USES == 0 or len(self._kept) < 8 * self._batch:
            lessons = self._ask_teacher()
        else:
            lessons = [self._kept[i] for i in self._random.choice(len(self._kept), self._batch, replace=False)]
        self._served += 1
        # Kept channels-last, as the student's outputs are.
        answers = [torch.stack(own).movedim(-1, 1) for own in zip(*(answer for _, answer in lessons), strict=True)]
        return to_input(np.stack([view for view, _ in lessons]), self._spec.preprocessing), answers

    def _ask_teacher(self) -> list[tuple[Array, list[Tensor]]]:
        views = self._views.batch(self._batch)
        with torch.no_grad(), mixed_precision():
            outputs = _answers(self._teacher, to_input(views, self._spec.preprocessing), self._spec)
        outputs = restate(outputs, self._spec, self._student)
        if self._student.input_size != self._spec.input_size:
            smooth = self._spec.preprocessing.interpolation != "bilinear"
            planes = torch.from_numpy(views).permute(0, 3, 1, 2)
            planes = F.interpolate(planes, self._student.input_size, mode="bilinear", antialias=smooth)
            views = planes.permute(0, 2, 3, 1).numpy()
        lessons = [(view, [output[index].movedim(0, -1) for output in outputs]) for index, view in enumerate(views)]
        lesson_bytes = views[0].nbytes + sum(output[0].nbytes for output in outputs)
        self._kept.extend(lessons)
        while len(self._kept) > max(_MEMORY_BYTES / lesson_bytes, 8 * self._batch):
            self._kept.popleft()
        return lessons


def _answers(network: Network, images: Tensor, spec: Spec) -> list[Tensor]:
    """The outputs. A classifier that ends by averaging also gives its logits at each position, which teach more."""
    graph = network.graph
    head = graph[graph.outputs[0]]
    if spec.task == "classify" and head.op == "linear" and graph[head.inputs[0]].op == "flatten":
        pool = graph[graph[head.inputs[0]].inputs[0]]
        if pool.op == "global_avg_pool":
            logits, features = network.trace(images, [head.name, pool.inputs[0]])
            return [logits, network.layers[head.name](features.movedim(1, -1)).movedim(-1, 1)]
    return network(images)


def distil(
    student: Model, teacher: Model, pictures: PicturePool, rate: float, batch: int, steps: int, seconds: float, seed: int
) -> tuple[Model, int]:
    """The trained student, and the steps taken. Each of torchrun's processes draws views of its own."""
    lessons = _Lessons(teacher, student.spec, pictures, batch, (seed, rank()))
    network = place_network(student.graph)

    def batch_loss() -> Tensor:
        images, answers = lessons.next()
        with mixed_precision():
            outputs = _answers(network, images, student.spec)
        return distillation_loss(outputs, answers, student.spec.head)

    taken = train(network, batch_loss, rate=rate, steps=steps, seconds=seconds, label="Distilling")
    return student.with_graph(network.to_graph()), taken
