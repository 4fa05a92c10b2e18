"""Tiny torchvision detectors with random weights: the source of our models, and the oracle for their boxes."""

import numpy as np
import torch
from PIL import Image
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.ssd import SSD
from torchvision.models.resnet import BasicBlock, Bottleneck
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign

from compress.data.synthetic import sample_frame
from compress.formats.manifest import MAX_DETECTIONS, NMS_IOU
from compress.zoo import rcnn, ssd
from compress.zoo.modules import seeded

CLASSES = ("blast", "blight", "rust")
SIZE = (96, 128)
CONFIDENCE = 0.05


def tiny_rcnn(classes=CLASSES):
    """torchvision's detector, and our model of it."""

    def halving(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))

    with seeded(0):
        body = nn.Sequential()
        body.add_module("stem", nn.Sequential(Conv2dNormActivation(3, 8, 3, 2), nn.MaxPool2d(3, 2, 1)))
        body.add_module("layer2", BasicBlock(8, 8, 2, halving(8, 8)))
        body.add_module("layer3", nn.Sequential(Bottleneck(8, 4, 2, halving(8, 16)), Bottleneck(16, 4)))
        body.add_module("layer4", BasicBlock(16, 16, 2, halving(16, 16)))
        backbone = BackboneWithFPN(body, {"layer3": "0", "layer4": "1"}, [16, 16], 8)
        backbone.register_forward_hook(lambda _module, _inputs, maps: {"0": maps["0"]})
        detector = FasterRCNN(
            backbone,
            min_size=min(SIZE),
            max_size=max(SIZE),
            rpn_anchor_generator=AnchorGenerator(((12, 32, 64),), ((0.5, 1.0, 2.0),)),
            rpn_post_nms_top_n_test=300,
            box_roi_pool=MultiScaleRoIAlign(["0"], 7, 2),
            box_head=TwoMLPHead(8 * 49, 32),
            box_predictor=FastRCNNPredictor(32, 1 + len(classes)),
            box_score_thresh=CONFIDENCE,
            box_nms_thresh=NMS_IOU,
        )
        _liven(detector)
    return detector.eval(), rcnn.from_torchvision(detector, classes, SIZE, "tiny")


class _TinyBackbone(nn.Module):
    """Laid out like SSDLite's."""

    def __init__(self):
        super().__init__()
        stages = [Conv2dNormActivation(inputs, 8, 3, 2) for inputs in (3, 8, 8, 8, 8)]
        self.features, self.extra = nn.Sequential(nn.Sequential(*stages[:3]), stages[3]), nn.ModuleList(stages[4:])

    def forward(self, x):
        return {str(level): (x := stage(x)) for level, stage in enumerate([*self.features, *self.extra])}


def tiny_ssd(classes=CLASSES):
    with seeded(0):
        detector = SSD(_TinyBackbone(), DefaultBoxGenerator([[2], [2, 3], [2]]), SIZE[::-1], 1 + len(classes))
        _liven(detector)
    return as_oracle(detector, SIZE), ssd.from_torchvision(detector, classes, SIZE)


def as_oracle(detector, size):
    """An SSD with our preprocessing and limits."""
    detector.transform.fixed_size = size[::-1]
    detector.transform.image_mean, detector.transform.image_std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    detector.score_thresh, detector.nms_thresh = CONFIDENCE, NMS_IOU
    detector.detections_per_img, detector.topk_candidates = MAX_DETECTIONS, 10_000
    return detector.eval()


def _liven(detector):
    """Weights that spread scores and offsets, and that FP16 holds exactly once they are fused."""
    for module in detector.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            weight = nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
            weight.data = (weight.data * 1024).round() / 1024
        elif isinstance(module, nn.BatchNorm2d):
            module.running_var.fill_(1 - module.eps)
            module.running_mean.normal_(0, 0.2)


def picture(size=SIZE):
    """With noise, as flat areas would tie their scores."""
    noise = np.random.default_rng(0).integers(0, 128, (*size, 3), np.uint8)
    return Image.fromarray(np.asarray(sample_frame().resize(size[::-1])) // 2 + noise)


def assert_same_boxes(found, detector, image):
    with torch.no_grad():
        [expected] = detector([torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255])
    boxes = expected["boxes"].numpy()
    solid = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 0.01  # torchvision's SSD keeps boxes that lie outside
    assert solid.sum() > 20 and len(found.scores) >= solid.sum()
    for box, score, label in zip(boxes[solid], expected["scores"][solid], expected["labels"][solid], strict=True):
        alike = (found.class_ids == int(label) - 1) & (abs(found.scores - float(score)) < 1e-4)
        assert abs(found.corners[alike] - box).max(1).min(initial=9) < 0.02
