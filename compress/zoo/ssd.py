"""SSD on VGG16 (Liu et al., 2016) and SSDLite on MobileNetV3 (Howard et al., 2019), from torchvision's modules.

Default boxes are fractions of the input, so a model takes only the size that it was built for.
"""

from collections.abc import Sequence

import torch
from torch import nn
from torchvision.models import vgg
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.ssd import SSD, SSDFeatureExtractorVGG
from torchvision.models.mobilenetv3 import InvertedResidual

from compress.errors import InputError
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.model.spec import DefaultBoxHead, Size, Spec, format_size
from compress.zoo.layers import scaled_channels
from compress.zoo.modules import PREPROCESSING, ModuleGraph, scale_width, seeded

_VGG_SIZE, _LITE_SIZE = (300, 300), (320, 320)
_SMALLEST_SIDE = 32


def ssd_vgg16(classes: Sequence[str], size: Size | None, width: float, seed: int) -> Model:
    size = _checked(size or _VGG_SIZE, "zoo:ssd-vgg16")
    with seeded(seed):
        return from_torchvision(_scaled(vgg_detector(len(classes), size), width), classes, size)


def ssdlite_mobilenet(classes: Sequence[str], size: Size | None, width: float, seed: int) -> Model:
    size = _checked(size or _LITE_SIZE, "zoo:ssdlite-mobilenet")
    with seeded(seed):
        return from_torchvision(_scaled(lite_detector(len(classes)), width), classes, size)


def vgg_detector(classes: int, size: Size) -> SSD:
    """torchvision's ssd300_vgg16, without first making the 120 million weights of VGG's classifier."""
    backbone = SSDFeatureExtractorVGG(_keeping_variance(vgg.make_layers(vgg.cfgs["D"])), highres=False)
    backbone.out_channels = [512, 1024, 512, 256, 256, 256]
    boxes = DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
        steps=[8, 16, 32, 64, 100, 300] if size == _VGG_SIZE else None,
    )
    return SSD(backbone, boxes, size[::-1], 1 + classes)


def lite_detector(classes: int) -> SSD:
    detector = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=1 + classes)
    _keeping_variance(detector.backbone)
    return detector


def _scaled(detector: SSD, width: float) -> SSD:
    dense = [conv for conv in detector.head.modules() if isinstance(conv, nn.Conv2d) and conv.groups == 1]
    scale_width(detector, width, last=dense)
    if isinstance(detector.backbone, SSDFeatureExtractorVGG):
        gains = detector.backbone.scale_weight
        gains.data = gains.data[:1].repeat(scaled_channels(len(gains), width))
    return detector


def from_torchvision(detector: SSD, classes: Sequence[str], size: Size) -> Model:
    graph, generator = ModuleGraph(), detector.anchor_generator
    features = _feature_maps(graph, detector.backbone, size)
    outputs = [
        graph.through(detector.head, x, "head", f"{branch}.module_list.{level}")
        for level, x in enumerate(features)
        for branch in ("regression_head", "classification_head")
    ]
    shapes = infer_shapes(graph.finish(features), size)
    steps = [(size[1] / shapes[x][3], size[0] / shapes[x][2]) for x in features]
    fractions = generator._wh_pairs[: len(features)]
    head = DefaultBoxHead(
        steps=tuple([(step, step) for step in generator.steps[: len(features)]] if generator.steps else steps),
        boxes=tuple((sides.clamp(0, 1) * torch.tensor(size[::-1])).tolist() for sides in fractions),
    )
    spec = Spec(classes=tuple(classes), input_size=size, size_multiple=None, preprocessing=PREPROCESSING, head=head)
    return Model.of(graph.finish(outputs), spec)


def _feature_maps(graph: ModuleGraph, backbone: nn.Module, size: Size) -> list[str]:
    if isinstance(backbone, SSDFeatureExtractorVGG):
        x = graph.through(backbone, INPUT, "backbone", "features")
        gains = backbone.scale_weight.detach().numpy().reshape(-1, 1, 1, 1)
        maps = [graph.conv(graph.add("l2_normalise", x), gains, name="backbone.scale", groups=len(gains))]
    else:
        maps = [graph.through(backbone, INPUT, "backbone", "features.0")]
        maps.append(x := graph.through(backbone, maps[0], "backbone", "features.1"))
    for index, block in enumerate(backbone.get_submodule("extra").children()):
        unpadded = [conv for conv in block.modules() if isinstance(conv, nn.Conv2d) and conv.padding == (0, 0)]
        if any(conv.kernel_size[0] > _shorter_side(graph, x, size) for conv in unpadded if conv.kernel_size[0] > 1):
            break  # a small input has no room for VGG's last levels
        maps.append(x := graph.layer(block, x, f"backbone.extra.{index}"))
    return maps


def _shorter_side(graph: ModuleGraph, name: str, size: Size) -> int:
    return min(infer_shapes(graph.finish([name]), size)[name][2:])


def _keeping_variance(module: nn.Module) -> nn.Module:
    """With their usual first weights, these backbones' signal fades to nothing until they are trained."""
    projections = [block.block[-1][0] for block in module.modules() if isinstance(block, InvertedResidual)]
    for conv in module.modules():
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, nonlinearity="linear" if conv in projections else "relu")
    return module


def _checked(size: Size, label: str) -> Size:
    if min(size) < _SMALLEST_SIDE:
        raise InputError(f"{label}: needs input sides of at least {_SMALLEST_SIDE}, not {format_size(size)}")
    return size
