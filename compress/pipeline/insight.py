"""Running the original and the result side by side for a run's page, in bounded time and memory."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from compress.data.dataset import Boxes, Sample, Skipped
from compress.data.images import read_header, read_image
from compress.data.reading import readable_images
from compress.devices import Device
from compress.devices.layer_times import profile_layers
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.model.difference import relative_error
from compress.model.spec import Spec
from compress.pipeline.judge import agreement_confidence
from compress.pipeline.layer_pairs import pair_layers
from compress.report.comparison import COMPRESSED, ORIGINAL, Difference, Insight
from compress.report.pictures import THUMBNAIL_SIDE, describe_prediction, thumbnail
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor
from compress.support.files import file_digest
from compress.tasks import task_for
from compress.tasks.base import Accuracy
from compress.tasks.boxes import Detections
from compress.tasks.matching import confident, overlaps

MOST_PICTURES = 500
PICTURE_SECONDS = 3.0
_FEWEST_PICTURES = 4
_PROFILE_SECONDS = 0.25
_PICTURES_SHOWN = 6
_CLASSES_SHOWN = 3
_SAME_OBJECT_IOU = 0.5
_LEAST_DIFFERENCE = 0.005


@dataclass(frozen=True)
class _Seen:
    sample: Sample
    before: Any
    after: Any
    error: float = 0.0  # stands for raw outputs, which are too large to keep

    @classmethod
    def of(cls, sample: Sample, before: Any, after: Any) -> "_Seen":
        is_raw = isinstance(before, list)
        return cls(sample, None, None, relative_error(after, before)) if is_raw else cls(sample, before, after)


def gather_insight(
    original: ExportedModel,
    result: ExportedModel,
    samples: Sequence[Sample],
    class_ids: Sequence[int],
    skipped: Skipped,
    device: Device,
    predictions: Sequence[tuple[Sample, Any, Any]] = (),
) -> Insight:
    """Layers are timed on `device`; pictures run on this machine. Without labels, the original's predictions serve.

    A caller that has scored both models can give each sample with its two predictions, so that none is left out.
    """
    before_ms, after_ms = (
        {layer["name"]: layer["ms"] for layer in profile_layers(device, model, _PROFILE_SECONDS)}
        for model in (original, result)
    )
    spec, both = original.spec, predictions or _run_both(original, result, samples, skipped, device.threads)
    seen = [_Seen.of(*each) for each in both]
    confidence = agreement_confidence([each.before for each in seen])
    return Insight(
        task=spec.task,
        layers=pair_layers(original, result, before_ms, after_ms),
        environment=device.environment(),
        accuracies=_accuracies(seen, spec, class_ids, confidence) if seen and spec.task != "raw" else {},
        differences=_largest_differences(seen, spec, confidence),
        compared=len(seen),
        offered=skipped.count_kept(samples),
    )


def _run_both(
    original: ExportedModel, result: ExportedModel, samples: Sequence[Sample], skipped: Skipped, threads: int
) -> Iterator[tuple[Sample, Any, Any]]:
    predictors = [Predictor(start_runtime(model, threads), model.spec) for model in (original, result)]
    # Shuffled, so that those reached in time stand for all: folders list one class after another.
    chosen = random.Random(0).sample(list(samples), min(len(samples), MOST_PICTURES))
    deadline = time.monotonic() + PICTURE_SECONDS
    for count, (sample, image) in enumerate(readable_images(chosen, skipped, "Comparing"), 1):
        before, after = (predictor(image, EVAL_CONFIDENCE) for predictor in predictors)
        yield sample, before, after
        if count >= _FEWEST_PICTURES and time.monotonic() > deadline:
            return


def _accuracies(seen: Sequence[_Seen], spec: Spec, class_ids: Sequence[int], confidence: float) -> dict[str, Accuracy]:
    task, truths = task_for(spec), [each.sample.truth for each in seen]
    predictions = {ORIGINAL: [each.before for each in seen], COMPRESSED: [each.after for each in seen]}
    if truths[0] is None:
        truths = [task.as_truth(_shown(found, confidence)) for found in predictions.pop(ORIGINAL)]
        class_ids = range(len(spec.classes))
    accuracies = {}
    for name, own in predictions.items():
        scorer = task.scorer(class_ids)
        for found, truth in zip(own, truths, strict=True):
            scorer.add(found, truth)
        with suppress(InputError):  # these few pictures hold no boxes
            accuracies[name] = scorer.result()
    return accuracies


def _largest_differences(seen: Sequence[_Seen], spec: Spec, confidence: float) -> list[Difference]:
    shown: dict[str, Difference] = {}  # by content, since data sets hold copies
    for amount, each in sorted(((_amount(each, spec, confidence), each) for each in seen), key=lambda item: -item[0]):
        if amount < _LEAST_DIFFERENCE or len(shown) == _PICTURES_SHOWN:
            break
        if (digest := file_digest(each.sample.path)) not in shown:
            shown[digest] = _difference(each, amount, spec, confidence)
    return list(shown.values())


def _amount(seen: _Seen, spec: Spec, confidence: float) -> float:
    if spec.task == "raw":
        return seen.error
    if spec.task == "classify":
        return float(np.abs(seen.before - seen.after).sum() / 2)
    return _score_lost(seen.before, seen.after, confidence) + _score_lost(seen.after, seen.before, confidence)


def _score_lost(ours: Detections, theirs: Detections, confidence: float) -> float:
    """How much less the other model scores each of our confident boxes, in sum."""
    ours, (height, width) = confident(ours, confidence), theirs.picture
    same = overlaps(ours, Boxes.of(theirs.corners / ([width, height] * 2), theirs.class_ids)) >= _SAME_OBJECT_IOU
    return float(np.maximum(ours.scores - (same * theirs.scores).max(1, initial=0), 0).sum())


def _shown(prediction: Any, confidence: float) -> Any:
    return confident(prediction, confidence) if isinstance(prediction, Detections) else prediction


def _difference(seen: _Seen, amount: float, spec: Spec, confidence: float) -> Difference:
    most = _CLASSES_SHOWN if spec.task == "classify" else None
    before, after = (
        [] if found is None else describe_prediction(_shown(found, confidence), spec.classes)[:most]
        for found in (seen.before, seen.after)
    )
    path = seen.sample.path
    jpeg, (size, _) = thumbnail(read_image(path, THUMBNAIL_SIDE)), read_header(path)
    return Difference(path.name, jpeg, size, _label(seen.sample, spec), before, after, amount)


def _label(sample: Sample, spec: Spec) -> str:
    if sample.truth is None or spec.task == "raw":
        return ""
    if isinstance(sample.truth, Boxes):
        counts = Counter(sample.truth.class_ids.tolist()).most_common()
        named = ", ".join(f"{count} {spec.classes[class_id]}" for class_id, count in counts[:_CLASSES_SHOWN])
        return (named + " and more" * (len(counts) > _CLASSES_SHOWN)) or "nothing"
    return spec.classes[sample.truth]
