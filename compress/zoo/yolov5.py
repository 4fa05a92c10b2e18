"""YOLOv5 in the layout of its release 6: a 6x6 stem, C3 stages, SPPF and a PAN neck (Jocher et al., 2021)."""

from dataclasses import dataclass

from compress.zoo.layers import PICTURE, Layers, Map


@dataclass(frozen=True)
class YoloV5:
    """Channels are those of YOLOv5s."""

    layers: Layers

    def transition(self, x: Map, channels: int, kernel: int = 1, stride: int = 1) -> Map:
        """A convolution that stands alone between blocks."""
        return self.layers.conv(x, channels, kernel, stride)

    def bottleneck(self, x: Map, residual: bool) -> Map:
        branch = self.layers.conv(self.layers.conv(x, x.channels), x.channels, 3)
        return self.layers.add(x, branch) if residual else branch

    def c3(self, x: Map, channels: int, depth: int = 1, residual: bool = False) -> Map:
        worked = self.layers.conv(x, channels // 2)
        for _ in range(depth):
            worked = self.bottleneck(worked, residual)
        return self.layers.conv(self.layers.concat(worked, self.layers.conv(x, channels // 2)), channels)

    def sppf(self, x: Map) -> Map:
        pyramid = [self.layers.conv(x, x.channels // 2)]
        for _ in range(3):
            pyramid.append(self.layers.max_pool(pyramid[-1], 5))
        return self.layers.conv(self.layers.concat(*pyramid), x.channels)

    def backbone(self) -> list[Map]:
        stages = [self.layers.conv(PICTURE, self.layers.scaled(32), 6, 2)]
        for channels, depth in ((64, 1), (128, 2), (256, 3), (512, 1)):
            x = self.transition(stages[-1], self.layers.scaled(channels), 3, 2)
            stages.append(self.c3(x, x.channels, depth, residual=True))
        return [stages[2], stages[3], self.sppf(stages[4])]

    def features(self) -> list[Map]:
        fine, middle, coarse = self.backbone()
        layers = self.layers
        layers.section = "neck"
        x, laterals = coarse, []
        for finer in (middle, fine):
            laterals.append(self.transition(x, finer.channels))
            x = self.c3(layers.concat(layers.upsample(laterals[-1]), finer), finer.channels)
        outputs = [x]
        for lateral, coarser in zip(reversed(laterals), (middle, coarse), strict=True):
            halved = self.transition(outputs[-1], outputs[-1].channels, 3, 2)
            outputs.append(self.c3(layers.concat(halved, lateral), coarser.channels))
        return outputs


def yolov5s(layers: Layers) -> list[Map]:
    return YoloV5(layers).features()


def yolov5n(layers: Layers) -> list[Map]:
    layers.width /= 2
    return yolov5s(layers)
