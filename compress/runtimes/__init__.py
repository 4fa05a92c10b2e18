"""Runtimes: one picture's array in, its output arrays out, none with a batch axis."""

import ncnn

from compress.loaders.options import AnyModel
from compress.model.model import Model
from compress.runtimes.networks import OneNetwork, Runtime, join_runtimes, networks_of
from compress.support.cores import allowed_cores

MAX_DEFAULT_THREADS = 4


def default_threads() -> int:
    return max(1, min(ncnn.get_physical_big_cpu_count(), len(allowed_cores()), MAX_DEFAULT_THREADS))


def runtime_name(model: AnyModel) -> str:
    return "+".join(runtime_libraries(model))


def runtime_libraries(model: AnyModel) -> list[str]:
    """One, but for an ensemble with members in several formats."""
    libraries = {"ncnn": "ncnn", "onnx": "onnxruntime"}
    return sorted({"torch" if isinstance(each, Model) else libraries[each.format] for each in networks_of(model)})


def start_runtime(model: AnyModel, threads: int) -> Runtime:
    return join_runtimes(model, lambda network: _start_network(network, threads))


def _start_network(model: OneNetwork, threads: int) -> Runtime:
    if isinstance(model, Model):
        from compress.runtimes.torch_runtime import TorchRuntime

        return TorchRuntime(model, threads)
    if model.format == "onnx":
        from compress.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime(model, threads)
    from compress.runtimes.ncnn_runtime import NcnnRuntime

    return NcnnRuntime(model, threads)
