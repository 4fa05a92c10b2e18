"""What every task provides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from compress.model.graph import Array
from compress.tasks.preprocess import Placement

RECALL_STEPS = np.linspace(0, 1, 101)  # COCO's


@dataclass(frozen=True)
class Accuracy:
    metrics: dict[str, float]  # each from 0 to 1
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)
    # A detector's precision at each of the recall steps and IoU 0.5, by class.
    curves: dict[str, Array] = field(default_factory=dict, compare=False)


class Scorer(Protocol):
    def add(self, prediction: Any, truth: Any) -> None: ...

    def result(self) -> Accuracy: ...


class Task(Protocol):
    bounded_metrics: tuple[str, ...]  # those that --max-drop bounds

    def decode(self, outputs: Sequence[Array], placement: Placement, confidence: float) -> Any:
        """The prediction for one picture, from its outputs without the batch axis."""

    def scorer(self, class_ids: Sequence[int]) -> Scorer:
        """Scores predictions on data that covers these classes of the model."""

    def as_truth(self, prediction: Any) -> Any:
        """A prediction as a label, for measuring agreement."""
