"""What a student learns from: views of the pictures, each with the teacher's answer and perhaps its labels."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from compress.data.dataset import Sample, Skipped
from compress.model.graph import Array
from compress.model.model import Model
from compress.model.network import Network
from compress.model.spec import Spec
from compress.training.augment import draw_view
from compress.training.hardware import mixed_precision, place_network, to_input
from compress.training.labelled import Truth, truth_of
from compress.training.pictures import Pictures
from compress.training.recipe import Augmentation
from compress.training.regridding import restate, teacher_size
from compress.training.views import PicturePool, Views

_MEMORY_BYTES = 400e6
_USES = 4
_AUGMENTATION = Augmentation(
    mosaic=0.5, scale=0.35, shift=0.1, flip_horizontal=0.5, hue=0.01, saturation=0.3, value=0.25
)


class _Lesson(NamedTuple):
    view: Array
    answers: list[Tensor]  # channels last, as the student's outputs are
    truth: Truth | None


class Lessons:
    """Each lesson is used several times, since asking the teacher is the slow part."""

    def __init__(
        self, teacher: Model, student: Spec, pictures: PicturePool, labelled: Sequence[Sample], seed: Sequence[int]
    ) -> None:
        self._teacher, self._student = place_network(teacher.graph), student
        self._spec = teacher.spec.resized(teacher_size(student, teacher.spec), "the original")
        self._views, self._random = Views(pictures, self._spec, seed), np.random.default_rng(seed)
        self._labelled = Pictures(labelled, self._spec, Skipped(), _MEMORY_BYTES)
        self._labelled_share = len(labelled) / len(pictures.paths)
        self._kept: deque[_Lesson] = deque()
        self._served = 0

    def batch(self, count: int) -> tuple[Tensor, list[Tensor], list[Truth | None]]:
        """The student's input, the teacher's answers and the labels."""
        if self._served % _USES == 0 or len(self._kept) < 8 * count:
            lessons = self._ask_teacher(count)
        else:
            lessons = [self._kept[i] for i in self._random.choice(len(self._kept), count, replace=False)]
        self._served += 1
        views, answers, truths = zip(*lessons, strict=True)
        stacked = [torch.stack(own).movedim(-1, 1) for own in zip(*answers, strict=True)]
        return to_input(np.stack(views), self._spec.preprocessing), stacked, list(truths)

    def _ask_teacher(self, count: int) -> list[_Lesson]:
        views, truths = self._draw(count)
        with torch.no_grad(), mixed_precision():
            outputs = answers_of(self._teacher, to_input(views, self._spec.preprocessing), self._spec)
        outputs = restate(outputs, self._spec, self._student)
        if self._student.input_size != self._spec.input_size:
            smooth = self._spec.preprocessing.interpolation != "bilinear"
            planes = torch.from_numpy(views).permute(0, 3, 1, 2)
            planes = F.interpolate(planes, self._student.input_size, mode="bilinear", antialias=smooth)
            views = planes.permute(0, 2, 3, 1).numpy()
        lessons = [
            _Lesson(view, [output[index].movedim(0, -1) for output in outputs], truths[index])
            for index, view in enumerate(views)
        ]
        lesson_bytes = views[0].nbytes + sum(output[0].nbytes for output in outputs)
        self._kept.extend(lessons)
        while len(self._kept) > max(_MEMORY_BYTES / lesson_bytes, 8 * count):
            self._kept.popleft()
        return lessons

    def _draw(self, count: int) -> tuple[Array, Sequence[Truth | None]]:
        if self._random.random() >= self._labelled_share:
            return self._views.batch(count), [None] * count
        indices = self._random.integers(len(self._labelled), size=count).tolist()
        views = [draw_view(self._labelled, index, self._spec, _AUGMENTATION, self._random) for index in indices]
        shrink = np.divide(self._student.input_size, self._spec.input_size)[::-1].tolist() * 2
        truths = [(corners * corners.new_tensor(shrink), ids) for corners, ids in map(truth_of, views)]
        return np.stack([view.pixels for view in views]), truths


def answers_of(network: Network, images: Tensor, spec: Spec) -> list[Tensor]:
    """The outputs. A classifier that ends by averaging also gives its logits at each position, which teach more."""
    graph = network.graph
    head = graph[graph.outputs[0]]
    if spec.task == "classify" and head.op == "linear" and graph[head.inputs[0]].op == "flatten":
        pool = graph[graph[head.inputs[0]].inputs[0]]
        if pool.op == "global_avg_pool":
            logits, features = network.trace(images, [head.name, pool.inputs[0]])
            return [logits, network.layers[head.name](features.movedim(1, -1)).movedim(-1, 1)]
    return network(images)
