"""Faster R-CNN (Ren et al., 2015), and the Cluster-RCNN of "High-Performance Plant Pest and Disease Detection Based
on Model Ensemble with Inception Module and Cluster Algorithm".

As in both papers, proposals come from one feature map. It has stride 16, with the ResNet's last stage merged into it.
"""

from collections.abc import Sequence

from torch import nn
from torchvision.models import resnet18, resnet50
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign

from compress.model.graph import INPUT, Graph
from compress.model.model import MAIN, Model
from compress.model.spec import ProposalHead, Size, Spec
from compress.model.stages import REGIONS
from compress.zoo.layers import scaled_channels
from compress.zoo.modules import PREPROCESSING, ModuleGraph, scale_width, seeded, weights_of

DEFAULT_SIZE = (416, 416)
_STRIDE, _CHANNELS, _POOLED, _HIDDEN = 16, 256, 7, 1024
_RATIOS = (0.5, 1.0, 2.0)


def faster_rcnn(classes: Sequence[str], size: Size | None, width: float, seed: int) -> Model:
    """On ResNet-50, with the original's nine anchors."""
    with seeded(seed):
        detector = _detector(resnet50(zero_init_residual=True), (128, 256, 512), len(classes), width)
    return from_torchvision(detector, classes, size, "zoo:faster-rcnn")


def cluster_rcnn(classes: Sequence[str], size: Size | None, width: float, seed: int) -> Model:
    """On ResNet-18, with the paper's twelve anchors until training clusters those of the data."""
    with seeded(seed):
        detector = _detector(resnet18(zero_init_residual=True), (64, 128, 256, 512), len(classes), width)
    return from_torchvision(detector, classes, size, "zoo:cluster-rcnn")


def _detector(resnet: nn.Module, anchor_sizes: tuple[int, ...], classes: int, width: float) -> FasterRCNN:
    widest = resnet.get_parameter("fc.weight").shape[1]
    *stages, channels, hidden = (scaled_channels(count, width) for count in (widest // 2, widest, _CHANNELS, _HIDDEN))
    scale_width(resnet, width)
    return FasterRCNN(
        BackboneWithFPN(resnet, {"layer3": "0", "layer4": "1"}, stages, channels),
        rpn_anchor_generator=AnchorGenerator((anchor_sizes,), (_RATIOS,)),
        box_roi_pool=MultiScaleRoIAlign(["0"], _POOLED, 2),
        box_head=TwoMLPHead(channels * _POOLED**2, hidden),
        box_predictor=FastRCNNPredictor(hidden, 1 + classes),
    )


def from_torchvision(detector: FasterRCNN, classes: Sequence[str], size: Size | None, label: str) -> Model:
    """For a detector on a pyramid of a ResNet's last two stages, of which only the finer map is used."""
    graph, pyramid, x, stages = ModuleGraph(), detector.backbone.fpn, INPUT, []
    for name, module in detector.backbone.body.items():
        stages.append(x := graph.layer(module, x, name))
    fine, coarse = (graph.through(pyramid, x, "fpn", f"inner_blocks.{i}") for i, x in enumerate(stages[-2:]))
    merged = graph.add("add", fine, graph.add("upsample_nearest", coarse, scale=(2.0, 2.0)))
    features = graph.through(pyramid, merged, "fpn", "layer_blocks.0")
    shared = graph.through(detector.rpn.head, features, "rpn", "conv")
    maps = [graph.through(detector.rpn.head, shared, "rpn", name) for name in ("cls_logits", "bbox_pred")]

    corners = detector.rpn.anchor_generator.cell_anchors[0]
    head = ProposalHead(
        stride=_STRIDE,
        anchors=(corners[:, 2:] - corners[:, :2]).tolist(),
        channels=detector.backbone.out_channels,
        pooled=detector.roi_heads.box_roi_pool.output_size[0],
    )
    spec = Spec(
        classes=tuple(classes),
        input_size=DEFAULT_SIZE,
        size_multiple=2 * _STRIDE,
        preprocessing=PREPROCESSING,
        head=head,
    )
    graphs = {MAIN: graph.finish([*maps, features]), REGIONS: _region_graph(detector.roi_heads)}
    return Model(graphs, spec.resized(size, label))


def _region_graph(heads: nn.Module) -> Graph:
    """Linear layers as 1x1 convolutions on a row of regions, since NCNN has no batches."""
    graph = ModuleGraph()

    def linear(name: str, x: str) -> str:
        weights = weights_of(heads.get_submodule(name))
        return graph.conv(x, weights["weight"][..., None, None], weights["bias"], name=name)

    x = graph.add("reshape", INPUT, shape=(0, heads.get_parameter("box_head.fc6.weight").shape[1], 1, -1))
    for name in ("box_head.fc6", "box_head.fc7"):
        x = graph.add("relu", linear(name, x))
    return graph.finish([linear(f"box_predictor.{name}", x) for name in ("cls_score", "bbox_pred")])
