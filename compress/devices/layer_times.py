"""Time by layer of an NCNN model, on any device."""

import time
from typing import Any

import ncnn
import numpy as np

from compress.data.synthetic import sample_frame
from compress.devices import Device
from compress.devices.phone import Phone
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import read_param
from compress.model.graph import Array
from compress.runtimes.ncnn_runtime import NcnnRuntime
from compress.support.child import Child
from compress.tasks.preprocess import prepare

_LEAST_PASSES = 6
_AS_STORED = 1  # without the conversion to unpacked FP32


def profile_layers(device: Device, model: ExportedModel, seconds: float) -> list[dict[str, Any]]:
    """Each layer's name, type and typical milliseconds, in the file's order."""
    if isinstance(device, Phone):
        times = device.layer_times(model, seconds)
    else:
        with Child("ncnn") as child:
            pixels, _ = prepare(sample_frame(), model.spec)
            times = child.call(f"{__name__}:time_layers_here", model, device.threads, pixels, seconds)
    layers = zip(read_param(model.path), times, strict=True)
    return [{"name": layer.name, "type": layer.type, "ms": ms} for layer, ms in layers if layer.type != "Input"]


def time_layers_here(model: ExportedModel, threads: int, pixels: Array, seconds: float) -> list[float]:
    """Asking for each layer's output in turn computes just that layer."""
    net, contiguous = NcnnRuntime(model, threads).net, np.ascontiguousarray(pixels)
    blobs = [layer.outputs[0] for layer in read_param(model.path)]
    # NCNN copies a result out of its own pool, but not out of ours.
    pool = ncnn.PoolAllocator()
    pool.set_size_compare_ratio(0)
    samples: list[list[float]] = [[] for _ in blobs]
    deadline = time.perf_counter() + seconds
    while len(samples[0]) < _LEAST_PASSES or time.perf_counter() < deadline:
        with net.create_extractor() as extractor:
            extractor.set_blob_allocator(pool)
            extractor.input(model.input, ncnn.Mat(contiguous).clone())
            for blob, own in zip(blobs, samples, strict=True):
                started = time.perf_counter()
                extractor.extract(blob, _AS_STORED)
                own.append((time.perf_counter() - started) * 1e3)
    return [sorted(own)[len(own) // 4] for own in samples]  # a disturbance only ever adds time
