"""The step between a two-stage detector's networks: choosing regions, and pooling the features under each."""

from collections.abc import Sequence

import numpy as np

from compress.model.graph import Array
from compress.model.spec import ProposalHead, Size
from compress.tasks.boxes import suppress
from compress.tasks.offsets import apply_offsets, as_rows, box_grid, has_area

SAMPLES_A_BIN = 2  # each way
_SMALLEST_SIDE = 1e-3


def anchor_boxes(head: ProposalHead, grid: Sequence[int]) -> Array:
    return box_grid(grid, (head.stride, head.stride), head.anchors, shift=0)


def propose(objectness: Array, offsets: Array, head: ProposalHead, input_size: Size) -> Array:
    """Corners in input pixels, best first."""
    scores = as_rows(objectness, 1)[:, 0]
    best = np.argsort(-scores, kind="stable")[: head.candidates]
    corners = apply_offsets(anchor_boxes(head, objectness.shape[1:])[best], as_rows(offsets, 4)[best], input_size)
    solid = has_area(corners, _SMALLEST_SIDE)
    corners, scores = corners[solid], scores[best][solid]
    return corners[suppress(corners, scores, np.zeros(len(scores)), head.nms_iou, head.proposals)]


def pool_regions(features: Array, corners: Array, head: ProposalHead) -> Array:
    """RoIAlign, as (channels, pooled, pooled, proposals). Where regions are fewer, zeros fill the rest."""
    channels, height, width = features.shape
    cells = np.ascontiguousarray(features.transpose(1, 2, 0))
    # Bilinear sampling is separable, so a region is two small matrix products.
    down = _bin_weights(corners[:, 1] / head.stride, corners[:, 3] / head.stride, height, head.pooled)
    across = _bin_weights(corners[:, 0] / head.stride, corners[:, 2] / head.stride, width, head.pooled)
    pooled = np.zeros((head.proposals, head.pooled, head.pooled, channels), np.float32)
    for region, rows, columns, by_row, by_column in zip(
        pooled, _spans(down), _spans(across), down, across, strict=False
    ):
        under = cells[rows, columns]
        strips = by_row[:, rows] @ under.reshape(len(under), -1)
        region[:] = by_column[:, columns] @ strips.reshape(head.pooled, -1, channels)
    return np.ascontiguousarray(pooled.transpose(3, 1, 2, 0))


def _bin_weights(starts: Array, stops: Array, cells: int, bins: int) -> Array:
    """Along one axis, each cell's share in each bin of each region."""
    fractions = (np.arange(bins * SAMPLES_A_BIN, dtype=np.float32) + 0.5) / (bins * SAMPLES_A_BIN)
    samples = (starts[:, None] + np.maximum(stops - starts, 1)[:, None] * fractions)[..., None]
    shares = np.maximum(1 - np.abs(samples.clip(0, cells - 1) - np.arange(cells, dtype=np.float32)), 0)
    return (shares * (samples <= cells)).reshape(len(starts), bins, SAMPLES_A_BIN, cells).mean(2)


def _spans(weights: Array) -> list[slice]:
    used = weights.any(1)
    return list(map(slice, used.argmax(1), used.shape[1] - used[:, ::-1].argmax(1)))
