"""The quicker forms, run by NCNN itself and compared with torch."""

from dataclasses import replace

import numpy as np
import pytest

import compress
from compress.data.synthetic import sample_frame
from compress.devices import open_device
from compress.errors import ToolError
from compress.example import DETECTOR
from compress.exporting.folder import write_export, write_unchecked_ncnn
from compress.formats.ncnn_forms import ALL_FORMS, EXACT_FORMS
from compress.formats.ncnn_param import read_param, write_param
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.model.difference import relative_error
from compress.model.graph import INPUT
from compress.support.files import new_folder
from compress.tasks.preprocess import prepare
from tests.devices.conftest import plug_in, testbed  # noqa: F401
from tests.networks import Sketch, run_once

PIXELS = np.random.default_rng(0).random((3, 32, 32), np.float32)


def kinds(file):
    return [layer.type for layer in read_param(file.path)]


@pytest.mark.parametrize("op", ["silu", "mish", "gelu"])
def test_a_chain_follows_its_curve_everywhere_also_before_an_addition(op, tmp_path):
    net = Sketch()
    copy = net.conv(INPUT, np.eye(3)[:, :, None, None], np.zeros(3), name="copy")
    model = net.model(net.add("add", net.add(op, INPUT), INPUT), net.add(op, copy))
    reach = np.concatenate([np.linspace(0, 20, 1280), np.geomspace(20, 1e4, 256)])
    values = np.concatenate([reach, -reach]).astype(np.float32).reshape(3, 32, 32)
    file = write_unchecked_ncnn(model, tmp_path, ALL_FORMS)
    assert kinds(file).count("HardSwish") == 8
    for ours, theirs in zip(run_once(file, values), run_once(model, values), strict=True):
        error = np.abs(ours - theirs)
        assert error.max() < 0.05 and error[np.abs(values) < 2].max() < 0.015


def test_a_gate_from_another_map_is_not_taken_for_an_activation(tmp_path):
    net = Sketch()
    x = net.layer(INPUT, 8, act=None)
    model = net.model(net.op("add", net.op("mul", x, net.op("sigmoid", net.op("relu", x))), x))
    file = write_unchecked_ncnn(model, tmp_path, ALL_FORMS)
    assert "Sigmoid" in kinds(file) and relative_error(run_once(file, PIXELS), run_once(model, PIXELS)) < 1e-3


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "side", "folds"),
    [(6, 2, 2, 32, True), (12, 4, 4, 32, True), (6, 2, 2, 31, False), (6, 2, 1, 32, False), (3, 1, 1, 32, False)],
)
def test_a_stem_is_folded_only_where_that_computes_the_same(kernel, stride, padding, side, folds, tmp_path):
    net, pixels = Sketch(), PIXELS[:, :side, :side].copy()
    weight = net.random.normal(size=(8, 3, kernel, kernel)).astype(np.float16)
    model = net.model(net.add("silu", net.conv(INPUT, weight, np.ones(8), name="stem", stride=stride, padding=padding)))
    model = replace(model, spec=model.spec.model_copy(update={"input_size": (side, side), "size_multiple": None}))
    file = write_unchecked_ncnn(model, tmp_path, EXACT_FORMS)
    assert kinds(file) == ["Input", *["Reorg"] * folds, "Convolution", "Swish"]
    assert relative_error(run_once(file, pixels), run_once(model, pixels)) < 1e-5


@pytest.mark.parametrize("layout", ["raw", "ultralytics"])
def test_a_folder_keeps_its_forms_when_it_is_exported_again(layout, leaves, tmp_path):
    write_export(compress.load(DETECTOR), new_folder(tmp_path / "run"), forms=ALL_FORMS)
    compress.export(tmp_path / "run", tmp_path / "again", layout=layout)
    assert "Swish" not in kinds(open_model(tmp_path / "again", LoadOptions()))
    before, after = (compress.evaluate(tmp_path / name, leaves)["map50_95"] for name in ("run", "again"))
    assert after == pytest.approx(before, abs=1e-3)


def test_an_export_reports_the_error_of_its_forms_and_refuses_a_guard_that_changes_the_answers(tmp_path, monkeypatch):
    net = Sketch()
    model = net.model(net.layer(net.layer(INPUT, 16, 6, 2), 8, 3))
    plain, quick = (write_export(model, new_folder(tmp_path / str(len(f))), forms=f) for f in ((), ALL_FORMS))
    frame = prepare(sample_frame(), model.spec)[0]
    assert quick.ncnn_error == pytest.approx(relative_error(run_once(quick.ncnn, frame), run_once(model, frame)), 0.01)
    assert quick.ncnn_error > 3 * plain.ncnn_error

    def drop_a_bend(file, pictures):
        *layers, last = read_param(file.path)
        write_param(file.path, [*layers, replace(last, type="Noop", params={})])
        return (last.name,)

    monkeypatch.setattr("compress.exporting.folder.guard_against_overflow", drop_a_bend)
    with pytest.raises(ToolError, match="does not compute what its source does"):
        write_export(model, new_folder(tmp_path / "broken"), forms=ALL_FORMS)


def test_the_forms_hold_in_an_arm_phones_fp16_and_leave_the_onnx_file_exact(plug_in, tmp_path):  # noqa: F811
    net = Sketch()
    model = net.model(net.layer(net.layer(net.layer(INPUT, 16, 6, 2), 16, 3, act="mish"), 8, act="gelu"))
    export = write_export(model, tmp_path, forms=ALL_FORMS)
    assert kinds(export.ncnn).count("HardSwish") == 12 and "Reorg" in kinds(export.ncnn)
    assert relative_error(run_once(export.onnx, PIXELS), run_once(model, PIXELS)) < 1e-5
    assert relative_error(run_once(export.ncnn, PIXELS), run_once(model, PIXELS)) < 0.03
    plug_in("arm64-v8a")
    assert open_device("adb").measure([export.ncnn], 0)[0].output_error < 0.02
