"""Running a model over pictures and scoring it: the one evaluator for every format and device."""

from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from compress.data.dataset import Sample, Skipped
from compress.data.images import read_image
from compress.errors import InputError
from compress.model.spec import Spec
from compress.runtimes import Runtime
from compress.support.progress import progress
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
    scorer = predictor.task.scorer(class_ids)
    for sample, image in readable_images(samples, skipped, "Evaluating"):
        scorer.add(predictor(image, EVAL_CONFIDENCE), sample.truth)
    return scorer.result()


def score_agreement(predictor: Predictor, original: Predictor, samples: Sequence[Sample], skipped: Skipped) -> Accuracy:
    """The usual metrics, with the original's predictions in the place of labels."""
    scorer = predictor.task.scorer(range(len(predictor.spec.classes)))
    for _, image in readable_images(samples, skipped, "Comparing"):
        scorer.add(predictor(image, EVAL_CONFIDENCE), original.task.as_truth(original(image, EVAL_CONFIDENCE)))
    return scorer.result()


def readable_images(samples: Sequence[Sample], skipped: Skipped, label: str) -> Iterator[tuple[Sample, Image.Image]]:
    failures = 0
    for sample in progress(samples, label):
        try:
            image = read_image(sample.path)
        except InputError:
            failures += 1
            if failures == len(samples):
                raise
            skipped.add("unreadable picture", sample.path)
        else:
            yield sample, image
