"""What a run does to accuracy, measured on pictures that it never learns from."""

from collections.abc import Sequence
from functools import cached_property

from compress.data.dataset import Dataset, Sample
from compress.loaders.options import AnyModel
from compress.model.model import Model
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import Predictor, agreement_confidence, score_against_labels, score_agreement
from compress.support.progress import say

Scores = dict[str, float]
_LEAST_USEFUL_SCORE = 0.02


class Judge:
    """Scores against labels where they can show a loss, and otherwise against the original's predictions."""

    def __init__(
        self, original: Model, dataset: Dataset, samples: Sequence[Sample], class_ids: Sequence[int], threads: int
    ) -> None:
        self._samples, self._class_ids, self._skipped, self._threads = samples, class_ids, dataset.skipped, threads
        self._original = self._predictor(original)
        self.metrics = self._original.task.bounded_metrics
        self.uses_labels = dataset.labelled
        self.original_scores = self.score(original)
        if self.uses_labels and max(self.original_scores.values()) < _LEAST_USEFUL_SCORE:
            say("The original scores next to nothing on these labels, so they could show no loss; measuring agreement.")
            self.uses_labels = False
            self.original_scores = self.score(original)

    def score(self, model: AnyModel) -> Scores:
        if self.uses_labels:
            accuracy = score_against_labels(self._predictor(model), self._samples, self._class_ids, self._skipped)
        else:
            accuracy = score_agreement(
                self._predictor(model), self._original, self._samples, self._skipped, self._confidence
            )
        return {key: accuracy.metrics[key] for key in self.metrics}

    def points_lost(self, scores: Scores) -> Scores:
        return {key: round(100 * (self.original_scores[key] - scores[key]), 9) for key in self.metrics}

    @cached_property
    def _confidence(self) -> float:
        return agreement_confidence(self._original, self._samples, self._skipped)

    def _predictor(self, model: AnyModel) -> Predictor:
        return Predictor(start_runtime(model, self._threads), model.spec)
