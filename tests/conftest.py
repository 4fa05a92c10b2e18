import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

import compress
from compress.support.cores import allowed_cores, pin_to

OPEN_IMAGE = Image.open
ROOT = Path(__file__).parents[1]
ASSETS = Path(os.environ.get("COMPRESS_TEST_ASSETS", ROOT.parent / "shared")).resolve()

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    # Threads that spin would slow the other worker many times over.
    pin_to(allowed_cores()[int(worker.removeprefix("gw")) :: int(os.environ["PYTEST_XDIST_WORKER_COUNT"])])
# A background job inherits an ignored Ctrl+C, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """`.ci/run` provides everything, so there a skip hides a test."""
    if report.skipped and os.environ.get("COMPRESS_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI forbids: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def unpatched_pillow(monkeypatch):
    """Importing Ultralytics replaces Pillow's `open` for the whole process."""
    monkeypatch.setattr(Image, "open", OPEN_IMAGE)


@pytest.fixture(scope="session")
def assets():
    if not (ASSETS / "checkpoints").is_dir():
        pytest.skip("needs the real checkpoints and data; point COMPRESS_TEST_ASSETS at them")
    return ASSETS


@pytest.fixture(scope="session")
def rice_checkpoint(assets):
    return assets / "checkpoints" / "rice-yolov5n.pt"


@pytest.fixture(scope="session")
def rice_data(assets):
    return assets / "data" / "rice-disease" / "data.yaml"


@pytest.fixture(scope="session")
def rice_export(rice_checkpoint, tmp_path_factory):
    """The rice model's output folder at 320 px. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("rice") / "out"
    compress.export(rice_checkpoint, folder, imgsz=320)
    return folder


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a scratch folder and checks its exit status."""

    def run(*arguments, status=0, env=None):
        command = [sys.executable, "-m", "compress", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=env)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return json.loads(result.stdout) if "--json" in arguments and result.stdout else result

    return run


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """A small synthetic YOLO set that fits the demo's detector. Returns its YAML."""
    from compress.example.leaves import write_leaves

    return write_leaves(tmp_path_factory.mktemp("leaves"), train=40, val=20)


@pytest.fixture
def formula_latency(tmp_path, monkeypatch):
    """Makes layer tables whose times follow from a formula, so that a pass always decides the same."""
    from compress.devices import latency, open_device
    from compress.devices.latency.probes import weight_count

    def times(device, probes):
        for probe in probes:
            settings, mixes = dict(probe.site.params), probe.site.mixes_channels
            cells = probe.site.size[0] * probe.site.size[1] / (settings.get(3, 1) * settings.get(13, 1) if mixes else 1)
            yield 1e-8 * cells * (weight_count(probe) + 40 * probe.outputs)

    monkeypatch.setattr(latency, "time_probes", lambda *arguments: list(times(*arguments)))
    monkeypatch.setattr(latency, "user_cache_path", lambda _: tmp_path / "cache")
    return lambda: latency.LatencyModel(open_device(threads=1))


@pytest.fixture
def context_for(leaves, formula_latency, monkeypatch):
    """Makes the context in which a pass changes a model, with few pictures but no time limit."""
    from compress.data.dataset import Skipped
    from compress.passes.base import Context
    from compress.training.views import PicturePool

    monkeypatch.setattr("compress.passes.calibration._MOST_VIEWS", 48)

    def make(model, pictures=None):
        pictures = pictures or sorted((leaves.parent / "images" / "train").iterdir())
        return Context(model, PicturePool(pictures, model.spec, Skipped()), formula_latency(), seed=0, seconds=1e6)

    return make


@pytest.fixture(scope="session")
def torchrun():
    """Runs a script or `-m module` as two CPU processes that talk over loopback."""

    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        result = subprocess.run(
            [*command, f"--master-port={port}", *map(str, arguments)],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run
