"""Models of several networks, through the real adb and the x86_64 runner."""

import pytest

import compress
from compress.devices import open_device
from compress.devices.measurement import Measurement, in_sequence
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.runtimes.evaluation import Predictor
from tests.detectors import CONFIDENCE, assert_same_boxes, picture, tiny_rcnn, tiny_ssd


def test_the_runner_times_each_network_and_says_what_it_leaves_out(plug_in, tmp_path, capsys):
    plug_in()
    detector, two_stage = tiny_rcnn()
    compress.export(two_stage, tmp_path / "rcnn")
    compress.export(tiny_ssd()[1], tmp_path / "ssd")
    (tmp_path / "both.yaml").write_text("format: compress-ensemble\nversion: 1\nmembers: [rcnn, ssd]")
    both, ssd = compress.bench([tmp_path / "both.yaml", tmp_path / "ssd"], device="adb", threads=1, seconds=0)["rows"]
    assert len(both["networks_ms"]) == 3 and both["latency_ms"] > min(both["networks_ms"])
    assert "steps between its networks" in both["not_counted"] and both["not_counted"] in capsys.readouterr().err
    assert ssd["not_counted"] == "the decoding of its boxes" and both["output_error"] < 1e-3

    model = open_model(tmp_path / "rcnn", LoadOptions())
    on_phone = Predictor(open_device("adb", 1).start_runtime(model), model.spec)
    assert_same_boxes(on_phone(picture(), CONFIDENCE), detector, picture())


def test_networks_in_sequence_add_up():
    quick = Measurement((1.0, 1.0, 3.0, 3.0), 1, 2, 3, cpu_percent=100, ram_mb=10, output_error=0.1)
    slow = Measurement((5.0, 7.0), 1, 0, 3, cpu_percent=200, ram_mb=20, output_error=0.2, throttled=True)
    whole = in_sequence([quick, slow])
    assert (whole.samples_ms, whole.networks_ms, whole.end_to_end_ms) == ((6, 10), (2, 6), 12)
    assert (whole.cpu_percent, whole.ram_mb, whole.output_error) == (pytest.approx(175), 30, 0.2) and whole.throttled
