"""The "Improved YOLOv5s" of "Deep-Learning-Based Rice Disease and Insect Pest Detection on a Mobile Phone".

YOLOv5s with the modules of GhostNet (Han et al., 2020). The stem, C3's own convolutions and SPPF stay dense.
"""

from collections.abc import Callable

from compress.zoo.layers import Layers, Map
from compress.zoo.yolov5 import YoloV5


class GhostYoloV5(YoloV5):
    def ghost(self, conv: Callable[..., Map], x: Map, channels: int, kernel: int = 1, stride: int = 1) -> Map:
        """Half of the channels are convolved, and a depthwise 5x5 makes the others from those."""
        half = channels // 2
        primary = conv(x, half, kernel, stride)
        return self.layers.concat(primary, conv(primary, half, 5, groups=half))

    def transition(self, x: Map, channels: int, kernel: int = 1, stride: int = 1) -> Map:
        return self.ghost(self.layers.conv, x, channels, kernel, stride)

    def bottleneck(self, x: Map, residual: bool) -> Map:
        """Always residual, in the neck too."""
        narrow = self.ghost(self.layers.conv, x, x.channels // 2)
        return self.layers.add(self.ghost(self.layers.normalised_conv, narrow, x.channels), x)


def yolov5s_ghost(layers: Layers) -> list[Map]:
    return GhostYoloV5(layers).features()
