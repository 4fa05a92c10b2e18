from types import SimpleNamespace

import pytest

import compress
from compress.data.synthetic import sample_frame
from compress.example import DETECTOR
from compress.exporting import algorithms
from compress.exporting.folder import write_unchecked_ncnn
from compress.formats.ncnn_param import FEATURE_MASK, read_param
from compress.model.difference import relative_error
from compress.tasks.preprocess import prepare
from tests.networks import run_once


@pytest.mark.parametrize("whole_ms", [0.8, 0.99])
def test_masks_that_measure_faster_are_kept_and_change_no_output(tmp_path, monkeypatch, whole_ms):
    file = write_unchecked_ncnn(compress.load(DETECTOR), tmp_path)
    pixels = prepare(sample_frame(), file.spec)[0]
    before = run_once(file, pixels)
    convs = [layer.name for layer in read_param(file.path) if layer.type == "Convolution"]
    best = {name: (0, 32, 64, 128)[index % 4] for index, name in enumerate(convs)}

    def times(device, model, seconds):
        layers = read_param(model.path)
        return [{"name": each.name, "ms": 1 + (each.integer(FEATURE_MASK) != best.get(each.name))} for each in layers]

    monkeypatch.setattr(algorithms, "profile_layers", times)
    device = SimpleNamespace(threads=2, measure=lambda *_: [SimpleNamespace(latency_ms=ms) for ms in (1, whole_ms)])
    changed = algorithms.tune_algorithms(file, device)
    masks = {layer.name: layer.integer(FEATURE_MASK) for layer in read_param(file.path) if layer.name in best}
    assert masks == (best if whole_ms < 0.9 else dict.fromkeys(best, 0))
    assert changed == sum(map(bool, masks.values()))
    assert relative_error(run_once(file, pixels), before) < 1e-4
