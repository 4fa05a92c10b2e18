"""timm and torchvision. Only resnet18.a1_in1k is pretrained here; the others get random weights through --weights."""

import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

import compress
from compress.data.synthetic import sample_frame
from compress.model.network import Network
from compress.tasks.preprocess import prepare


def stirred(name, classes=7):
    """With batch statistics from noise, so that the outputs depend on the picture."""
    torch.manual_seed(0)
    library, _, architecture = name.partition(":")
    module = (timm.create_model if library == "timm" else torchvision.models.get_model)(
        architecture, num_classes=classes
    )
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
            torch.nn.init.normal_(layer.bias, 0.3, 0.2)
    with torch.no_grad():
        module(torch.randn(4, 3, 64, 64))
    return module.eval()


def assert_same_outputs(model, module):
    batch = torch.randn(2, 3, *model.spec.input_size)
    with torch.no_grad():
        torch.testing.assert_close(Network(model.graph)(batch)[0], module(batch), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("timm:tf_efficientnet_b0", "silu"),
        ("timm:ghostnet_050", "hardsigmoid"),
        ("timm:mobilenetv3_small_050", "hardswish"),
        ("torchvision:mobilenet_v2", "relu6"),
        ("torchvision:shufflenet_v2_x0_5", "channel_shuffle"),
    ],
)
def test_each_family_with_the_users_weights(name, op, tmp_path):
    module = stirred(name)
    torch.save(module.state_dict(), tmp_path / "weights.pth")
    model = compress.load(name, weights=tmp_path / "weights.pth", imgsz=64)
    assert_same_outputs(model, module)
    found = {node.op for node in model.graph.nodes}
    assert op in found and not found & {"reshape", "transpose", "constant", "batch_norm"}
    assert model.graph[model.graph.outputs[0]].op == "linear"
    assert (len(model.spec.classes), model.spec.size_multiple) == (7, 32)


@pytest.fixture(scope="module")
def squeezenet():
    return stirred("torchvision:squeezenet1_1")


def prefixed(state, prefix):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize(
    ("file", "wrap"),
    [
        ("model.safetensors", lambda state: state),
        ("parallel.pt", lambda state: {"epoch": 3, "model": prefixed(state, "module.")}),
        ("last.ckpt", lambda state: {"state_dict": {**prefixed(state, "net._orig_mod."), "loss.w": torch.ones(7)}}),
        ("ema.pth.tar", lambda state: {"state_dict": {k: 0 * v for k, v in state.items()}, "state_dict_ema": state}),
    ],
)
def test_weights_however_the_trainer_wrapped_them(file, wrap, squeezenet, tmp_path):
    (save_file if file.endswith("safetensors") else torch.save)(wrap(squeezenet.state_dict()), tmp_path / file)
    assert_same_outputs(compress.load("torchvision:squeezenet1_1", weights=tmp_path / file, imgsz=48), squeezenet)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: dict(list(state.items())[:-1]), "lacks 1 of"),
        (lambda state: {**state, "features.13.weight": torch.ones(1)}, "1 more tensors"),
        (lambda state: {**state, "features.0.bias": torch.ones(1)}, "features.0.bias has shape"),
        (lambda state: prefixed(state, "student.") | prefixed(state, "teacher."), "several such networks"),
        (lambda state: {"epoch": 1}, "holds no state dict"),
    ],
)
def test_weights_of_another_network_are_refused(change, message, squeezenet, tmp_path):
    torch.save(change(squeezenet.state_dict()), tmp_path / "weights.pt")
    with pytest.raises(compress.InputError, match=message):
        compress.load("torchvision:squeezenet1_1", weights=tmp_path / "weights.pt")


def test_torchvisions_preprocessing(squeezenet, tmp_path):
    torch.save(squeezenet.state_dict(), tmp_path / "weights.pt")
    spec = compress.load("torchvision:squeezenet1_1", weights=tmp_path / "weights.pt").spec
    theirs = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms()
    for frame in (sample_frame(333, 500), sample_frame(501, 375)):
        np.testing.assert_allclose(prepare(frame, spec)[0], theirs(frame), atol=1e-5)


def test_pretrained_resnet_kept_to_the_datas_classes(assets, tmp_path):
    folders = sorted((assets / "data" / "imagenette" / "val").iterdir())
    for folder in folders:
        (tmp_path / "val" / folder.name).mkdir(parents=True)
        for picture in sorted(folder.iterdir())[:2]:
            (tmp_path / "val" / folder.name / picture.name).write_bytes(picture.read_bytes())
    model = compress.load("timm:resnet18.a1_in1k")
    theirs = timm.data.create_transform(
        **timm.data.resolve_data_config(timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict())
    )
    frame = sample_frame(501, 375)
    np.testing.assert_allclose(prepare(frame, model.spec)[0], theirs(frame), atol=1e-5)
    kept, whole = compress.evaluate(model, tmp_path, keep_classes="data"), compress.evaluate(model, tmp_path)
    assert kept["top1"] == whole["top1_among_data_classes"] >= 0.9
    assert whole["top1"] < kept["top1"]
    assert "English springer" in kept["per_class"]


def test_a_failed_download_never_means_random_weights(monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(compress.ToolError, match=r"could not be downloaded .*--weights"):
        compress.load("torchvision:squeezenet1_1")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timm:resnet18x", "closest are resnet18"),
        ("timm:ghostnet_050", "no pretrained weights"),
        ("timm:vit_giant_patch14_dinov2", "the limit for a model is 2,000 MB"),
        ("torchvision:ssd300_vgg16", "not a classifier"),
        ("torchvision:resnet18.V9", "no such weights"),
    ],
)
def test_names_that_cannot_be_used(name, message):
    with pytest.raises(compress.InputError, match=message):
        compress.load(name)


def test_without_timm(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(compress.InputError, match="pip install timm"):
        compress.load("timm:resnet18")
