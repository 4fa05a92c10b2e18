"""The check that every model passes after loading and after each pass."""

from itertools import chain, repeat

import numpy as np

from compress.model.graph import GraphError
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.model.spec import AnchorHead, DefaultBoxHead, DistanceHead, LogitsHead, ProposalHead, Spec
from compress.model.stages import REGIONS, split_stages


def check_model(model: Model) -> None:
    """Raise GraphError unless the weights are numbers, the graph runs, and its outputs are what the spec says."""
    if isinstance(model.spec.head, ProposalHead) and REGIONS not in model.graphs:
        raise GraphError("is only the first stage of a two-stage detector; give its output folder")
    actual = [shape for stage in split_stages(model).values() for shape in _output_shapes(stage)]
    expected = _expected_outputs(model.spec, actual)
    if expected is not None and actual != expected:
        raise GraphError(f"the outputs have shapes {actual}, but the {model.spec.head.kind} head needs {expected}")


def _output_shapes(model: Model) -> list[tuple[int, ...]]:
    for node in model.graph.nodes:
        if not all(np.isfinite(weight).all() for weight in node.weights.values()):
            raise GraphError(f"{node.name}: its weights hold NaN or infinity")
    shapes = infer_shapes(model.graph, model.spec.input_size)
    return [shapes[name][1:] for name in model.graph.outputs]


def _expected_outputs(spec: Spec, actual: list[tuple[int, ...]]) -> list[tuple[int, ...]] | None:
    head, classes = spec.head, len(spec.classes)
    if isinstance(head, ProposalHead):
        grid = tuple(side // head.stride for side in spec.input_size)
        maps = [(channels, *grid) for channels in (len(head.anchors), 4 * len(head.anchors), head.channels)]
        return [*maps, *((columns * (1 + classes), 1, head.proposals) for columns in (1, 4))]
    if isinstance(head, DefaultBoxHead):  # its grids follow from the graph alone
        levels = zip(head.boxes, chain(actual[::2], repeat(())), strict=False)
        return [(len(boxes) * columns, *shape[1:]) for boxes, shape in levels for columns in (4, 1 + classes)]
    if isinstance(head, LogitsHead):
        return [(classes,)]
    if not isinstance(head, AnchorHead | DistanceHead):
        return None
    grids = [tuple(side // stride for side in spec.input_size) for stride in head.strides]
    if isinstance(head, AnchorHead):
        return [(len(anchors) * (5 + classes), *grid) for anchors, grid in zip(head.anchors, grids, strict=True)]
    return [(channels, *grid) for grid in grids for channels in (4 * head.bins, classes)]
