"""Outputs of unknown meaning: all that can be measured is how well they agree with the original's."""

from collections.abc import Sequence

import numpy as np

from compress.model.graph import Array
from compress.tasks.base import Accuracy
from compress.tasks.preprocess import Placement


class Raw:
    bounded_metrics: tuple[str, ...] = ("output_agreement",)

    def decode(self, outputs: Sequence[Array], placement: Placement, confidence: float) -> list[Array]:
        return list(outputs)

    def scorer(self, class_ids: Sequence[int]) -> "OutputScorer":
        return OutputScorer()

    def as_truth(self, prediction: list[Array]) -> list[Array]:
        return prediction


class OutputScorer:
    """The share of the original outputs' variance from picture to picture that the model reproduces (R²).

    Each output is scored alone and the worst counts. What is the same in every picture earns nothing.
    """

    def __init__(self) -> None:
        self._pictures = 0
        self._means: list[Array] = []
        self._spread = self._error = np.zeros(0)

    def add(self, prediction: list[Array], truth: list[Array]) -> None:
        if not self._pictures:
            self._means = [np.zeros(output.shape) for output in truth]
            self._spread, self._error = np.zeros(len(truth)), np.zeros(len(truth))
        self._pictures += 1
        for index, (ours, original, mean) in enumerate(zip(prediction, truth, self._means, strict=True)):
            step = original - mean
            mean += step / self._pictures
            self._spread[index] += np.vdot(step, original - mean)
            self._error[index] += np.square(ours - original, dtype=np.float64).sum()

    def result(self) -> Accuracy:
        unexplained = self._error / np.maximum(self._spread, 1e-12)
        return Accuracy({"output_agreement": float(np.clip(1 - unexplained.max(), 0, 1))})
