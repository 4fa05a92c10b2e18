"""Anchors from the sizes of labelled boxes: k-means with the distance 1 - IoU (Redmon and Farhadi, 2017)."""

from itertools import islice

import numpy as np

from compress.model.graph import Array
from compress.model.spec import AnchorHead, ProposalHead

Anchored = AnchorHead | ProposalHead
REACH = 4.0  # an anchor head's box is at most this many times its anchor
SWEPT_COUNTS = range(2, 21)
_MOST_BOXES = 5000
_STARTS, _ROUNDS = 3, 40
_WORTH_CHANGING = 0.02  # of the boxes, newly within reach


def cluster_anchors(sizes: Array, k: int, seed: int) -> Array:
    """`k` widths and heights for boxes of these sizes, shaped (k, 2), the smallest first."""
    random, sizes = np.random.default_rng(seed), np.asarray(sizes, np.float32)
    if len(sizes) > _MOST_BOXES:
        sizes = random.choice(sizes, _MOST_BOXES, replace=False)
    tries = [_settled(sizes, _spread_out(sizes, k, random)) for _ in range(_STARTS)]
    best = max(tries, key=lambda anchors: mean_iou(sizes, anchors))
    return best[np.argsort(best.prod(1), kind="stable")].astype(np.float64)


def mean_iou(sizes: Array, anchors: Array) -> float:
    """Of each box with its best anchor, their centres together."""
    return float(_overlaps(sizes, anchors).max(0).mean())


def sweep(sizes: Array, seed: int) -> dict[int, float]:
    """The mean IoU that each number of anchors reaches."""
    return {k: mean_iou(sizes, cluster_anchors(sizes, k, seed)) for k in SWEPT_COUNTS}


def anchor_sizes(head: Anchored) -> Array:
    return np.array(head.anchors) if isinstance(head, ProposalHead) else np.concatenate(head.anchors)


def clustered_head(head: Anchored, sizes: Array, seed: int) -> Anchored:
    """Each new anchor takes the place of the old one of the same rank in area."""
    old = anchor_sizes(head)
    ranks = np.argsort(np.argsort(old.prod(1), kind="stable"))
    new = map(tuple, cluster_anchors(sizes, len(old), seed)[ranks].round(2).tolist())
    if isinstance(head, ProposalHead):
        return head.model_copy(update={"anchors": tuple(new)})
    return head.model_copy(update={"anchors": tuple(tuple(islice(new, len(level))) for level in head.anchors)})


def reaches_more(new: Anchored, old: Anchored, sizes: Array) -> bool:
    """Whether the new anchors are worth unsettling a trained head for."""

    def reached(head: Anchored) -> float:
        return float((np.abs(np.log(sizes[:, None] / anchor_sizes(head))).max(2).min(1) < np.log(REACH)).mean())

    return reached(new) > reached(old) + _WORTH_CHANGING


def _overlaps(sizes: Array, anchors: Array) -> Array:
    """Anchors by boxes."""
    (widths, heights), (anchor_widths, anchor_heights) = np.ascontiguousarray(sizes.T), anchors.T[..., None]
    shared = np.minimum(widths, anchor_widths) * np.minimum(heights, anchor_heights)
    return shared / (widths * heights + anchor_widths * anchor_heights - shared)


def _spread_out(sizes: Array, k: int, random: np.random.Generator) -> Array:
    """The start of k-means++: each next centre is a box far from those so far."""
    centres, distances = [], np.ones(len(sizes))
    for _ in range(k):
        chances = distances**2 + 1e-12
        centres.append(random.choice(sizes, p=chances / chances.sum()))
        distances = np.minimum(distances, 1 - _overlaps(sizes, centres[-1][None])[0])
    return np.array(centres)


def _settled(sizes: Array, centres: Array) -> Array:
    logarithms = np.log(sizes).T  # IoU depends on ratios, so a cluster's centre is its geometric mean
    for _ in range(_ROUNDS):
        nearest = _overlaps(sizes, centres).argmax(0)
        counts = np.bincount(nearest, minlength=len(centres))[:, None]
        sums = np.stack([np.bincount(nearest, side, len(centres)) for side in logarithms], 1)
        previous, centres = centres, np.where(counts, np.exp(sums / counts.clip(1)), centres).astype(np.float32)
        if np.allclose(previous, centres, rtol=2e-3):
            break
    return centres
