"""Turning an export into INT8, as far as accuracy allows and, if asked, only where that is faster."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path

from compress.devices import Device
from compress.devices.layer_times import profile_layers
from compress.errors import InputError
from compress.exporting.int8.rewriting import Quantiser
from compress.exporting.int8.sensitivity import sensitivities
from compress.exporting.int8.wiring import int8_readers
from compress.formats.exported import MANIFEST_FILE, PARAM_FILE, ExportedModel
from compress.formats.manifest import read_manifest
from compress.formats.ncnn_bin import FILTER_KEYS
from compress.loaders.ncnn_files import open_ncnn
from compress.pipeline.options import Precision
from compress.runtimes import default_threads
from compress.support.files import write_text

_PROFILE_SECONDS = 0.5
_TIMING_SECONDS = 1.0
# A smaller gain may be noise, and is not worth any accuracy.
_LEAST_SPEEDUP = 1.03
# Shares of the layers to try leaving in float. They start finely, since a few layers do most of the harm.
_FLOAT_SHARES = (0.02, 0.035, 0.05, 0.07, 0.1, 0.14, 0.19, 0.25, 0.32, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def apply_precision(
    folder: Path,
    precision: Precision,
    pictures: Sequence[Path],
    device: Device,
    acceptable: Callable[[ExportedModel], bool],
) -> str:
    """Replace the NCNN files of a fresh export with INT8 ones, or leave them as they are. Returns a note on it.

    `acceptable` is asked at most five times, and has passed the very file that is kept.
    """
    manifest = read_manifest(folder / MANIFEST_FILE)
    unchanged = manifest.precision.upper()
    if precision == "fp16":
        return unchanged
    if len(manifest.graphs) > 1:
        return f"{unchanged}: INT8 takes models of one network"
    if not pictures:
        raise InputError(f"--precision {precision}: needs pictures to calibrate on")
    floats, threads = open_ncnn(folder / PARAM_FILE, None), default_threads()
    quantiser = Quantiser(floats, pictures, threads)
    if not quantiser.names:
        return f"{unchanged}: no layer can run in INT8"

    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        separate = quantiser.write(scratch / "separate.param", quantiser.names)
        requantise, fastest = _requantising_pays(quantiser, separate, device)
        gains = _time_saved(floats, fastest, device) if precision == "auto" else dict.fromkeys(quantiser.names, 1.0)
        names = [name for name in quantiser.names if name in gains]
        if not names:
            return f"{unchanged}: no layer measured faster in INT8"
        harm = sensitivities(floats, separate, names, pictures, threads)
        names.sort(key=lambda name: harm[name] / gains[name], reverse=True)

        def write(in_float: int) -> ExportedModel:
            return quantiser.write(scratch / "candidate.param", names[in_float:], requantise)

        in_float = _fewest_in_float(len(names), lambda count: acceptable(write(count)))
        if in_float is None:
            return f"{unchanged}: INT8 loses too much accuracy"
        chosen = write(in_float)
        before, after = device.measure([floats, chosen], _TIMING_SECONDS)
        speedup = before.latency_ms / after.latency_ms
        slower = f"{1 / speedup:.2f}x slower" if speedup * _LEAST_SPEEDUP < 1 else ""
        if precision == "auto" and speedup < _LEAST_SPEEDUP:
            return f"{unchanged}: INT8 measured {slower or 'no faster'}"
        for new, old in zip(chosen.files, floats.files, strict=True):
            new.replace(old)
    write_text(
        folder / MANIFEST_FILE, manifest.model_copy(update={"precision": "int8"}).model_dump_json(indent=2) + "\n"
    )
    total = sum(layer.type in FILTER_KEYS for layer in quantiser.layers)
    return f"INT8 in {len(names) - in_float} of {total} layers" + (f", measured {slower}" if slower else "")


def _requantising_pays(quantiser: Quantiser, separate: ExportedModel, device: Device) -> tuple[bool, ExportedModel]:
    """Whether layers should hand on INT8 where they can, and the file with all layers in INT8 that follows from it."""
    if not int8_readers(quantiser.layers, quantiser.names):
        return False, separate
    joined = quantiser.write(separate.path.with_name("joined.param"), quantiser.names, requantise=True)
    apart, together = device.measure([separate, joined], _PROFILE_SECONDS)
    return (True, joined) if together.latency_ms < apart.latency_ms else (False, separate)


def _time_saved(floats: ExportedModel, integers: ExportedModel, device: Device) -> dict[str, float]:
    """Milliseconds, for each layer that is clearly faster in INT8."""
    before: dict[str, float] = {}
    after: dict[str, float] = {}
    # Each is timed twice and its best counts, so that a passing disturbance favours neither.
    for model, times in ((floats, before), (integers, after), (integers, after), (floats, before)):
        for row in profile_layers(device, model, _PROFILE_SECONDS):
            times[row["name"]] = min(row["ms"], times.get(row["name"], row["ms"]))
    return {name: ms - after[name] for name, ms in before.items() if ms > _LEAST_SPEEDUP * after[name]}


def _fewest_in_float(total: int, passes: Callable[[int], bool]) -> int | None:
    """How many of the most sensitive layers must stay in float. None if no count that was tried is enough."""
    if passes(0):
        return 0
    counts = sorted({round(share * total) for share in _FLOAT_SHARES} - {0, total})
    first = bisect_left(counts, True, key=passes)
    return counts[first] if first < len(counts) else None
