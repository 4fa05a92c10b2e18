import pytest

import compress
from compress.devices.latency import LatencyModel
from compress.example import DETECTOR
from compress.model.counting import count_model
from compress.model.fusing import fuse
from compress.model.graph import INPUT
from compress.passes.ghost import Ghost, faster_as_ghost
from compress.pipeline.recipe import find_recipe, read_recipe
from tests import oracles
from tests.networks import Sketch
from tests.oracles.families import FAMILIES, Family


def test_the_papers_layout_gives_the_papers_counts(context_for, tmp_path, monkeypatch):
    if not oracles.all_installed():
        pytest.skip("needs the upstream YOLO packages; run .ci/oracles")
    monkeypatch.setitem(FAMILIES, "yolov5s", Family("yolov5", "yolov5s.yaml", (0.33, 0.5, 1024), classes=6))
    checkpoint = oracles.save_families(["yolov5s"], tmp_path)["yolov5s"].checkpoint
    original = fuse(compress.load(checkpoint, imgsz=64))
    assert count_model(original).params == 7_026_307
    outcome = read_recipe(find_recipe("ghost"))[0].action.apply(original, context_for(original))
    assert outcome.note == "8 layers, 11 bottlenecks"
    counts = compress.info(outcome.model, imgsz=640)
    assert (counts["params"], round(counts["gflops"], 1)) == (3_689_211, 8.1)


def test_a_ghost_made_from_trained_weights_detects_without_training(
    rice_checkpoint, rice_data, context_for, monkeypatch
):
    monkeypatch.setattr("compress.passes.ghost.bottlenecks", lambda _: [])
    original = fuse(compress.load(rice_checkpoint, imgsz=320))
    pictures = sorted((rice_data.parent / "images" / "train").iterdir())[::8]
    ghost = Ghost(layout="paper").apply(original, context_for(original, pictures)).model
    assert compress.evaluate(ghost, rice_data)["map50"] > 0.3


@pytest.mark.parametrize(("depthwise_ms", "expected"), [(0.1, True), (0.45, False), (1.0, False)])
def test_the_decision_follows_the_devices_clock(context_for, monkeypatch, depthwise_ms, expected):
    def layer_ms(self, node, shapes, inputs, outputs):
        return 0 if node.op != "conv" else outputs / 32 if node.is_dense else depthwise_ms

    monkeypatch.setattr(LatencyModel, "layer_ms", layer_ms)
    net = Sketch()
    graph = net.finish([net.layer(net.layer(INPUT, 16), 32, 3, 2, name="candidate")])
    model = compress.load(DETECTOR).with_graph(graph)
    assert bool(faster_as_ghost(model, [graph["candidate"]], context_for(model))) is expected
