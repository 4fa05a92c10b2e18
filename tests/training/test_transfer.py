from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision

import compress
from compress.model.fusing import fuse
from compress.model.network import Network
from compress.training.heads import with_classes
from compress.training.transfer import transfer

IMAGES = torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def outputs(model, training=False):
    return Network(model.graph).train(training)(IMAGES)


@pytest.fixture(scope="module")
def trained(rice_checkpoint):
    return compress.load(rice_checkpoint, imgsz=64)


@pytest.fixture(scope="module")
def blank():
    return compress.load("zoo:yolov5n", imgsz=64, classes=3)


@pytest.mark.parametrize(("fused_source", "fused_target"), [(False, False), (True, False), (False, True), (True, True)])
def test_the_same_architecture_takes_over_the_whole_function(trained, blank, fused_source, fused_target):
    anchors = tuple(tuple((w + 1, h) for w, h in level) for level in trained.spec.head.anchors)
    head = trained.spec.head.model_copy(update={"anchors": anchors})
    source = replace(fuse(trained) if fused_source else trained, spec=trained.spec.model_copy(update={"head": head}))
    result = transfer(fuse(blank) if fused_target else blank, source, lambda spec: IMAGES)
    assert result.matched == result.layers
    assert result.model.spec.head == head
    # After a fused source, the first training step must also see the source's function.
    torch.testing.assert_close(outputs(result.model, training=fused_source), outputs(trained), atol=0.02, rtol=0)


def test_an_imagenet_backbone_fills_a_two_stage_detector():
    torch.manual_seed(1)
    resnet = torchvision.models.resnet18().eval()
    backbone = compress.load(resnet, imgsz=64, mean="0.4,0.5,0.6", std="0.2")
    result = transfer(compress.load("zoo:cluster-rcnn", imgsz=64, classes=2), backbone, lambda spec: IMAGES)
    assert result.matched == 20
    assert result.model.spec.preprocessing.mean == backbone.spec.preprocessing.mean
    assert result.model.spec.preprocessing.resize == "letterbox"
    last = [node.name for node in result.model.graph.nodes if node.op == "relu"][16]
    with torch.no_grad():
        (ours,) = Network(result.model.graph).trace(IMAGES, [last])
        torch.testing.assert_close(ours, torch.nn.Sequential(*list(resnet.children())[:-2])(IMAGES), atol=1e-3, rtol=0)


def test_an_anchor_head_keeps_its_boxes_and_the_classes_that_stay(trained):
    changed = with_classes(trained, ["weed", "rice_blast"], 0)
    assert changed.spec.classes == ("weed", "rice_blast")
    for new, old in zip(outputs(changed), outputs(trained), strict=True):
        new, old = new.unflatten(1, (3, 7)), old.unflatten(1, (3, 8))
        torch.testing.assert_close(new[:, :, [0, 1, 2, 3, 4, 6]], old[:, :, [0, 1, 2, 3, 4, 6]], atol=1e-4, rtol=0)
        assert abs(new[:, :, 5].sigmoid().mean() - 0.5) < 0.15


def test_a_distance_heads_new_classes_start_silent(assets):
    model = compress.load(assets / "checkpoints" / "plate-yolov8n-dw.pt", imgsz=64)
    new, old = outputs(with_classes(model, ["a", "b", "c"], 0)), outputs(model)
    torch.testing.assert_close(new[::2], old[::2])
    assert all(maps.shape[1] == 3 and np.median(maps.sigmoid()) < 0.01 for maps in new[1::2])
