import json
from dataclasses import replace
from importlib.metadata import requires, version

import numpy as np
import onnx
import pytest

import compress
from compress.errors import ToolError
from compress.example import DETECTOR
from compress.exporting import folder, helpers
from compress.exporting.onnx_graph import OPSET
from compress.exporting.verify import relative_error
from compress.formats.ncnn_param import read_param
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.model.graph import INPUT
from compress.runtimes import start_runtime
from compress.support.child import Child
from tests.networks import Sketch, run_once


def test_every_format_scores_as_the_checkpoint_does(rice_checkpoint, rice_export, rice_data):
    expected = compress.evaluate(rice_checkpoint, rice_data, imgsz=320)
    assert (expected["map50"], expected["map50_95"]) == pytest.approx((0.498, 0.168), abs=0.004)
    for exported in (rice_export, rice_export / "model.onnx"):
        actual = compress.evaluate(exported, rice_data)
        assert (actual["map50"], actual["map50_95"]) == pytest.approx(
            (expected["map50"], expected["map50_95"]), abs=0.003
        )


@pytest.mark.parametrize("name", ["model.onnx", "model.ncnn.param"])
def test_exports_work_at_another_size_and_on_strided_arrays(rice_checkpoint, rice_export, name):
    options = LoadOptions(imgsz="96x224")
    pixels = np.random.default_rng(0).random((96, 224, 3), np.float32).transpose(2, 0, 1)
    expected = start_runtime(open_model(rice_checkpoint, options), 1)(pixels)
    assert relative_error(start_runtime(open_model(rice_export / name, options), 1)(pixels), expected) < 0.01


def test_the_files_have_the_promised_opset_and_pinned_tools(rice_export):
    assert [entry.version for entry in onnx.load(rice_export / "model.onnx").opset_import if not entry.domain] == [
        OPSET
    ]
    tools = json.loads((rice_export / "model.json").read_text())["tools"]
    for name in ("pnnx", "ncnn"):
        assert tools[name] == version(name)
        assert f"{name}=={tools[name]}" in requires("compress-kit")


def test_hardswish_runs_inside_the_convolution(tmp_path):
    net = Sketch()
    x = net.layer(net.layer(INPUT, 8, 3, act="hardswish"), kernel=3, groups=8, act="hardswish")
    compress.export(net.model(x), tmp_path / "out")
    types = [layer.type for layer in read_param(tmp_path / "out" / "model.ncnn.param")]
    assert types == ["Input", "Convolution", "ConvolutionDepthWise"]


def test_a_network_that_starts_by_scaling_its_input_runs_and_leaves_the_callers_pixels_alone(tmp_path):
    net, pixels = Sketch(), np.ones((3, 32, 32), np.float32)
    model = net.model(net.layer(net.op("tanh", net.op("scale", INPUT, factor=2, offset=-1)), 8))
    exported = folder.write_export(model, tmp_path).ncnn
    assert relative_error(run_once(exported, pixels), run_once(model, pixels)) < 1e-3 and (pixels == 1).all()


def test_a_wrong_conversion_is_caught_and_its_layer_named(tmp_path, monkeypatch):
    net = Sketch()
    model = net.model(net.layer(net.op("tanh", net.layer(INPUT, 8, 3)), 4))

    def mistranslate(layers):
        return [replace(layer, type="Sigmoid") if layer.type == "TanH" else layer for layer in layers]

    monkeypatch.setattr("compress.exporting.ncnn_file.fuse_activations", mistranslate)
    with pytest.raises(ToolError, match="first layer that differs is tanh"):
        compress.export(model, tmp_path / "out")
    assert not list((tmp_path / "out").glob("model.*"))


def test_a_crash_of_onnxsim_is_reported_and_the_earlier_files_survive(tmp_path, monkeypatch):
    compress.export(DETECTOR, tmp_path / "out")
    before = {name: (tmp_path / "out" / name).read_bytes() for name in folder.EXPORTED_FILES}

    class Crashing(Child):
        def call(self, *_):
            return super().call("os:abort")

    monkeypatch.setattr(helpers, "Child", Crashing)
    with pytest.raises(ToolError, match="onnxsim crashed"):
        compress.export(DETECTOR, tmp_path / "out", imgsz=64)
    assert {name: (tmp_path / "out" / name).read_bytes() for name in before} == before


def test_an_ensemble_is_exported_member_by_member(cli, tmp_path):
    members = {"format": "compress-ensemble", "version": 1, "members": [str(DETECTOR)] * 2}
    (tmp_path / "both.yaml").write_text(json.dumps(members))
    assert "ensemble.yaml" in cli("export", "both.yaml", "-o", "out").stdout
    assert compress.info(tmp_path / "out")["params"] == 2 * compress.info(DETECTOR)["params"]
