"""Heads that give a softmax over the background and the classes, and offsets from a reference box."""

import math
from collections.abc import Sequence

import numpy as np

from compress.model.graph import Array
from compress.model.spec import DefaultBoxHead, ProposalHead, Size, Spec
from compress.tasks.boxes import Detections, softmax, suppress
from compress.tasks.detect import Detect
from compress.tasks.preprocess import Placement

OFFSET_SCALES = (10.0, 10.0, 5.0, 5.0)  # of x, y, width and height, in SSD and in Faster R-CNN's second stage
_MOST_GROWTH = math.log(1000 / 16)
_MOST_CANDIDATES = 10_000
_SMALLEST_SIDE = 1e-2


class OffsetDetect(Detect):
    """Unlike a YOLO's, one reference box may give a detection for each class."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._classes = spec, spec.classes
        self._default_boxes: Array | None = None

    def decode(self, outputs: Sequence[Array], placement: Placement, confidence: float) -> Detections:
        references, logits, offsets = self._tables(outputs)
        probabilities = softmax(logits)[:, 1:]
        rows, class_ids = np.nonzero(probabilities > confidence)
        if len(rows) > _MOST_CANDIDATES:
            best = np.argpartition(-probabilities[rows, class_ids], _MOST_CANDIDATES)[:_MOST_CANDIDATES]
            rows, class_ids = rows[best], class_ids[best]
        scores = probabilities[rows, class_ids]
        own_offsets = offsets[rows] if offsets.ndim == 2 else offsets[rows, class_ids + 1]
        corners = apply_offsets(references[rows], own_offsets / np.float32(OFFSET_SCALES), self._spec.input_size)
        [solid] = np.nonzero(has_area(corners, _SMALLEST_SIDE))
        kept = solid[suppress(corners[solid], scores[solid], class_ids[solid])]
        return Detections(placement.to_picture(corners[kept]), scores[kept], class_ids[kept], placement.picture)

    def _tables(self, outputs: Sequence[Array]) -> Sequence[Array]:
        """A row for each reference box: its corners, its logits, and its offsets, which may be by class."""
        head = self._spec.head
        if isinstance(head, ProposalHead):
            return outputs
        assert isinstance(head, DefaultBoxHead)
        if self._default_boxes is None:
            self._default_boxes = default_boxes(head, [output.shape[1:] for output in outputs[::2]])
        logits = np.concatenate([as_rows(output, 1 + len(self._classes)) for output in outputs[1::2]])
        return self._default_boxes, logits, np.concatenate([as_rows(output, 4) for output in outputs[::2]])


def as_rows(output: Array, columns: int) -> Array:
    """From a map of (boxes x columns, height, width), in the order of `box_grid`."""
    return output.transpose(1, 2, 0).reshape(-1, columns)


def box_grid(
    grid: Sequence[int], step: tuple[float, float], sides: Sequence[tuple[float, float]], shift: float
) -> Array:
    """The corners of boxes with these widths and heights at each cell: by row, then column, then box."""
    centres = (np.indices((grid[0], grid[1]))[::-1].reshape(2, -1).T[:, None] + shift) * step
    halves = np.array(sides) / 2
    return np.concatenate([centres - halves, centres + halves], 2, dtype=np.float32).reshape(-1, 4)


def default_boxes(head: DefaultBoxHead, grids: Sequence[Sequence[int]]) -> Array:
    return np.concatenate([box_grid(*level, shift=0.5) for level in zip(grids, head.steps, head.boxes, strict=True)])


def apply_offsets(references: Array, offsets: Array, input_size: Size) -> Array:
    """Corners within the input, from shifts in units of the reference's sides and the logarithms of its growth."""
    sides = references[:, 2:] - references[:, :2]
    centres = references[:, :2] + sides * (0.5 + offsets[:, :2])
    halves = sides / 2 * np.exp(np.minimum(offsets[:, 2:], _MOST_GROWTH))
    return np.concatenate([centres - halves, centres + halves], 1).clip(0, np.array(input_size[::-1] * 2, np.float32))


def has_area(corners: Array, smallest_side: float) -> Array:
    return (corners[:, 2:] - corners[:, :2]).min(1) >= smallest_side
