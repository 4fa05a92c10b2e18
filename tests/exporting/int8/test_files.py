"""INT8 files in the real NCNN, here and on the phones' runners, against a simulation that reads the same bytes."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from compress.data.images import read_image
from compress.devices import open_device
from compress.exporting.folder import write_export
from compress.exporting.int8.rewriting import Quantiser
from compress.exporting.int8.sensitivity import sensitivities
from compress.exporting.overflow import keep_in_fp32
from compress.formats.ncnn_param import read_param, write_param
from compress.model.difference import relative_error
from compress.pipeline import precision
from compress.runtimes.counting import count
from compress.runtimes.ncnn_runtime import NcnnRuntime
from compress.tasks.preprocess import prepare
from tests.devices.conftest import plug_in, testbed  # noqa: F401
from tests.exporting.test_ops import blocks, layers, model_of


def simulate(model, pixels, replaced=lambda layer, values: values):
    """In double precision, with its own reading of the `.bin`."""
    stream = io.BytesIO(model.files[1].read_bytes())

    def take(count, kind="<f4"):
        size = count * np.dtype(kind).itemsize
        return torch.tensor(np.frombuffer(stream.read(size + -size % 4)[:size], kind).astype(np.float64))

    def weighted(layer, x, is_integer):
        dense, outputs, term = layer.type == "InnerProduct", layer.integer(0), layer.integer(8)
        kind = {"476b3001": "<f2", "384b0d00": "i1"}[stream.read(4).hex()]
        assert (kind == "i1") == bool(term)
        weight = take(layer.integer(2 if dense else 6), kind).view(outputs, -1)
        bias = take(outputs) if layer.integer(1 if dense else 5) else None
        if term:
            weight, scale = weight / take(outputs)[:, None], take(1)
            x = (x if is_integer else (x * scale).round().clamp(-127, 127)) / scale
        if dense:
            y = functional.linear(x.flatten(), weight, bias)
        else:
            filters = weight.view(outputs, -1, layer.integer(1), layer.integer(1))
            y = functional.conv2d(x, filters, bias, layer.integer(3), layer.integer(4), 1, layer.integer(7, 1))
        numbers = [float(word) for word in layer.params.get(-23310, "0").split(",")[1:]]
        activations = (
            torch.clone,
            torch.relu,
            functional.leaky_relu,
            torch.clamp,
            torch.sigmoid,
            functional.mish,
            lambda y, *_: functional.hardswish(y),
        )
        y = activations[layer.integer(9)](y, *numbers)
        return ((y * take(1)).round().clamp(-127, 127), True) if term > 100 else (y, False)

    plain = {
        "Concat": torch.cat,
        "Swish": lambda inputs: functional.silu(*inputs),
        "Pooling": lambda inputs: inputs[0].mean((1, 2)),
        **dict.fromkeys(("Flatten", "Reshape"), lambda inputs: inputs[0].flatten()),
        "Dropout": lambda inputs: inputs[0],
    }
    blobs = {model.input: (torch.tensor(pixels, dtype=torch.float64), False)}
    for layer in read_param(model.path)[1:]:
        if layer.type in plain:
            assert not any(blobs[name][1] for name in layer.inputs)
            result = plain[layer.type]([blobs[name][0] for name in layer.inputs]), False
        else:
            result = blobs[layer.inputs[0]] if layer.type == "Split" else weighted(layer, *blobs[layer.inputs[0]])
        blobs.update(dict.fromkeys(layer.outputs, (replaced(layer, result[0]), result[1])))
    assert not stream.read()
    return [blobs[name][0].numpy() for name in model.outputs]


def run(model, pixels):
    return NcnnRuntime(model, 1, fp16_arithmetic=False)(pixels)


def check_each_layer(model, pixels):
    """Each is given NCNN's own input, because one value that rounds the other way upsets all later layers."""
    runtime = NcnnRuntime(model, 1, fp16_arithmetic=False)

    def checked(layer, expected):
        [actual] = runtime.extract(pixels, layer.outputs[:1])
        # NCNN's depthwise code takes an approximate reciprocal.
        tolerance = (3e-3 if layer.integer(8) > 100 else 5e-4) if layer.integer(7) else 1e-5
        assert relative_error([actual], [expected.numpy()]) < tolerance, layer
        return torch.tensor(actual, dtype=torch.float64)

    simulate(model, pixels, checked)


