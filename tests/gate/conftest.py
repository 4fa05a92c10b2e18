import json
import shutil

import numpy as np
import pytest

import compress
from compress.formats.ncnn_param import Layer, format_param
from compress.gate import timing


def write_network(path, idle_layers=0, width=16):
    """One convolution, then layers that take time but have no weights or FLOPs."""
    layers = [
        Layer("Input", "in", (), ("in",), {0: "96", 1: "96", 2: "3"}),
        Layer("Convolution", "conv", ("in",), ("0",), {0: str(width), 1: "3", 4: "1", 6: str(width * 27)}),
        *(Layer("TanH", f"idle{index}", (str(index),), (str(index + 1),)) for index in range(idle_layers)),
    ]
    path.write_text(format_param(layers))
    path.with_suffix(".bin").write_bytes(bytes(4) + np.full(width * 27, 0.1, "<f4").tobytes())
    return path


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    return {
        "base": write_network(folder / "base.param"),
        "slow": write_network(folder / "slow.param", idle_layers=60),
        "wide": write_network(folder / "wide.param", width=32),
    }


@pytest.fixture(autouse=True)
def short_measurements(monkeypatch):
    monkeypatch.setattr(timing, "MOST_SECONDS", 0.3)


@pytest.fixture(scope="session")
def recorded(networks, tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "baseline.json"
    compress.check(networks["base"], path, update=True, threads=1)
    return path


@pytest.fixture
def baseline(recorded, tmp_path):
    """The base network's baseline from this machine, free to change."""
    return shutil.copy(recorded, tmp_path / "baseline.json")


@pytest.fixture
def foreign_baseline(baseline):
    """From a machine a thousand times as fast."""
    document = json.loads(baseline.read_text())
    document["timing"]["machine"]["host"] = "elsewhere"
    document["timing"] |= {"latency_ms": document["timing"]["latency_ms"] / 1000, "ram_mb": 1}
    baseline.write_text(json.dumps(document))
    return baseline
