"""An ensemble's boxes: weighted box fusion (Solovyev, Wang and Gabruseva, 2021), within each class."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from compress.formats.manifest import MAX_DETECTIONS
from compress.model.graph import Array
from compress.model.spec import AnchorHead, DefaultBoxHead, DistanceHead, EnsembleHead, Head, ProposalHead
from compress.tasks.base import Task
from compress.tasks.boxes import Detections
from compress.tasks.detect import Detect
from compress.tasks.preprocess import Placement, place

# A member's doubtful box still counts towards the fused score, so the threshold applies only after fusion.
_MEMBER_CONFIDENCE = 0.002


class FusedDetect(Detect):
    def __init__(self, head: EnsembleHead, classes: Sequence[str], tasks: Sequence[Task]) -> None:
        self._ensemble, self._classes, self._tasks = head, classes, tasks

    def decode(self, outputs: Sequence[Array], placement: Placement, confidence: float) -> Detections:
        """`outputs` are the members', one after another."""
        members, remaining, found = self._ensemble.members, iter(outputs), []
        for member, task in zip(members, self._tasks, strict=True):
            own = list(islice(remaining, _output_count(member.spec.head)))
            boxes = task.decode(own, place(placement.picture, member.spec), min(confidence, _MEMBER_CONFIDENCE))
            found.append(replace(boxes, class_ids=np.array(member.class_ids)[boxes.class_ids]))
        return fuse_boxes(found, [member.weight for member in members], self._ensemble.iou, confidence)


def fuse_boxes(found: Sequence[Detections], weights: Sequence[float], iou: float, confidence: float) -> Detections:
    """Strongest first, each box joins the fused box that it overlaps most, or starts a new one.

    A member has one vote in a fused box, whose score is the weighted mean over all members, the silent ones too.
    """
    shares = np.array(weights) / sum(weights)
    voters = np.repeat(np.arange(len(found)), [len(boxes.scores) for boxes in found])
    votes = np.concatenate([boxes.scores for boxes in found]) * shares[voters]
    corners = np.concatenate([boxes.corners for boxes in found])
    class_ids = np.concatenate([boxes.class_ids for boxes in found])
    # A fused box takes the row of its first vote.
    fused, scores, voted = np.zeros(corners.shape), np.zeros(len(votes)), np.zeros((len(found), len(votes)), bool)
    for index in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)]:
        [open_rows] = np.nonzero((scores > 0) & (class_ids == class_ids[index]) & ~voted[voters[index]])
        overlaps = _overlaps(fused[open_rows], corners[index])
        row = open_rows[overlaps.argmax()] if overlaps.max(initial=0) > iou else index
        scores[row] += votes[index]
        fused[row] += (corners[index] - fused[row]) * (votes[index] / scores[row])
        voted[voters[index], row] = True
    kept = np.argsort(-scores, kind="stable")[: min(int((scores > confidence).sum()), MAX_DETECTIONS)]
    return Detections(
        fused[kept].astype(np.float32), scores[kept].astype(np.float32), class_ids[kept], found[0].picture
    )


def _overlaps(boxes: Array, box: Array) -> Array:
    shared = np.maximum(np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2]), 0).prod(1)
    union = (boxes[:, 2:] - boxes[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared
    return shared / np.maximum(union, 1e-9)


def _output_count(head: Head) -> int:
    if isinstance(head, ProposalHead):
        return 3
    if isinstance(head, DefaultBoxHead):
        return 2 * len(head.steps)
    assert isinstance(head, AnchorHead | DistanceHead)
    return len(head.strides) * (1 if isinstance(head, AnchorHead) else 2)
