"""Teaching a changed network to answer as the original does."""

import numpy as np
import torch
from torch import Tensor

from compress.model.graph import Array
from compress.model.model import Model
from compress.model.network import Network
from compress.training.hardware import mixed_precision, place_network, to_input
from compress.training.loop import train
from compress.training.losses import distillation_loss
from compress.training.views import Views

_MEMORY_BYTES = 400e6
_USES = 3


class _Lessons:
    """Views with the teacher's answers. Each is used several times, since asking the teacher is the slow part."""

    def __init__(self, teacher: Model, views: Views, batch: int, seed: int) -> None:
        self._teacher, self._settings = place_network(teacher.graph), teacher.spec.preprocessing
        self._views, self._batch = views, batch
        self._head_kind = teacher.spec.head.kind
        self._random = np.random.default_rng(seed)
        self._kept: list[tuple[Array, list[Tensor]]] = []
        self._served = 0

    def next(self) -> tuple[Tensor, list[Tensor]]:
        if self._served % _USES == 0 or len(self._kept) < 8 * self._batch:
            lessons = self._ask_teacher()
        else:
            lessons = [self._kept[i] for i in self._random.choice(len(self._kept), self._batch, replace=False)]
        self._served += 1
        answers = [torch.stack(outputs) for outputs in zip(*(answer for _, answer in lessons), strict=True)]
        return to_input(np.stack([view for view, _ in lessons]), self._settings), answers

    def _ask_teacher(self) -> list[tuple[Array, list[Tensor]]]:
        views = self._views.batch(self._batch)
        with torch.no_grad(), mixed_precision():
            outputs = _answers(self._teacher, to_input(views, self._settings), self._head_kind)
        lessons = [(view, [output[index] for output in outputs]) for index, view in enumerate(views)]
        lesson_bytes = views[0].nbytes + sum(output[0].nbytes for output in outputs)
        room = max(int(_MEMORY_BYTES / lesson_bytes), 8 * self._batch)
        self._kept = [*self._kept, *lessons][-room:]
        return lessons


def _answers(network: Network, images: Tensor, head_kind: str) -> list[Tensor]:
    """The outputs. A classifier that ends by averaging also gives its logits at each position, which teach more."""
    graph = network.graph
    head = graph[graph.outputs[0]]
    if head_kind == "logits" and head.op == "linear" and graph[head.inputs[0]].op == "flatten":
        pool = graph[graph[head.inputs[0]].inputs[0]]
        if pool.op == "global_avg_pool":
            logits, features = network.trace(images, [head.name, pool.inputs[0]])
            return [logits, network.layers[head.name](features.flatten(2).mT)]
    return network(images)


def distil(
    student: Model, teacher: Model, views: Views, *, rate: float, batch: int, steps: int, seconds: float, seed: int
) -> tuple[Model, int]:
    """The trained student, and the steps taken."""
    lessons = _Lessons(teacher, views, batch, seed)
    network = place_network(student.graph)

    def batch_loss() -> Tensor:
        images, answers = lessons.next()
        with mixed_precision():
            outputs = _answers(network, images, student.spec.head.kind)
        return distillation_loss(outputs, answers, student.spec.head)

    taken = train(network, batch_loss, rate=rate, steps=steps, seconds=seconds, label="Distilling")
    return student.with_graph(network.to_graph()), taken
