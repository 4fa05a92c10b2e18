import numpy as np
import pytest

from compress.data.images import read_image
from compress.exporting.folder import write_export
from compress.exporting.int8.rewriting import Quantiser
from compress.model.graph import INPUT
from compress.tasks.preprocess import prepare
from tests.networks import Sketch


@pytest.fixture(scope="session")
def pictures(leaves):
    return sorted((leaves.parent / "images" / "train").iterdir())[:12]


@pytest.fixture(scope="session")
def varied(tmp_path_factory, pictures):
    """An export with every kind of layer and fused activation, and widths that NCNN packs and does not."""
    net = Sketch()
    x = net.layer(INPUT, 16, 3, stride=2, act="hardswish")
    x = net.layer(net.layer(x, kernel=3, groups=16, act="relu"), 12, act="relu6")
    x = net.layer(net.layer(x, kernel=3, groups=12, act="relu"), 16, 3, act=None)
    x = net.op("leaky_relu", x, slope=0.1)
    unbiased = net.conv(x, net.random.normal(0, 0.1, (8, 16, 3, 3)), name="unbiased", padding=1)
    net.width[unbiased] = 8
    x = net.op("concat", net.layer(x, 8, act="sigmoid"), unbiased, axis=1)
    x = net.layer(net.layer(x, kernel=5, groups=16, act="hardswish"), 16, 3, groups=2)
    x = net.layer(net.layer(x, 24, 3, act="mish"), 16)
    vector = net.add("flatten", net.add("global_avg_pool", x))
    for outputs, activation in ((16, "relu"), (5, None)):
        weights = {"weight": net.random.normal(0, 0.3, (outputs, 16)), "bias": net.random.normal(0, 0.2, outputs)}
        vector = net.add("linear", vector, weights=weights)
        vector = net.add(activation, vector) if activation else vector
    model = net.model(net.layer(x, 6, act=None), vector)
    return write_export(model, tmp_path_factory.mktemp("varied")).ncnn


@pytest.fixture(scope="session")
def quantiser(varied, pictures):
    return Quantiser(varied, pictures, 1)


@pytest.fixture(scope="session")
def pixels(varied, leaves):

    return np.array(prepare(read_image(min((leaves.parent / "images" / "val").iterdir())), varied.spec)[0])
