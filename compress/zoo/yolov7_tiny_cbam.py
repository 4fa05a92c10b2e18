"""The "Improved YOLOv7-tiny" of "Deep-Learning-Based Rice Disease and Insect Pest Detection on a Mobile Phone".

Of YOLOv7-tiny's last three convolutions, two become RepConv (Ding et al., 2021), and CBAM (Woo et al., 2018) follows
the third.
"""

from dataclasses import replace

from compress.zoo.layers import Layers, Map
from compress.zoo.yolov7_tiny import neck_outputs

_REDUCTION = 16


def _rep_conv(layers: Layers, x: Map, channels: int) -> Map:
    """Two branches to train, which merge into one 3x3 convolution afterwards. YOLOv7 gives it SiLU."""
    return layers.activate(layers.add(*(layers.normalised_conv(x, channels, kernel) for kernel in (3, 1))), "silu")


def cbam(layers: Layers, x: Map) -> Map:
    """The paper's equations 2 to 4."""
    # Nodes cannot share weights, so the two pooled vectors pass through the one perceptron as a map of two pixels.
    pooled = layers.apply("concat", layers.apply("global_avg_pool", x), layers.apply("global_max_pool", x), axis=2)
    hidden = layers.apply("relu", layers.bare_conv(pooled, max(x.channels // _REDUCTION, 1)))
    mean = layers.apply("global_avg_pool", layers.bare_conv(hidden, x.channels))
    x = layers.apply("mul", x, layers.apply("sigmoid", layers.apply("scale", mean, factor=2.0, offset=0.0)))
    planes = layers.concat(*(replace(layers.apply(op, x, axis=1), channels=1) for op in ("mean", "max")))
    return layers.apply("mul", x, layers.apply("sigmoid", layers.bare_conv(planes, 1, 7)))


def yolov7_tiny_cbam(layers: Layers) -> list[Map]:
    fine, middle, coarse = neck_outputs(layers)
    return [
        _rep_conv(layers, fine, 2 * fine.channels),
        _rep_conv(layers, middle, 2 * middle.channels),
        cbam(layers, layers.conv(coarse, 2 * coarse.channels, 3)),
    ]
