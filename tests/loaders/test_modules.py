"""Torch modules of many shapes, rebuilt as graphs. The module itself is the oracle."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import compress
from compress.data.synthetic import sample_frame
from compress.exporting.folder import write_export
from compress.model.network import Network


class Block(nn.Module):
    """A stem, then `function(self, features)`."""

    def __init__(self, function, **layers):
        super().__init__()
        self.stem, self.function = nn.Conv2d(3, 8, 3, 2, 1), function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, 6 * self.stem(x))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rebuilt(module, size=(16, 24)):
    model = compress.load(module, imgsz=size)
    batch = torch.randn(3, 3, *size)
    with torch.no_grad():
        torch.testing.assert_close(Network(model.graph)(batch)[0], module.eval()(batch), rtol=1e-3, atol=1e-4)
    return model


def ops(model):
    return Counter(node.op for node in model.graph.nodes[1:])


@pytest.mark.parametrize(
    ("op", "spelling"),
    [
        ("silu", F.silu),
        ("silu", lambda x: x / (1 + torch.exp(-x))),
        ("hardswish", F.hardswish),
        ("hardswish", lambda x: x * F.relu6(x + 3) / 6),
        ("hardswish", lambda x: x * F.hardsigmoid(x)),
        ("hardsigmoid", lambda x: (x + 3).clamp(0, 6) / 6),
        ("mish", F.mish),
        ("gelu", F.gelu),
        ("relu6", F.relu6),
        ("relu", lambda x: x.clamp(min=0)),
        ("leaky_relu", lambda x: torch.max(x, 0.1 * x)),
    ],
)
def test_an_activation_is_one_node_however_it_is_spelt(op, spelling):
    module = Block(lambda m, x: spelling(m.conv(x)), conv=nn.Conv2d(8, 8, 1))
    assert ops(rebuilt(module)) == {"conv": 2, "scale": 1, op: 1}


def shuffle(_, x):
    batch, channels, height, width = x.shape
    return x.view(batch, 2, channels // 2, height, width).transpose(1, 2).reshape(batch, -1, height, width)


def attention(m, x):
    batch, channels, height, width = x.shape
    query, key, value = m.qkv(x).view(batch, 2, 8, height * width).split([2, 2, 4], dim=2)
    weights = (query.transpose(-2, -1) @ key * 0.1).softmax(-1)
    return x + (value @ weights.transpose(-2, -1)).view(batch, channels, height, width)


def excite(m, x):
    return x * m.fc(x.mean((2, 3))).sigmoid()[:, :, None, None]


def cbam(m, x):
    return x * m.conv(torch.cat([x.mean(1, keepdim=True), x.max(1, keepdim=True)[0]], 1)).sigmoid()


def focus(m, x):
    return m.conv(torch.cat([x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2], x[..., 1::2, 1::2]], 1))


def c2f(m, x):
    first, second = F.silu(m.conv(x)).chunk(2, 1)
    return torch.cat([first, second, m.inner(second)], 1)


def normalised(m, x):
    return m.conv((x - torch.arange(8.0).view(1, 8, 1, 1)) / torch.arange(1.0, 9.0).view(8, 1, 1))


@pytest.mark.parametrize(
    ("function", "layers", "present", "absent"),
    [
        (shuffle, {}, "channel_shuffle", "reshape"),
        (attention, {"qkv": nn.Conv2d(8, 16, 1)}, "reshape_like", "constant"),
        (excite, {"fc": nn.Linear(8, 8)}, "linear", "mean"),
        (cbam, {"conv": nn.Conv2d(2, 1, 3, padding=1)}, "max", "slice"),
        (focus, {"conv": nn.Conv2d(32, 8, 3, padding=1)}, "conv", "concat"),
        (c2f, {"conv": nn.Conv2d(8, 8, 1), "inner": nn.Conv2d(4, 4, 1)}, "slice", "sigmoid"),
        (normalised, {"conv": nn.Conv2d(8, 8, 1)}, "batch_norm", "constant"),
        (lambda m, x: m.up(x), {"up": nn.ConvTranspose2d(8, 8, 4, 2, 1, groups=8)}, "conv_transpose", "pad"),
        (lambda m, x: m.act(x), {"act": nn.PReLU(8)}, "relu", "constant"),
        (lambda m, x: F.interpolate(x, scale_factor=2, mode="bilinear"), {}, "upsample_bilinear", "pad"),
        (lambda m, x: F.avg_pool2d(F.max_pool2d(x, 3, 2, ceil_mode=True), 3, 1, 1), {}, "avg_pool", "slice"),
        (lambda m, x: x.clamp(-1, 2) ** 2, {}, "relu6", "constant"),
    ],
)
def test_blocks_become_the_operations_that_passes_know(function, layers, present, absent):
    model = rebuilt(Block(function, **layers))
    assert ops(model)[present] and not ops(model)[absent]
    assert model.spec.size_multiple


def test_a_rebuilt_linear_gate_reaches_ncnn(tmp_path):
    assert write_export(rebuilt(Block(excite, fc=nn.Linear(8, 8))), tmp_path).ncnn_error < 1e-2


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: m.fc(x.flatten(1)),
        lambda m, x: x / int(x.shape[2]),  # runs at any size, but the graph would keep the traced number
    ],
)
def test_other_sizes_are_offered_only_where_they_are_right(function):
    model = rebuilt(Block(function, fc=nn.Linear(8 * 8 * 12, 4)))
    with pytest.raises(compress.InputError, match="takes only 16x24"):
        compress.info(model, imgsz=32)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x: F.instance_norm(x), "uses InstanceNormalization"),
        (lambda m, x: F.pad(x, (1, 1, 1, 1), mode="reflect"), "Pad in mode reflect"),
        (lambda m, x: torch.erf(x), "uses Erf"),
        (lambda m, x: x if x.std((2, 3)).max() > 0.01 else -x, "does not give the same outputs"),
        (lambda m, x: x.missing, "does not run on a 1x3x16x16 input"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_by_name(function, message):
    with pytest.raises(compress.InputError, match=message):
        compress.load(Block(function), imgsz=16)


def test_the_users_module_is_left_as_it_was():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten()).double()
    assert compress.info(nn.DataParallel(module), imgsz=16)["task"] == "classify"
    assert module.training and module[0].weight.dtype == torch.float64
    assert module[1].num_batches_tracked == 0


def test_a_final_softmax_is_not_applied_twice(tmp_path):
    module = Block(lambda m, x: m.fc(x.mean((2, 3))).softmax(1), fc=nn.Linear(8, 3))
    frame = sample_frame(16, 16)
    frame.save(tmp_path / "a.png")
    options = {"imgsz": 16, "resize": "stretch", "mean": 0, "std": 255, "class_names": "a,b,c"}
    (result,) = compress.predict(module, tmp_path / "a.png", **options)
    expected = module(torch.tensor(np.array(frame)).permute(2, 0, 1)[None] / 255)[0].tolist()
    scores = {item["class_name"]: item["score"] for item in result["classes"]}
    assert scores == pytest.approx(dict(zip("abc", expected, strict=True)), abs=1e-5)


def test_a_factory_in_the_working_folder(cli, tmp_path):
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets" / "tiny.py").write_text(
        "from torch import nn\n"
        "def make():\n"
        "    print('building')\n"
        "    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))\n"
    )
    result = cli("info", "nets.tiny:make", "--imgsz", 16, "--class-names", "cat, dog", "--json")
    assert (result["params"], result["classes"]) == (4 * 28 + 2 * 5, ["cat", "dog"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("no_such_package:make", "No module named"), ("json:absent", "no attribute"), ("builtins:dict", "gives a dict")],
)
def test_a_wrong_factory_is_explained(name, message):
    with pytest.raises(compress.InputError, match=message):
        compress.load(name)
