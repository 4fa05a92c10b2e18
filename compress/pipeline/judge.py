"""What a change does to accuracy, on a fixed set of pictures."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from compress.data.dataset import Sample, Skipped
from compress.data.reading import readable_images
from compress.errors import InputError
from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.loaders.options import AnyModel
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor, check_labels
from compress.search.estimates import Scores
from compress.support.progress import say
from compress.tasks import task_for
from compress.tasks.boxes import Detections
from compress.tasks.matching import confident

_LEAST_USEFUL_SCORE = 0.02


@dataclass(frozen=True)
class Examination:
    scores: Scores
    predictions: Sequence[Any]  # one for each of the judge's samples; raw outputs are too large to keep


class Judge:
    """Scores against the samples' labels where they can show a loss, and otherwise against the original's answers."""

    label_credit = 0.0  # the search asks it only where there are no labels

    def __init__(
        self, original: AnyModel, samples: Sequence[Sample], class_ids: Sequence[int], skipped: Skipped, threads: int
    ) -> None:
        self._original, self._skipped, self._threads, self._task = original, skipped, threads, task_for(original.spec)
        self._is_raw = original.spec.task == "raw"
        self.samples, self.class_ids, self.uses_labels = samples, class_ids, bool(class_ids)
        if self.uses_labels:
            check_labels(samples)
        if self._is_raw:
            self.original = self.examine(original)
            return
        self.samples, answers = zip(*self._predict(original), strict=True)
        self._truths: Sequence[Any] = [sample.truth for sample in self.samples]
        if self.uses_labels and max(self._score(answers).values()) < _LEAST_USEFUL_SCORE:
            say("The original scores next to nothing on these labels, so they could show no loss; measuring agreement.")
            self.uses_labels = False
        if not self.uses_labels:
            self._truths, self.class_ids = self._as_labels(answers), range(len(original.spec.classes))
        self.original = Examination(self._score(answers), answers)

    def examine(self, model: AnyModel) -> Examination:
        if self._is_raw:
            ours, theirs = (self._predictor(each) for each in (model, self._original))
            scorer = self._task.scorer(())
            for _, image in readable_images(self.samples, self._skipped, "Comparing"):
                scorer.add(ours(image, 0), self._task.as_truth(theirs(image, 0)))
            return Examination(self._bounded(scorer.result().metrics), ())
        predictions = [prediction for _, prediction in self._predict(model)]
        return Examination(self._score(predictions), predictions)

    def score(self, model: AnyModel) -> Scores:
        return self.examine(model).scores

    def points_lost(self, scores: Scores) -> Scores:
        return {key: round(100 * (self.original.scores[key] - score), 9) for key, score in scores.items()}

    def interval(self, examination: Examination, seed: int) -> dict[str, tuple[float, float]] | None:
        """Of the change in points, at 95 %."""
        from compress.tasks.bootstrap import paired_interval

        if self._is_raw:
            return None
        before, after = self.original.predictions, examination.predictions
        return paired_interval(self._task, self.class_ids, self._truths, before, after, seed)

    def _as_labels(self, answers: Sequence[Any]) -> list[Any]:
        if self._original.spec.task == "detect":
            if not any(len(found.scores) for found in answers):
                raise InputError(
                    f"{self.samples[0].path.parent}: the original finds nothing in these pictures, so they could "
                    "show no loss; give pictures of what it detects, and check --imgsz"
                )
            confidence = agreement_confidence(answers)
            answers = [confident(found, confidence) for found in answers]
        return [self._task.as_truth(answer) for answer in answers]

    def _score(self, predictions: Sequence[Any]) -> Scores:
        scorer = self._task.scorer(self.class_ids)
        for prediction, truth in zip(predictions, self._truths, strict=True):
            scorer.add(prediction, truth)
        return self._bounded(scorer.result().metrics)

    def _bounded(self, metrics: Scores) -> Scores:
        return {key: metrics[key] for key in self._task.bounded_metrics}

    def _predict(self, model: AnyModel) -> Iterator[tuple[Sample, Any]]:
        predictor = self._predictor(model)
        for sample, image in readable_images(self.samples, self._skipped, "Evaluating"):
            yield sample, predictor(image, EVAL_CONFIDENCE)

    def _predictor(self, model: AnyModel) -> Predictor:
        return Predictor(start_runtime(model, self._threads), model.spec)


def agreement_confidence(answers: Sequence[Any]) -> float:
    """Above which score the original's boxes stand for labels: the usual one, or less, for a box a picture."""
    scores = [score for found in answers if isinstance(found, Detections) for score in found.scores.tolist()]
    return min([DEFAULT_CONFIDENCE, *heapq.nlargest(len(answers), scores)])
