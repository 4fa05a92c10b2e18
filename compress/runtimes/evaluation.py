"""Running a model over pictures and scoring it: the one evaluator for every format and device."""

from collections.abc import Iterable, Sequence
from typing import Any

from PIL import Image

from compress.data.dataset import Boxes, Sample, Skipped
from compress.data.reading import readable_images
from compress.errors import InputError
from compress.model.spec import Spec
from compress.runtimes import Runtime
from compress.tasks import task_for
from compress.tasks.base import Accuracy
from compress.tasks.preprocess import prepare

EVAL_CONFIDENCE = 0.002


class Predictor:
    def __init__(self, runtime: Runtime, spec: Spec) -> None:
        self.runtime, self.spec, self.task = runtime, spec, task_for(spec)

    def __call__(self, image: Image.Image, confidence: float) -> Any:
        pixels, placement = prepare(image, self.spec)
        return self.task.decode(self.runtime(pixels), placement, confidence)


def check_labels(samples: Sequence[Sample]) -> None:
    if not samples:
        raise InputError("no picture to score is of a class that the model has")
    if all(isinstance(sample.truth, Boxes) and sample.truth.crowd.all() for sample in samples):
        raise InputError(f"{samples[0].path.parent}: no picture to score has a box of a class that the model has")


def score_against_labels(
    predictor: Predictor, samples: Sequence[Sample], class_ids: Sequence[int], skipped: Skipped
) -> Accuracy:
    check_labels(samples)
    images = readable_images(samples, skipped, "Evaluating")
    return score_predictions(predictor.spec, ((s, predictor(image, EVAL_CONFIDENCE)) for s, image in images), class_ids)


def score_predictions(spec: Spec, predictions: Iterable[tuple[Sample, Any]], class_ids: Sequence[int]) -> Accuracy:
    scorer = task_for(spec).scorer(class_ids)
    for sample, prediction in predictions:
        scorer.add(prediction, sample.truth)
    return scorer.result()
