"""Runtimes: one picture's array in, its output arrays out, none with a batch axis."""

from collections.abc import Callable

import ncnn

from compress.loaders.options import AnyModel
from compress.model.graph import Array
from compress.model.model import Model
from compress.support.cores import allowed_cores

Runtime = Callable[[Array], list[Array]]
MAX_DEFAULT_THREADS = 4


def default_threads() -> int:
    return max(1, min(ncnn.get_physical_big_cpu_count(), len(allowed_cores()), MAX_DEFAULT_THREADS))


def runtime_name(model: AnyModel) -> str:
    return "torch" if isinstance(model, Model) else {"ncnn": "ncnn", "onnx": "onnxruntime"}[model.format]


def start_runtime(model: AnyModel, threads: int) -> Runtime:
    if isinstance(model, Model):
        from compress.runtimes.torch_runtime import TorchRuntime

        return TorchRuntime(model, threads)
    if model.format == "onnx":
        from compress.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime(model, threads)
    from compress.runtimes.ncnn_runtime import NcnnRuntime

    return NcnnRuntime(model, threads)
