"""Running a model over pictures and scoring it: the one evaluator for every format and device."""

from collections.abc import Sequence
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


def score_agreement(predictor: Predictor, original: Predictor, samples: Sequence[Sample], skipped: Skipped) -> Accuracy:
    """The usual metrics, with the original's predictions in the place of labels."""
    scorer = predictor.task.scorer(range(len(predictor.spec.classes)))
    found_nothing = True
    for _, image in readable_images(samples, skipped, "Comparing"):
        truth = original.task.as_truth(original(image, EVAL_CONFIDENCE))
        found_nothing &= isinstance(truth, Boxes) and not len(truth.class_ids)
        scorer.add(predictor(image, EVAL_CONFIDENCE), truth)
    if found_nothing:
        raise InputError(
            f"{samples[0].path.parent}: the original finds nothing in these pictures, so they could show no loss; "
            "give pictures of what it detects, and check --imgsz"
        )
    return scorer.result()
