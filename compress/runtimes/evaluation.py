"""Running a model over pictures and scoring it: the one evaluator for every format and device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from compress.data.dataset import Boxes, Sample, Skipped
from compress.data.reading import readable_images
from compress.errors import InputError
from compress.formats.manifest import DEFAULT_CONFIDENCE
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


def score_against_labels(
    predictor: Predictor, samples: Sequence[Sample], class_ids: Sequence[int], skipped: Skipped
) -> Accuracy:
    if not samples:
        raise InputError("no picture to score is of a class that the model has")
    if all(isinstance(sample.truth, Boxes) and sample.truth.crowd.all() for sample in samples):
        raise InputError(f"{samples[0].path.parent}: no picture to score has a box of a class that the model has")
    scorer = predictor.task.scorer(class_ids)
    for sample, image in readable_images(samples, skipped, "Evaluating"):
        scorer.add(predictor(image, EVAL_CONFIDENCE), sample.truth)
    return scorer.result()


def agreement_confidence(original: Predictor, samples: Sequence[Sample], skipped: Skipped) -> float:
    """Above which score the original's boxes stand for labels: the usual one, or less, for a box a picture."""
    if original.spec.task != "detect":
        return DEFAULT_CONFIDENCE
    pictures = readable_images(samples, skipped, "Reading the original's boxes")
    scores = np.sort(np.concatenate([original(image, EVAL_CONFIDENCE).scores for _, image in pictures]))[::-1]
    if not len(scores):
        raise InputError(
            f"{samples[0].path.parent}: the original finds nothing in these pictures, so they could show no loss; "
            "give pictures of what it detects, and check --imgsz"
        )
    return max(min(0.999 * float(scores[: len(samples)][-1]), DEFAULT_CONFIDENCE), EVAL_CONFIDENCE)


def score_agreement(
    predictor: Predictor,
    original: Predictor,
    samples: Sequence[Sample],
    skipped: Skipped,
    confidence: float = DEFAULT_CONFIDENCE,
) -> Accuracy:
    """The usual metrics, with the original's predictions in the place of labels."""
    scorer = predictor.task.scorer(range(len(predictor.spec.classes)))
    for _, image in readable_images(samples, skipped, "Comparing"):
        scorer.add(predictor(image, EVAL_CONFIDENCE), original.task.as_truth(original(image, confidence)))
    return scorer.result()
