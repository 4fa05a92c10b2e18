from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import compress
from compress import zoo
from compress.errors import InputError
from compress.model.checking import check_model
from compress.model.file import model_digest
from compress.model.network import Network
from compress.zoo.deployed import deployed
from compress.zoo.layers import PICTURE, Layers
from compress.zoo.yolov7_tiny_cbam import cbam
from tests import oracles

CLASSES = ("leaf", "spot", "blight")


def wiring(graph, same_ops=()):
    """A graph without its names and weights, in its running order."""
    places = {node.name: place for place, node in enumerate(graph.nodes)}
    nodes = [(node.op, dict(node.attrs)) if node.op not in same_ops else ("activation", {}) for node in graph.nodes]
    shapes = [{key: weight.shape for key, weight in node.weights.items()} for node in graph.nodes]
    inputs = [[places[name] for name in node.inputs] for node in graph.nodes]
    return [*zip(nodes, shapes, inputs, strict=True), [places[name] for name in graph.outputs]]


def outputs(graph, side=64):
    with torch.no_grad():
        return Network(graph)(torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize(
    ("name", "params", "gflops"),
    [
        ("yolov5s", 7_026_307, 15.8),
        ("yolov5s-ghost", 3_689_211, 8.1),
        ("yolov7-tiny", 6_020_131, 13.1),
        ("yolov7-tiny-cbam", 6_052_997, 13.1),
    ],
)
def test_counts_are_the_rice_papers(name, params, gflops):
    info = compress.info(f"zoo:{name}", classes=6, imgsz=640)
    assert info["params"] == params
    assert round(info["gflops"], 1) == gflops


def test_info_takes_classes_and_a_width(cli):
    info = cli("info", "zoo:yolov5s@0.5", "--classes", "6", "--imgsz", "320", "--json")
    assert len(info["classes"]) == 6
    assert info["params"] == compress.info("zoo:yolov5n", classes=6)["params"]


def test_yolov5n_is_wired_like_the_released_checkpoint(assets):
    released = compress.load(assets / "checkpoints" / "coco-yolov5n.pt", imgsz=640)
    ours = zoo.build_model("yolov5n", released.spec.classes, None)
    assert wiring(ours.graph) == wiring(released.graph)
    assert ours.spec == released.spec


@pytest.mark.skipif(not oracles.all_installed(), reason="needs the upstream packages; run .ci/oracles")
def test_ghost_and_yolov3_are_wired_like_upstream(tmp_path, monkeypatch):
    """Upstream's YOLOv3 has SiLU where the paper has leaky ReLU."""
    yolov3 = oracles.FAMILIES["yolov3"]
    monkeypatch.setitem(oracles.FAMILIES, "yolov3", replace(yolov3, scale=(1, 0.125, 1024)))
    monkeypatch.setitem(oracles.FAMILIES, "ghost", replace(yolov3, config="yolov5s-ghost.yaml"))
    saved = oracles.save_families(["ghost", "yolov3"], tmp_path)
    for name, family, same in (("yolov5s-ghost@0.25", "ghost", ()), ("yolov3@0.125", "yolov3", ("silu", "leaky_relu"))):
        theirs = compress.load(saved[family].checkpoint, imgsz=64)
        assert wiring(zoo.build_model(name, CLASSES, None).graph, same) == wiring(theirs.graph, same)


def test_inception_modules_have_the_papers_branches():
    graph = zoo.build_model("inc-yolo@0.25", CLASSES, None).graph
    joins = [node for node in graph.nodes if node.name.startswith("inception") and node.op == "concat"]
    branches = [[graph[graph[graph[name].inputs[0]].inputs[0]].weight.shape[:3] for name in j.inputs] for j in joins]
    assert branches == [
        [(16, 64, 1), (16, 16, 3), (16, 16, 5), (16, 16, 7)],
        [(32, 128, 1), (32, 32, 3), (32, 32, 5), (32, 32, 7)],
        [(128, 256, 1), (64, 64, 3), (64, 64, 5)],
    ]


def test_cbam_computes_the_papers_equations():
    layers = Layers(1.0, np.random.default_rng(0))
    source = layers.normalised_conv(PICTURE, 64)
    graph = layers.builder.finish([source.name, cbam(layers, source).name])
    x, ours = outputs(graph, side=9)
    _, squeeze, expand, spatial = (torch.from_numpy(node.weight) for node in graph.nodes if node.op == "conv")
    pooled = (F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 1))
    x = x * sum(F.conv2d(F.conv2d(each, squeeze).relu(), expand) for each in pooled).sigmoid()
    planes = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
    torch.testing.assert_close(ours, x * F.conv2d(planes, spatial, padding=3).sigmoid())


@pytest.mark.parametrize("name", zoo._YOLOS)
def test_an_untrained_model_is_ready_to_train_and_to_deploy(name):
    model = zoo.build_model(f"{name}@0.125", CLASSES, (320, 320))
    maps = outputs(model.graph)
    for fused, unfused in zip(outputs(deployed(model).graph), maps, strict=True):
        torch.testing.assert_close(fused, unfused, atol=1e-3, rtol=1e-3)
        assert 1e-5 < (unfused[0] - unfused[1]).std() < 100, "the signal neither fades nor leaves FP16's range"
    prior = torch.from_numpy(model.graph[model.graph.outputs[0]].bias).sigmoid().view(3, 8)
    torch.testing.assert_close(prior, torch.tensor([0.5] * 4 + [8 / 40**2] + [1 / 3] * 3).expand(3, 8))

    network = Network(model.graph).train()
    sum(each.square().mean() for each in network(torch.rand(2, 3, 64, 64))).backward()
    # A perceptron of few units can start with all of them off.
    assert np.mean([bool(parameter.grad.any()) for parameter in network.parameters()]) > 0.98


def test_cbam_and_the_merged_rep_convs_reach_ncnn(tmp_path):
    model = deployed(zoo.build_model("yolov7-tiny-cbam@0.25", CLASSES, (64, 96)))
    assert not any(node.op == "add" for node in model.graph.nodes)
    assert compress.export(model, tmp_path / "out")["ncnn_error"] < 0.01
    assert compress.info(tmp_path / "out")["params"] == compress.info(model)["params"]


@settings(max_examples=10)
@given(st.sampled_from([*zoo._YOLOS]), st.floats(zoo.MIN_WIDTH, 0.2), st.integers(1, 9), st.integers(1, 3))
def test_any_width_gives_a_sound_model(name, width, classes, cells):
    model = zoo.build_model(f"{name}@{width}", list(map(str, range(classes))), (32 * cells, 64))
    check_model(model)
    assert (len(model.spec.classes), model.spec.input_size) == (classes, (32 * cells, 64))


def test_the_seed_decides_the_weights():
    first, again, other = (model_digest(zoo.build_model("yolov5s@0.1", CLASSES, None, seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("yolov9", None, "the zoo has yolov5n"),
        *((f"yolov3@{width}", None, "width after @") for width in ("", "wide", "0", "nan", "0,5", "25")),
        ("faster-rcnn@wide", None, "width after @"),
        ("yolov3", (300, 300), "try --imgsz 320x320"),
    ],
)
def test_mistakes_are_named(name, size, message):
    with pytest.raises(InputError, match=message):
        zoo.build_model(name, CLASSES, size)
