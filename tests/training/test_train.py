import csv
import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import compress
from compress.errors import InputError
from compress.example import DETECTOR
from compress.example.leaves import write_leaves
from compress.model.file import model_digest
from compress.training import supervised
from compress.training.recipe import read_recipe

TINY = "zoo:yolov5n@0.25"
QUICK = {"imgsz": 64, "batch": 4, "threads": 1}


@pytest.fixture(autouse=True)
def torchs_own_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_leaves(tmp_path_factory.mktemp("few"), train=8, val=3)


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("compress.training.curves._write_png", lambda path, figure: None)


def structure(model):
    return [(n.name, n.op, n.inputs, {key: w.shape for key, w in n.weights.items()}) for n in model.graph.nodes]


def test_a_fused_detector_learns_other_classes_and_stays_as_small(leaves, tmp_path):
    data = leaves.with_name("renamed.yaml")
    data.write_text("train: images/train\nval: images/val\nnames: [dot, circle, line]\n")
    recipe = {"rate": 0.01, "score_every": 3, "augmentation": {"shift": 0.1, "flip_horizontal": 0.5}}
    result = compress.train(DETECTOR, data, tmp_path / "out", recipe=recipe, epochs=5, batch=4)
    assert result["map50"] > 0.8
    assert result["recipe"]["optimiser"] == "soap"
    trained = compress.load(tmp_path / "out")
    assert trained.spec.classes == ("dot", "circle", "line")
    assert structure(trained) == structure(compress.load(DETECTOR))
    assert compress.evaluate(result["model"], data)["map50_95"] == pytest.approx(result["map50_95"], abs=1e-3)

    rows = list(csv.DictReader((tmp_path / "out" / "curves.csv").read_text().splitlines()))
    assert [bool(row["map50"]) for row in rows] == [False, False, True, False, True]
    assert float(rows[-1]["map50"]) == result["map50"]
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"])
    assert len((tmp_path / "out" / "anchors.csv").read_text().splitlines()) == 20
    assert all(Image.open(tmp_path / "out" / f"{name}.png").width > 500 for name in ("curves", "anchors"))


def test_a_classifier_learns_from_one_folder_of_classes(tmp_path, no_plots):
    random = np.random.default_rng(0)
    for channel, name in enumerate(("red", "green", "blue")):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(10):
            pixels = random.integers(0, 120, (20, 24, 3), np.uint8)
            pixels[..., channel] += 100
            Image.fromarray(pixels).save(tmp_path / "data" / name / f"{number}.png")
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)]
    options = {"recipe": {"rate": 0.02}, "epochs": 10, "batch": 8, "imgsz": 16, "std": 255}
    result = compress.train(nn.Sequential(*layers).eval(), tmp_path / "data", tmp_path / "out", **options)
    assert (result["top1"], result["images"], result["history"][0]["pictures"]) == (1.0, 6, 24)
    assert sorted(compress.load(result["model"]).spec.classes) == ["blue", "green", "red"]


