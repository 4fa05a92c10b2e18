"""Classification: probabilities, top-1 and top-5."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from compress.model.graph import Array
from compress.tasks.base import Accuracy
from compress.tasks.boxes import softmax
from compress.tasks.preprocess import Placement


class Classify:
    bounded_metrics: tuple[str, ...] = ("top1",)

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes

    def decode(self, outputs: Sequence[Array], placement: Placement, confidence: float) -> Array:
        """The probability of every class."""
        return softmax(outputs[0].reshape(-1).astype(np.float64))

    def scorer(self, class_ids: Sequence[int]) -> "ClassScorer":
        return ClassScorer(self._classes, class_ids)

    def as_truth(self, prediction: Array) -> int:
        return int(prediction.argmax())


class ClassScorer:
    """The model chooses among all its classes; where the data covers fewer, also among those alone."""

    def __init__(self, classes: Sequence[str], class_ids: Sequence[int]) -> None:
        self._classes, self._covered = classes, np.array(class_ids)
        self._seen: Counter[int] = Counter()
        self._right: Counter[int] = Counter()
        self._in_top_five = self._right_among_covered = 0

    def add(self, prediction: Array, truth: int) -> None:
        ranking = np.argsort(-prediction, kind="stable")
        self._seen[truth] += 1
        self._right[truth] += int(ranking[0] == truth)
        self._in_top_five += int(truth in ranking[:5])
        self._right_among_covered += int(self._covered[prediction[self._covered].argmax()] == truth)

    def result(self) -> Accuracy:
        total = self._seen.total()
        metrics = {"top1": self._right.total() / total, "top5": self._in_top_five / total}
        if len(self._covered) < len(self._classes):
            metrics["top1_among_data_classes"] = self._right_among_covered / total
        per_class = {self._classes[i]: {"top1": self._right[i] / self._seen[i]} for i in sorted(self._seen)}
        return Accuracy(metrics, per_class)
