"""The check that every model passes after loading and after each pass."""

import numpy as np

from compress.model.graph import GraphError
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.model.spec import AnchorHead, DistanceHead, LogitsHead, Spec


def check_model(model: Model) -> None:
    """Raise GraphError unless the weights are numbers, the graph runs, and its outputs are what the spec says."""
    for node in model.graph.nodes:
        if not all(np.isfinite(weight).all() for weight in node.weights.values()):
            raise GraphError(f"{node.name}: its weights hold NaN or infinity")
    shapes = infer_shapes(model.graph, model.spec.input_size)
    actual = [shapes[name][1:] for name in model.graph.outputs]
    expected = _expected_outputs(model.spec)
    if expected is not None and actual != expected:
        raise GraphError(f"the outputs have shapes {actual}, but the {model.spec.head.kind} head needs {expected}")


def _expected_outputs(spec: Spec) -> list[tuple[int, ...]] | None:
    head, classes = spec.head, len(spec.classes)
    if isinstance(head, LogitsHead):
        return [(classes,)]
    if not isinstance(head, AnchorHead | DistanceHead):
        return None
    grids = [tuple(side // stride for side in spec.input_size) for stride in head.strides]
    if isinstance(head, AnchorHead):
        return [(len(anchors) * (5 + classes), *grid) for anchors, grid in zip(head.anchors, grids, strict=True)]
    return [(channels, *grid) for grid in grids for channels in (4 * head.bins, classes)]
