"""Exports that stay right in FP16, on the real ARM runner under qemu."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from compress.devices import open_device
from compress.errors import ToolError
from compress.exporting.folder import write_export
from compress.exporting.ncnn_file import write_ncnn
from compress.formats.manifest import read_manifest
from compress.formats.ncnn_param import read_param, write_param
from compress.model.builder import GraphBuilder
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.spec import RawHead, Spec
from tests.devices.conftest import plug_in, testbed  # noqa: F401
from tests.exporting.test_ops import blocks, layers, model_of

SPEC = Spec(classes=(), input_size=(16, 16), size_multiple=None, head=RawHead())


def overflowing(kind):
    builder, generator = GraphBuilder(), np.random.default_rng(0)

    def conv(source, gain, inputs=16, side=1, bias=0.0):
        weight = gain * generator.normal(size=(16, inputs, side, side)) / (side * inputs**0.5)
        return builder.conv(source, weight, np.full(16, bias), name="conv", padding=side // 2)

    start = builder.add("relu", conv(INPUT, 4, inputs=3))
    if kind == "branches":
        large = builder.add("relu", conv(conv(start, 300), 300, side=3))
        pooled = builder.add("max_pool", large, kernel=(3, 3), stride=(1, 1), padding=(1, 1), ceil_mode=False)
        end = conv(builder.add("concat", builder.add("add", large, pooled), start, axis=1), 1e-3, inputs=32)
    elif kind == "behind an activation":
        weight, bias = generator.normal(size=(16, 16, 1, 1)) / 4, np.zeros(16)
        weight[0] = -3e4
        end = builder.add("hardswish", builder.conv(start, weight, bias, name="conv"))
    else:
        window = {"kernel": (9, 9), "stride": (1, 1), "padding": (0, 0), "ceil_mode": False}
        end = conv(builder.add("avg_pool", conv(start, 100, bias=2000), **window, count_include_pad=True), 1e-3)
    return Model.of(builder.finish([conv(builder.add("relu", end), 0.1)]), SPEC)


@pytest.mark.parametrize("kind", ["branches", "behind an activation", "inside a pooling"])
def test_a_network_that_overflows_is_right_after_export(plug_in, tmp_path, kind):  # noqa: F811
    plug_in("arm64-v8a")
    phone, export = open_device("adb"), write_export(overflowing(kind), tmp_path)
    with pytest.raises(ToolError, match="FP16 has likely overflowed"):
        phone.measure([write_ncnn(export.onnx, tmp_path / "plain.param", fp16_weights=False)], 0)
    assert 1e-5 < phone.measure([export.ncnn], 0)[0].output_error < 5e-3  # right, and still FP16 elsewhere
    written = read_param(export.ncnn.path)
    masked = tuple(layer.name for layer in written if layer.integer(31) == 3)
    manifest = read_manifest(tmp_path / "model.json")
    assert manifest.graphs[0].fp32_layers == masked
    assert manifest.precision == ("fp16" if kind == "behind an activation" else "fp32")  # the others have tiny weights
    assert written[1].name not in masked


def test_the_mask_alone_is_not_enough(plug_in, tmp_path):  # noqa: F811
    """When this fails, NCNN converts a masked layer's input by itself, and the Dropout layers can go."""
    plug_in("arm64-v8a")
    exported = write_export(overflowing("behind an activation"), tmp_path).ncnn
    written = read_param(exported.path)
    write_param(exported.path, [replace(layer, type="Noop") if layer.type == "Dropout" else layer for layer in written])
    with pytest.raises(ToolError):
        open_device("adb").measure([exported], 0)


def test_real_pictures_find_what_made_up_ones_miss(tmp_path):
    builder, checkers = GraphBuilder(), np.indices((16, 16)).sum(0) % 2
    matched = builder.conv(INPUT, np.tile(200.0 * checkers - 100, (8, 3, 1, 1)), name="matched")
    model = Model.of(builder.finish([matched]), SPEC)
    Image.fromarray((255 * checkers).astype(np.uint8)).save(tmp_path / "checkers.png")
    (tmp_path / "broken.png").write_text("no picture")
    for pictures, count in (([], 0), ([tmp_path / "broken.png", tmp_path / "checkers.png"], 1)):
        write_export(model, tmp_path, pictures)
        assert len(read_manifest(tmp_path / "model.json").graphs[0].fp32_layers) == count


def test_an_ordinary_network_stays_in_fp16(rice_export):
    assert not any(layer.integer(31) for layer in read_param(rice_export / "model.ncnn.param"))


@pytest.mark.parametrize("part", [layers, blocks])
def test_every_operation_runs_on_every_runner(plug_in, tmp_path, part):  # noqa: F811
    exported = write_export(model_of(part), tmp_path).ncnn
    for abi in ("arm64-v8a", "armeabi-v7a", "x86_64"):
        phone = open_device(plug_in(abi).device)
        assert phone.measure([exported], 0)[0].output_error < 0.03
