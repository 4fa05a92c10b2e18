import pytest

from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import Layer, read_param, write_param
from compress.model.spec import RawHead, Spec
from compress.pipeline.layer_pairs import pair_layers

# Each convolution's width, kernel and stride.
ORIGINAL = [(16, 5, 2), (16, 3, 1), (32, 3, 2), (16, 1, 1), (32, 3, 1), (64, 3, 2), (8, 1, 1)]


def chain(path, convolutions, side=64, activation="Swish"):
    layers, channels, weights = [Layer("Input", "in", (), ("0",))], 3, b""
    for index, (width, kernel, stride) in enumerate(convolutions):
        count = width * channels * kernel**2
        params = {0: width, 1: kernel, 3: stride, 4: kernel // 2, 6: count}
        layers.append(Layer("Convolution", f"conv_{index}", layers[-1].outputs, (f"c{index}",), params))
        if activation:
            layers.append(Layer(activation, f"act_{index}", layers[-1].outputs, (f"a{index}",)))
        channels, weights = width, weights + bytes(4 + 4 * count)
    write_param(path, layers)
    path.with_suffix(".bin").write_bytes(weights)
    spec = Spec(classes=(), input_size=(side, side), size_multiple=1, head=RawHead())
    return ExportedModel("ncnn", path, spec, "0", layers[-1].outputs)


def paired(tmp_path, convolutions, side=64):
    models = chain(tmp_path / "a.param", ORIGINAL), chain(tmp_path / "b.param", convolutions, side, None)
    return pair_layers(*models, *({layer.name: 1.0 for layer in read_param(model.path)[1:]} for model in models))


@pytest.mark.parametrize(
    ("convolutions", "side", "expected"),
    [
        ([(8, 3, 2), *[(8, *rest) for _, *rest in ORIGINAL[1:]]], 48, "00 11 22 33 44 55 66"),
        ([*ORIGINAL[:3], *ORIGINAL[5:]], 64, "00 11 22 3- 4- 53 64"),
        ([ORIGINAL[0], (8, 1, 1), (8, 3, 1), (16, 1, 1), *ORIGINAL[2:]], 64, "00 -1 12 -3 24 35 46 57 68"),
    ],
    ids=["narrower, with another stem and input", "a block dropped", "a layer factorised"],
)
def test_layers_are_paired_by_shape_and_not_by_name(tmp_path, convolutions, side, expected):
    pairs = paired(tmp_path, convolutions, side)
    assert " ".join("".join(layer.name[-1] if layer else "-" for layer in pair) for pair in pairs) == expected


def test_an_activation_counts_with_its_convolution(tmp_path):
    figures = [(old.ms, new.ms, old.width) for old, new in paired(tmp_path, ORIGINAL)]
    assert figures == [(2, 1, width) for width, _, _ in ORIGINAL]
