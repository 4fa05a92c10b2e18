"""The Inc-YOLO of "High-Performance Plant Pest and Disease Detection Based on Model Ensemble with Inception Module
and Cluster Algorithm": YOLOv3 with an Inception module on each backbone map before fusion.
"""

from collections.abc import Mapping

from compress.zoo.layers import Layers, Map
from compress.zoo.yolov3 import darknet53, fuse_scales

# kernel: quarters of the channels
_MODULE_A = {1: 1, 3: 1, 5: 1, 7: 1}
_MODULE_B = {1: 2, 3: 1, 5: 1}


def _inception(layers: Layers, x: Map, shares: Mapping[int, int]) -> Map:
    quarter = x.channels // 4
    branches = [
        layers.conv(x if kernel == 1 else layers.conv(x, quarter), share * quarter, kernel)
        for kernel, share in shares.items()
    ]
    return layers.concat(*branches)


def inc_yolo(layers: Layers) -> list[Map]:
    stages = darknet53(layers)
    layers.section = "inception"
    modules = zip(stages, (_MODULE_A, _MODULE_A, _MODULE_B), strict=True)
    return fuse_scales(layers, [_inception(layers, x, shares) for x, shares in modules])