@pytest.fixture
def masked(varied, quantiser, pictures, tmp_path):
    """One layer guarded against overflow, and the 3x3 convolutions with each choice of algorithm."""
    written = keep_in_fp32(read_param(varied.path), quantiser.names[2:3])
    masks = iter(["32", "64", "96", "32"])
    written = [
        replace(layer, params={**layer.params, 31: next(masks)})
        if layer.type == "Convolution" and layer.integer(1) == 3
        else layer
        for layer in written
    ]
    model = replace(varied, path=tmp_path / "masked.param")
    write_param(model.path, written)
    shutil.copyfile(varied.files[1], model.files[1])
    return Quantiser(model, pictures, 1)


@pytest.mark.parametrize("requantise", [False, True])
@pytest.mark.parametrize("step", [1, 2])
def test_ncnn_computes_what_the_simulation_does(varied, quantiser, pixels, tmp_path, requantise, step):
    written = quantiser.write(tmp_path / "int8.param", quantiser.names[::step], requantise)
    check_each_layer(written, pixels)
    assert 2e-3 < relative_error(run(written, pixels), run(varied, pixels)) < 0.03


def test_the_heads_and_grouped_convolutions_stay_in_float(varied, quantiser, tmp_path):
    written = quantiser.write(tmp_path / "int8.param", quantiser.names, requantise=True)
    weighted = [layer for layer in read_param(written.path) if layer.type.startswith(("Conv", "Inner"))]
    floats = [layer for layer in weighted if not layer.integer(8)]
    assert sorted((layer.integer(0), layer.integer(7)) for layer in floats) == [(5, 0), (6, 0), (16, 2)]
    assert {layer.integer(8) for layer in weighted} == {0, 1, 2, 101, 102}
    assert any(layer.type == "InnerProduct" and layer.integer(8) for layer in weighted)
    before, after = count(varied), count(written)
    assert (after.params, after.gflops) == (before.params, before.gflops)


def test_feature_masks_survive_and_a_guarded_layer_stays_in_float(masked, quantiser, pixels, tmp_path):
    written = masked.write(tmp_path / "int8.param", masked.names, requantise=True)
    assert set(quantiser.names) - set(masked.names) == {quantiser.names[2]}
    assert [layer.integer(31) for layer in read_param(written.path)] == [layer.integer(31) for layer in masked.layers]
    check_each_layer(written, pixels)


@pytest.mark.parametrize(
    ("abi", "processor"), [("arm64-v8a", None), ("arm64-v8a", "cortex-a53"), ("armeabi-v7a", None), ("x86_64", None)]
)
def test_phones_compute_the_same(plug_in, quantiser, masked, pixels, tmp_path, abi, processor):  # noqa: F811
    phone = open_device(plug_in(abi, processor).device)
    for number, (source, requantise) in enumerate([(quantiser, False), (quantiser, True), (masked, True)]):
        written = source.write(tmp_path / f"int8-{number}.param", source.names, requantise)
        assert relative_error(phone.start_runtime(written)(pixels), simulate(written, pixels)) < 0.03


def test_sensitivity_is_the_error_of_a_file_with_that_one_layer_in_int8(varied, quantiser, pictures, tmp_path):

    everything = quantiser.write(tmp_path / "all.param", quantiser.names)
    found = sensitivities(varied, everything, quantiser.names, pictures[:1], 1)
    pixels = prepare(read_image(pictures[0]), varied.spec)[0]
    expected = run(varied, pixels)
    for name in quantiser.names:
        actual = run(quantiser.write(tmp_path / "one.param", [name]), pixels)
        error = sum(
            np.square(ours - theirs).mean() / theirs.var() for ours, theirs in zip(actual, expected, strict=True)
        )
        assert found[name] == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("part", [layers, blocks])
def test_every_operation_keeps_its_weights(part, pictures, tmp_path):
    exported = write_export(model_of(part), tmp_path).ncnn
    quantiser = Quantiser(exported, pictures[:1], 1)
    assert quantiser.write(tmp_path / "same.param", []).files[1].read_bytes() == exported.files[1].read_bytes()


def test_a_phone_times_the_layers_and_checks_the_file(plug_in, varied, pictures, tmp_path, monkeypatch):  # noqa: F811
    for name in ("_PROFILE_SECONDS", "_TIMING_SECONDS"):
        monkeypatch.setattr(precision, name, 0)
    phone = open_device(plug_in("arm64-v8a").device)
    for mode in ("int8", "auto"):
        folder = shutil.copytree(varied.path.parent, tmp_path / mode)
        note = precision.apply_precision(folder, mode, pictures[:2], phone, lambda _: True)
        quantised = sum(layer.integer(8) > 0 for layer in read_param(folder / varied.path.name))
        assert note.startswith(f"INT8 in {quantised} of 14 layers" if quantised or mode == "int8" else "FP16: ")