@pytest.mark.parametrize("recipe", ["default", "rice-siou"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(few, tmp_path, monkeypatch, no_plots, recipe):
    def run(name):
        return compress.train(TINY, few, tmp_path / name, recipe=recipe, epochs=2, **QUICK)

    whole = run("whole")
    steps, loss_on_views = [], supervised.loss_on_views

    def interrupted_once(*arguments):
        steps.append(None)
        if len(steps) == whole["history"][0]["pictures"] // QUICK["batch"] + 2:
            raise KeyboardInterrupt
        return loss_on_views(*arguments)

    monkeypatch.setattr(supervised, "loss_on_views", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    assert not (tmp_path / "broken" / "model.safetensors").exists()
    steps.clear()
    resumed = run("broken")
    assert len(steps) * QUICK["batch"] == whole["history"][1]["pictures"]
    assert model_digest(compress.load(resumed["model"])) == model_digest(compress.load(whole["model"]))
    assert [epoch["loss"] for epoch in resumed["history"]] == [epoch["loss"] for epoch in whole["history"]]


def test_a_folder_with_another_run_needs_restart(few, tmp_path, no_plots):
    def run(**changes):
        return compress.train(DETECTOR, few, tmp_path, **{"epochs": 1, **QUICK, **changes})

    first = run()
    assert run() == first
    with pytest.raises(InputError, match="differs in --seed, batch; add --restart"):
        run(seed=1, batch=2)
    state = tmp_path / ".compress" / "training.safetensors"
    state.write_bytes(state.read_bytes().replace(b'\\"version\\":1', b'\\"version\\":2'))
    with pytest.raises(InputError, match="has format version 2"):
        run()
    state.write_bytes(state.read_bytes()[:-100])
    with pytest.raises(InputError, match="is damaged; add --restart"):
        run()
    assert run(seed=1, restart=True)["history"][0]["loss"] != first["history"][0]["loss"]


def test_a_two_stage_detector_trains_both_graphs_on_clustered_anchors(few, tmp_path, no_plots):
    blank = compress.load("zoo:cluster-rcnn", imgsz=64, classes=3)
    result = compress.train(blank, few, tmp_path, recipe={"anchors": "cluster", "optimiser": "sgd"}, epochs=1, batch=8)
    trained = compress.load(result["model"])
    assert np.max(trained.spec.head.anchors) < 20
    for part, graph in trained.graphs.items():
        assert not np.array_equal(graph[graph.outputs[0]].weight, blank.graphs[part][graph.outputs[0]].weight)


def test_damaged_pictures_are_counted_and_passed_over(few, tmp_path, no_plots):
    data = shutil.copytree(few.parent, tmp_path / "data")
    (data / "images" / "train" / "leaf0.jpg").write_text("not a picture")
    cut = data / "images" / "train" / "leaf1.jpg"
    cut.write_bytes(cut.read_bytes()[:1500])
    result = compress.train(DETECTOR, data, tmp_path / "out", epochs=1, **QUICK)
    assert result["skipped"] == {"unreadable picture": 2}


def test_the_command_runs_on_two_processes_and_prints_one_result(few, tmp_path, torchrun):
    arguments = [TINY, "--from", "zoo:yolov5n@0.25", "--data", few, "--imgsz", 64, "--epochs", 1, "--batch", 4]
    finished = torchrun("-m", "compress", "train", *arguments, "-o", tmp_path, "--json")
    assert json.loads(finished.stdout)["history"][0]["pictures"] == 8
    assert finished.stderr.count("Epoch 1/1") == finished.stderr.count("60 of 60 layers start from") == 1
    assert compress.info(tmp_path / "model.safetensors")["task"] == "detect"


def test_bad_input_is_refused_before_anything_is_written(few, tmp_path):
    unboxed = shutil.copytree(few.parent, tmp_path / "unboxed")
    for labels in (unboxed / "labels" / "val").iterdir():
        labels.write_text("")
    (tmp_path / "steps.yaml").write_text("- prune\n")
    (tmp_path / "typo.yaml").write_text("epoch: 3\n")
    refusals = {
        "has no labels to train on": {"data": shutil.copytree(few.parent / "images" / "val", tmp_path / "plain")},
        "its validation pictures have no boxes": {"data": unboxed},
        "labels cannot train it": {"raw_outputs": True},
        "shipped training recipes are default, ensemble, rice, rice-siou, short": {"recipe": "ghost"},
        "steps.yaml: is not a training recipe": {"recipe": tmp_path / "steps.yaml"},
        "typo.yaml: epoch: unknown key": {"recipe": tmp_path / "typo.yaml"},
        "epochs: Input should be greater than or equal to 1": {"epochs": 0},
        "none of its layers has the shape": {"start_from": "zoo:yolov3@0.01"},
    }
    for message, changes in refusals.items():
        with pytest.raises(InputError, match=re.escape(message)):
            compress.train(**{"model": DETECTOR, "data": few, "output": tmp_path / "out", **changes})
    assert not (tmp_path / "out").exists()


def test_an_exported_model_is_not_written_over(few, tmp_path):
    (tmp_path / ".compress").mkdir()
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(InputError, match="holds an exported model"):
        compress.train(DETECTOR, few, tmp_path)


def test_the_papers_settings_are_recipes(tmp_path):
    rice, ensemble = read_recipe("rice"), read_recipe("ensemble")
    assert (rice.optimiser, rice.rate, rice.momentum, rice.weight_decay) == ("sgd", 0.01, 0.937, 0.0005)
    assert (rice.batch, rice.epochs, rice.box_loss) == (32, 300, "ciou")
    assert read_recipe("rice-siou") == read_recipe(rice, box_loss="siou")
    assert (ensemble.optimiser, ensemble.rate, ensemble.anchors) == ("adam", 1e-4, "cluster")
    (tmp_path / "mine.yaml").write_text("rate: 1e-3\n")  # YAML 1.1 reads this as text
    assert read_recipe(tmp_path / "mine.yaml") == read_recipe(rate=0.001)
