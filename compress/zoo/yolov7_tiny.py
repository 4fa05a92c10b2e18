"""YOLOv7-tiny (Wang, Bochkovskiy and Liao, 2022). Its implicit layers amount to the head's own weights and biases."""

from compress.zoo.layers import PICTURE, Layers, Map


def _elan(layers: Layers, x: Map, channels: int) -> Map:
    half = channels // 2
    parts = [layers.conv(x, half), layers.conv(x, half)]
    for _ in range(2):
        parts.append(layers.conv(parts[-1], half, 3))
    return layers.conv(layers.concat(*reversed(parts)), channels)


def _pyramid(layers: Layers, x: Map, channels: int) -> Map:
    passed, pools = layers.conv(x, channels), [layers.conv(x, channels)]
    pools += [layers.max_pool(pools[0], kernel) for kernel in (5, 9, 13)]
    pooled = layers.conv(layers.concat(*reversed(pools)), channels)
    return layers.conv(layers.concat(pooled, passed), channels)


def neck_outputs(layers: Layers) -> list[Map]:
    """All but the last three convolutions."""
    layers.activation = "leaky_relu"
    x = layers.conv(layers.conv(PICTURE, layers.scaled(32), 3, 2), layers.scaled(64), 3, 2)
    stages = [_elan(layers, x, x.channels)]
    for channels in (128, 256, 512):
        stages.append(_elan(layers, layers.max_pool(stages[-1], 2, 2), layers.scaled(channels)))
    layers.section = "neck"
    top_down = [_pyramid(layers, stages[3], layers.scaled(256))]
    for stage, channels in ((stages[2], layers.scaled(128)), (stages[1], layers.scaled(64))):
        upsampled = layers.upsample(layers.conv(top_down[-1], channels))
        top_down.append(_elan(layers, layers.concat(layers.conv(stage, channels), upsampled), channels))
    outputs = [top_down.pop()]
    for lateral in reversed(top_down):
        halved = layers.conv(outputs[-1], lateral.channels, 3, 2)
        outputs.append(_elan(layers, layers.concat(halved, lateral), lateral.channels))
    return outputs


def yolov7_tiny(layers: Layers) -> list[Map]:
    return [layers.conv(x, 2 * x.channels, 3) for x in neck_outputs(layers)]
