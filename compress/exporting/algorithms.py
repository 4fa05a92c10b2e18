"""Choosing each convolution's algorithm in NCNN by timing it, where NCNN itself goes by rules of thumb."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from compress.devices import Device
from compress.devices.layer_times import profile_layers
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import FEATURE_MASK, read_param, write_param

_NO_GEMM, _NO_WINOGRAD, _NO_THREADS = 32, 64, 128
_SECONDS = 0.2
_LEAST_LAYER_GAIN, _LEAST_GAIN = 1.15, 1.03


def tune_algorithms(model: ExportedModel, device: Device) -> int:
    """Rewrite the `.param` if the whole network then measures faster. Returns how many layers were changed."""
    if model.second_stage:
        return 0
    convs = [layer.name for layer in read_param(model.path) if layer.type == "Convolution"]
    masks = [0, _NO_GEMM, _NO_WINOGRAD, *[_NO_THREADS] * (device.threads > 1)]
    with tempfile.TemporaryDirectory(dir=model.path.parent) as scratch:
        trial = replace(model, path=Path(scratch) / model.path.name)
        shutil.copyfile(model.files[1], trial.files[1])
        times: dict[tuple[str, int], float] = {}
        for mask in (*masks, *reversed(masks)):  # twice, so that a passing disturbance favours none
            _write_masks(model, dict.fromkeys(convs, mask), trial.path)
            for row in profile_layers(device, trial, _SECONDS):
                times[row["name"], mask] = min(row["ms"], times.get((row["name"], mask), row["ms"]))
        best = {name: min((times[name, mask], mask) for mask in masks) for name in convs}
        chosen = {name: mask for name, (ms, mask) in best.items() if times[name, 0] > _LEAST_LAYER_GAIN * ms}
        if not chosen:
            return 0
        _write_masks(model, chosen, trial.path)
        before, after = device.measure([model, trial], 4 * _SECONDS)
        if before.latency_ms < _LEAST_GAIN * after.latency_ms:
            return 0
        trial.path.replace(model.path)
    return len(chosen)


def _write_masks(model: ExportedModel, masks: Mapping[str, int], path: Path) -> None:
    layers = [
        replace(layer, params={**layer.params, FEATURE_MASK: str(layer.integer(FEATURE_MASK) | masks[layer.name])})
        if masks.get(layer.name)
        else layer
        for layer in read_param(model.path)
    ]
    write_param(path, layers)
