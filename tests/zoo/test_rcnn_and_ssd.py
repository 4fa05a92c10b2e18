"""Faster R-CNN and SSD against torchvision's own detectors, in torch and as exported files."""

import json
import shutil

import numpy as np
import pytest
import torch
from torchvision.models.detection import ssd300_vgg16

import compress
from compress import zoo
from compress.errors import InputError
from compress.exporting.folder import exported_files, publish, write_export
from compress.loaders import load_model, open_model
from compress.loaders.options import LoadOptions
from compress.model.counting import count_model
from compress.model.model import Model
from compress.model.network import Network
from compress.runtimes import start_runtime
from compress.runtimes.counting import count
from compress.runtimes.evaluation import Predictor
from compress.zoo import ssd
from tests.detectors import CLASSES, CONFIDENCE, as_oracle, assert_same_boxes, picture, tiny_rcnn, tiny_ssd


def boxes_of(model, image):
    return Predictor(start_runtime(model, 1), model.spec)(image, CONFIDENCE)


def learnt(graphs):
    nodes = [node for graph in graphs.values() for node in graph.nodes]
    return sum(node.weights[key].size for node in nodes for key in ("weight", "bias") if key in node.weights)


@pytest.fixture(scope="module")
def two_stage(tmp_path_factory):
    detector, model = tiny_rcnn()
    folder = tmp_path_factory.mktemp("rcnn") / "out"
    compress.export(model, folder)
    return detector, model, folder


@pytest.mark.parametrize("file", ["", "model.main.ncnn.param", "model.main.onnx", "model.safetensors"])
def test_two_stages_give_torchvisions_boxes_in_every_format(two_stage, file):
    detector, _, folder = two_stage
    assert_same_boxes(boxes_of(open_model(folder / file, LoadOptions()), picture()), detector, picture())


def test_two_stages_run_at_another_size_with_more_anchors_than_proposals(two_stage, monkeypatch):
    detector, _, folder = two_stage
    monkeypatch.setattr(detector.transform, "min_size", (256,))
    monkeypatch.setattr(detector.transform, "max_size", 256)
    image = picture((256, 256))
    assert_same_boxes(boxes_of(open_model(folder, LoadOptions(imgsz=256)), image), detector, image)


def test_the_folder_holds_and_counts_both_networks(two_stage):
    _, model, folder = two_stage
    assert {path.name for path in folder.glob("model*")} == set(exported_files(folder))
    assert {path.name for path in folder.glob("*.param")} == {"model.main.ncnn.param", "model.regions.ncnn.param"}
    graphs = json.loads((folder / "model.json").read_text())["graphs"]
    assert [(graph["name"], graph["input_shape"]) for graph in graphs] == [
        ("main", [3, 96, 128]),
        ("regions", [3, 700, 56]),
    ]
    opened, expected = open_model(folder, LoadOptions()), count_model(model)
    counted = count(opened)
    assert (counted.params, counted.gflops) == (expected.params, pytest.approx(expected.gflops))
    assert counted.size_mb == pytest.approx(opened.size_mb)
    assert expected.params > learnt({"regions": model.graphs["regions"]}) > 10_000


def test_bench_times_and_profiles_both_networks(two_stage):
    [row] = compress.bench(two_stage[2], seconds=0, threads=1, profile=True)["rows"]
    assert row["params"] == count_model(two_stage[1]).params and row["not_counted"] is None
    assert {layer["name"].partition("/")[0] for layer in row["layers"]} == {"1", "2"}


def test_what_cannot_take_two_stages_says_so(two_stage, tmp_path):
    _, model, folder = two_stage
    with pytest.raises(InputError, match="not for SSD or a two-stage detector"):
        compress.export(model, tmp_path / "out", layout="ultralytics")
    with pytest.raises(InputError, match="check takes a model of one network"):
        compress.check(folder, tmp_path / "baseline.json", update=True)
    with pytest.raises(InputError, match="share a softmax"):
        load_model(folder, LoadOptions(keep_classes="rust"))
    with pytest.raises(InputError, match="only the first stage"):
        load_model(Model.of(model.graph, model.spec), LoadOptions())
    shutil.copytree(folder, tmp_path / "half", ignore=shutil.ignore_patterns("model.regions.*"))
    for file in ("", "model.main.onnx"):
        with pytest.raises(InputError, match=r"its second stage, model\.regions\..* is not beside it"):
            open_model(tmp_path / "half" / file, LoadOptions())


def test_ssd_gives_torchvisions_boxes_and_replaces_two_stages_in_a_folder(two_stage, tmp_path):
    detector, model = tiny_ssd()
    folder, scratch = shutil.copytree(two_stage[2], tmp_path / "out"), tmp_path / "scratch"
    scratch.mkdir()
    write_export(model, scratch)
    publish(scratch, folder)
    assert not list(folder.glob("model.*.ncnn.*"))
    for each in (model, open_model(folder, LoadOptions())):
        assert_same_boxes(boxes_of(each, picture()), detector, picture())


def test_ssdlite_computes_what_torchvisions_does():
    torch.manual_seed(0)
    size, detector = (64, 96), ssd.lite_detector(len(CLASSES))
    model = ssd.from_torchvision(detector, CLASSES, size)
    assert learnt(model.graphs) == sum(parameter.numel() for parameter in detector.parameters())
    images = torch.randn(1, 3, *size)
    with torch.no_grad():
        features = as_oracle(detector, size).backbone(images).values()
        heads = detector.head.classification_head.module_list
        for ours, head, maps in zip(Network(model.graph)(images)[1::2], heads, features, strict=True):
            assert maps.std() > 1e-4
            torch.testing.assert_close(ours, head(maps), rtol=1e-3, atol=1e-7)


def test_vgg_ssd_is_torchvisions_and_drops_the_levels_that_a_small_input_lacks():
    with torch.device("meta"):
        reference = ssd300_vgg16(weights_backbone=None, num_classes=1 + len(CLASSES))
    detector = ssd.vgg_detector(len(CLASSES), (300, 300))
    full, small = (ssd.from_torchvision(detector, CLASSES, size) for size in ((300, 300), (32, 32)))
    assert learnt(full.graphs) == sum(parameter.numel() for parameter in reference.parameters())
    assert repr(detector.anchor_generator) == repr(reference.anchor_generator)
    assert (len(full.graph.outputs), len(small.graph.outputs), len(small.spec.head.steps)) == (12, 8, 4)
    images = torch.randn(1, 3, 32, 32)
    with torch.no_grad():
        scaled = 20 * torch.nn.functional.normalize(detector.backbone.features(images))
        torch.testing.assert_close(Network(small.graph).trace(images, ["backbone_scale"])[0], scaled)


def test_cluster_rcnn_has_twelve_anchors_and_leaves_torchs_seed_alone():
    state = torch.get_rng_state()
    model = load_model("zoo:cluster-rcnn", LoadOptions(classes=6, imgsz=64))
    assert torch.equal(state, torch.get_rng_state())
    assert len(model.spec.head.anchors) == 12 and len(model.spec.classes) == 6


@pytest.mark.parametrize("name", zoo._OTHERS)
def test_a_width_narrows_every_layer_and_leaves_the_outputs_meaning(name):
    wide, narrow = (zoo.build_model(f"{name}@{width}", CLASSES, (64, 64)) for width in (0.25, 0.125))
    assert 2 < learnt(wide.graphs) / learnt(narrow.graphs) < 4.1
    images = torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        first, second = ([output.shape for output in Network(model.graph)(images)[:2]] for model in (wide, narrow))
    assert first == second
    assert np.isfinite(boxes_of(narrow, picture((64, 64))).corners).all()
