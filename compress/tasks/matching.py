"""Which of one picture's boxes find a labelled one, by COCO's rules."""

from collections.abc import Sequence

import numpy as np
from hotcoco import mask

from compress.data.dataset import Boxes
from compress.model.graph import Array
from compress.tasks.boxes import Detections

NO_BOXES = "the pictures that could be scored hold no boxes, so mAP is undefined"


def confident(found: Detections, confidence: float) -> Detections:
    kept = found.scores >= confidence
    return Detections(found.corners[kept], found.scores[kept], found.class_ids[kept], found.picture)


def corner_and_size(corners: Array) -> Array:
    corners = corners.astype(np.float64)
    return np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1)


def overlaps(found: Detections, truth: Boxes) -> Array:
    """The IoU of each found box with each labelled one; 0 between classes."""
    if not len(found.scores) or not len(truth.class_ids):
        return np.zeros((len(found.scores), len(truth.class_ids)))
    height, width = found.picture
    boxes = corner_and_size(found.corners), corner_and_size(truth.corners * ([width, height] * 2))
    ious = mask.iou(boxes[0].tolist(), boxes[1].tolist(), truth.crowd.tolist())
    return np.where(found.class_ids[:, None] == truth.class_ids, ious, 0)


def match_boxes(found: Detections, truth: Boxes, thresholds: Sequence[float]) -> tuple[Array, Array]:
    """For each box and IoU threshold: whether it is a hit, and whether it is on a crowd and so counts neither way.

    The best score takes the closest free box.
    """
    ious, least = overlaps(found, truth), np.array(thresholds)
    hits = np.zeros((len(ious), len(least)), bool)
    on_crowd = ious[:, truth.crowd].max(1, initial=0)[:, None] >= least
    ious = ious[:, ~truth.crowd][:, ::-1]  # of equally close boxes, COCO takes the last
    free, every = np.ones((len(least), ious.shape[1])), np.arange(len(least))
    for index in np.flatnonzero(ious.max(1, initial=0) >= least.min()):
        offered = ious[index] * free
        closest = offered.argmax(1)
        hits[index] = hit = offered[every, closest] >= least
        free[hit, closest[hit]] = 0
    return hits, on_crowd & ~hits
