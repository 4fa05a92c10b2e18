"""A detector with its decoding as part of the graph, for consumers that want boxes."""

from collections.abc import Sequence

import numpy as np

from compress.model.builder import GraphBuilder
from compress.model.graph import Array, GraphError
from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead, RawHead, Size


def with_decoding(model: Model) -> Model:
    """One output of (1, 4 + classes, candidates): centre x, centre y, width and height in input pixels, then scores.

    It works only at the spec's input size, and leaves thresholds and suppression to the consumer.
    """
    spec, head = model.spec, model.spec.head
    if not isinstance(head, AnchorHead | DistanceHead):
        raise GraphError("only a detector's outputs decode to boxes")
    graph = _Decoder()
    graph.nodes = {node.name: node for node in model.graph.nodes}
    if isinstance(head, AnchorHead):
        parts = graph.from_anchors(model.graph.outputs, head, spec.input_size, len(spec.classes))
    else:
        parts = graph.from_distances(model.graph.outputs, head, spec.input_size, len(spec.classes))
    output = graph.add("concat", *parts, name="output0", axis=1)
    return Model.of(graph.finish([output]), spec.model_copy(update={"head": RawHead(), "size_multiple": None}))


class _Decoder(GraphBuilder):
    """Each decoding gives centres, sizes and scores, with a column for each candidate."""

    def from_anchors(self, maps: Sequence[str], head: AnchorHead, size: Size, classes: int) -> tuple[str, str, str]:
        levels, cells, strides, sides = [], [], [], []
        for logits, stride, anchors in zip(maps, head.strides, head.anchors, strict=True):
            grid = _cells(size, stride)
            by_anchor = self.add("reshape", logits, shape=(0, len(anchors), 5 + classes, grid.shape[1]))
            by_value = self.add("transpose", by_anchor, order=(0, 2, 1, 3))
            levels.append(self.add("reshape", by_value, shape=(0, 5 + classes, len(anchors) * grid.shape[1])))
            cells.append(np.tile(grid, len(anchors)))
            strides.append(np.full_like(cells[-1], stride))
            sides.append(np.repeat(np.transpose(anchors), grid.shape[1], axis=1))
        values = self.add("sigmoid", self._joined(levels))
        shifts = self.add("scale", self._rows(values, 0, 2), factor=2.0, offset=-0.5)
        centres = self._apply("mul", self._apply("add", shifts, cells), strides)
        growth = self._rows(values, 2, 4)
        sizes = self._apply("mul", self.add("mul", growth, growth), [4 * level for level in sides])
        return centres, sizes, self.add("mul", self._rows(values, 5, 5 + classes), self._rows(values, 4, 5))

    def from_distances(self, maps: Sequence[str], head: DistanceHead, size: Size, classes: int) -> tuple[str, str, str]:
        cells = [_cells(size, stride) + 0.5 for stride in head.strides]
        strides = [np.full_like(grid, stride) for grid, stride in zip(cells, head.strides, strict=True)]
        distances, logits = (
            self._joined([self.add("reshape", level, shape=(0, rows, -1)) for level in maps[first::2]])
            for first, rows in enumerate((4 * head.bins, classes))
        )
        if head.bins > 1:
            by_side = self.add("reshape", distances, shape=(0, 4, head.bins, -1))
            shares = self.add("softmax", self.add("transpose", by_side, order=(0, 2, 1, 3)), axis=1)
            expected = self.conv(shares, np.arange(head.bins).reshape(1, -1, 1, 1), name="expected_bin")
            distances = self.add("reshape", expected, shape=(0, 4, -1))
        before, after = self._rows(distances, 0, 2), self._rows(distances, 2, 4)
        shifts = self.add("scale", self.add("sub", after, before), factor=0.5, offset=0.0)
        centres = self._apply("mul", self._apply("add", shifts, cells), strides)
        return centres, self._apply("mul", self.add("add", before, after), strides), self.add("sigmoid", logits)

    def _joined(self, levels: Sequence[str]) -> str:
        return self.add("concat", *levels, axis=2) if len(levels) > 1 else levels[0]

    def _rows(self, table: str, start: int, stop: int) -> str:
        return self.add("slice", table, axis=1, start=start, stop=stop)

    def _apply(self, op: str, table: str, levels: Sequence[Array]) -> str:
        return self.add(op, table, self.add("constant", weights={"value": np.concatenate(levels, axis=1)[None]}))


def _cells(size: Size, stride: int) -> Array:
    """The column and the row of each cell, row by row."""
    return np.indices((size[0] // stride, size[1] // stride), dtype=np.float32)[::-1].reshape(2, -1)
