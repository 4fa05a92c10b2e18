"""How far a change in accuracy could be the luck of the pictures: a paired bootstrap.

A resample is a weight for each picture, the number of times it was drawn, so boxes are matched only once.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from compress.data.dataset import Boxes
from compress.errors import InputError
from compress.model.graph import Array
from compress.tasks.base import RECALL_STEPS, Task
from compress.tasks.boxes import Detections
from compress.tasks.matching import NO_BOXES, match_boxes

RESAMPLES = 1000
_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
_VALUES_AT_ONCE = 2**18


def paired_interval(
    task: Task,
    class_ids: Sequence[int],
    truths: Sequence[Any],
    before: Sequence[Any],
    after: Sequence[Any],
    seed: int = 0,
) -> dict[str, tuple[float, float]]:
    """For each bounded metric, the 95 % interval of `after` minus `before`, in points."""
    if not truths:
        raise InputError("an interval needs at least one picture")
    generator, count = np.random.default_rng(seed), len(truths)
    weights = np.empty((count, RESAMPLES), np.int32)
    for column in weights.T:
        column[:] = np.bincount(generator.integers(count, size=count), minlength=count)
    old, new = (weighted_scores(task, class_ids, truths, predictions, weights) for predictions in (before, after))
    # A resample without any labelled box has no mAP.
    bounds = {key: np.nanpercentile(100 * (new[key] - old[key]), [2.5, 97.5]) for key in task.bounded_metrics}
    return {key: (float(low), float(high)) for key, (low, high) in bounds.items()}


def weighted_scores(
    task: Task, class_ids: Sequence[int], truths: Sequence[Any], predictions: Sequence[Any], weights: Array
) -> dict[str, Array]:
    """What the scorer gives if each picture is added as often as its row of `weights` says, for each column."""
    if isinstance(truths[0], Boxes):
        precisions = _mean_average_precision(class_ids, truths, predictions, weights)
        return {"map50": precisions[0], "map50_95": precisions.mean(0)}
    if "top1" in task.bounded_metrics:
        right = np.array([found.argmax() == truth for found, truth in zip(predictions, truths, strict=True)])
        return {"top1": weights[right].sum(0) / weights.sum(0)}
    outputs = zip(zip(*truths, strict=True), zip(*predictions, strict=True), strict=True)
    worst = np.max([_unexplained(originals, ours, weights) for originals, ours in outputs], 0)
    return {"output_agreement": np.clip(1 - worst, 0, 1)}


def _mean_average_precision(
    class_ids: Sequence[int], truths: Sequence[Boxes], predictions: Sequence[Detections], weights: Array
) -> Array:
    """By IoU threshold and resample, over the classes that have boxes in that resample."""
    matches = [match_boxes(found, truth, _IOU_THRESHOLDS) for found, truth in zip(predictions, truths, strict=True)]
    hits, ignored = (np.concatenate(parts) for parts in zip(*matches, strict=True))
    pictures, classes = _flatten([found.class_ids for found in predictions])
    label_pictures, label_classes = _flatten([truth.class_ids[~truth.crowd] for truth in truths])
    best_first = np.argsort(-np.concatenate([found.scores for found in predictions]), kind="stable")
    labelled = np.intersect1d(class_ids, label_classes)
    if not len(labelled):
        raise InputError(NO_BOXES)
    total, classes_present = np.zeros((len(_IOU_THRESHOLDS), weights.shape[1])), np.zeros(weights.shape[1])
    for class_id in labelled:
        own = best_first[classes[best_first] == class_id]
        showing, counts = np.unique(label_pictures[label_classes == class_id], return_counts=True)
        boxes = counts @ weights[showing]
        total += _average_precision(pictures[own], hits[own], ignored[own], boxes, weights) * (boxes > 0)
        classes_present += boxes > 0
    return total / np.where(classes_present > 0, classes_present, np.nan)


def _average_precision(pictures: Array, hits: Array, ignored: Array, boxes: Array, weights: Array) -> Array:
    """One class's AP by IoU threshold and resample, from its detections, best first."""
    result = np.zeros((hits.shape[1], len(boxes)))
    # Precision is only read at hits, so the false alarms between two of them are summed in one sparse product.
    ranks = np.flatnonzero((hits | ignored).any(1))
    if not len(ranks):
        return result
    shape = len(ranks), len(weights)
    stretches = csr_array((np.ones(ranks[-1] + 1, np.int32), pictures[: ranks[-1] + 1], np.r_[0, ranks + 1]), shape)
    pictures, hits, ignored = pictures[ranks], hits[ranks], ignored[ranks]
    step = max(1, _VALUES_AT_ONCE // len(ranks))
    for start, stop in pairwise([*range(0, len(boxes), step), len(boxes)]):
        some = np.ascontiguousarray(weights[:, start:stop])
        seen = (stretches @ some).cumsum(0, dtype=np.int32)
        totals, which = np.unique(np.maximum(boxes[start:stop], 1), return_inverse=True)
        # For each number of labelled boxes and of hits, how many of COCO's recall steps are reached.
        reached = np.searchsorted(RECALL_STEPS, np.arange(totals[-1] + 1) / totals[:, None], "right").astype(np.int8)
        for level, (hit, neutral) in enumerate(zip(hits.T, ignored.T, strict=True)):
            found, counted = some[pictures[hit]].cumsum(0, dtype=np.int32), seen[hit]
            if neutral.any():
                passed_over = np.insert(some[pictures[neutral]].cumsum(0), 0, 0, axis=0)
                counted = counted - passed_over[neutral.cumsum()[hit]]
            best_ahead = np.maximum.accumulate((found / np.maximum(counted, 1))[::-1])[::-1]
            steps = reached.take(found + which * reached.shape[1])
            steps[1:] -= steps[:-1].copy()
            result[level, start:stop] = (best_ahead * steps).sum(0) / len(RECALL_STEPS)
    return result


def _unexplained(originals: Sequence[Array], ours: Sequence[Array], weights: Array) -> Array:
    """One output's squared error over its variance from picture to picture, by resample."""
    errors = np.array([np.square(a - b, dtype=np.float64).sum() for a, b in zip(ours, originals, strict=True)])
    drawn, spread = weights.T.astype(np.float64), np.zeros(weights.shape[1])
    flat, step = [output.reshape(-1) for output in originals], max(1, 8 * _VALUES_AT_ONCE // max(weights.shape))
    for start in range(0, len(flat[0]), step):
        values = np.array([output[start : start + step] for output in flat], np.float64)
        values -= values.mean(0)
        spread += drawn @ np.square(values).sum(1) - np.square(drawn @ values).sum(1) / drawn.sum(1)
    return drawn @ errors / np.maximum(spread, 1e-12)


def _flatten(by_picture: Sequence[Array]) -> tuple[Array, Array]:
    """Each value's picture, and the values."""
    return np.repeat(np.arange(len(by_picture)), list(map(len, by_picture))), np.concatenate(by_picture)
