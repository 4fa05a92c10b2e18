"""YOLOv3 on Darknet-53 (Redmon and Farhadi, 2018). Its boxes are coded as YOLOv5's are."""

from collections.abc import Sequence

from compress.zoo.layers import PICTURE, Layers, Map


def darknet53(layers: Layers) -> list[Map]:
    layers.activation = "leaky_relu"
    stages = [layers.conv(PICTURE, layers.scaled(32), 3)]
    for channels, depth in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        x = layers.conv(stages[-1], layers.scaled(channels), 3, 2)
        for _ in range(depth):
            x = layers.add(x, layers.conv(layers.conv(x, x.channels // 2), x.channels, 3))
        stages.append(x)
    return stages[3:]


def fuse_scales(layers: Layers, stages: Sequence[Map]) -> list[Map]:
    layers.section = "neck"
    outputs, coarser = [], None
    for stage in reversed(stages):
        x, channels = stage, stage.channels
        if coarser is not None:
            x = layers.concat(layers.upsample(layers.conv(coarser, channels // 2)), stage)
        for _ in range(3):
            coarser = layers.conv(x, channels // 2)
            x = layers.conv(coarser, channels, 3)
        outputs.append(x)
    return outputs[::-1]


def yolov3(layers: Layers) -> list[Map]:
    return fuse_scales(layers, darknet53(layers))
