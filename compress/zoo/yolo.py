"""What the YOLOs share: three scales, and the anchor head on them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from compress.model.graph import Array
from compress.model.model import Model
from compress.model.spec import AnchorHead, Size, Spec
from compress.zoo.layers import Layers, Map

# The nine COCO clusters of the YOLOv3 paper, which YOLOv5 and YOLOv7-tiny kept.
_HEAD = AnchorHead(
    strides=(8, 16, 32),
    anchors=(((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)), ((116, 90), (156, 198), (373, 326))),
)
YOLO_SPEC = Spec(classes=(), input_size=(640, 640), size_multiple=max(_HEAD.strides), head=_HEAD)
_OBJECTS_IN_A_PICTURE = 8

Body = Callable[[Layers], Sequence[Map]]  # gives the maps at strides 8, 16 and 32


def build_yolo(body: Body, classes: Sequence[str], size: Size | None, width: float, seed: int, source: str) -> Model:
    spec = YOLO_SPEC.resized(size, source).model_copy(update={"classes": tuple(classes)})
    layers = Layers(width, np.random.default_rng(seed))
    features = body(layers)
    layers.section = "head"
    outputs = []
    for x, stride, anchors in zip(features, _HEAD.strides, _HEAD.anchors, strict=True):
        bias = np.tile(_prior(len(classes), math.prod(spec.input_size) / stride**2), len(anchors))
        outputs.append(layers.bare_conv(x, len(bias), bias=bias).name)
    return Model.of(layers.builder.finish(outputs), spec)


def _prior(classes: int, cells: float) -> Array:
    """One anchor's logits before training: nearly every cell is empty, and the classes are equally likely."""
    chances = np.array([0.5] * 4 + [min(_OBJECTS_IN_A_PICTURE / cells, 0.1)] + [min(1 / classes, 0.99)] * classes)
    return np.log(chances / (1 - chances))
