"""An NCNN model on the CPU."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import ncnn
import numpy as np

from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import read_param
from compress.loaders.options import AnyModel
from compress.model.graph import Array
from compress.model.spec import format_size


def require_ncnn(model: AnyModel, user: str) -> ExportedModel:
    if isinstance(model, ExportedModel) and model.format == "ncnn":
        return model
    name = f"{model.path}: " if isinstance(model, ExportedModel) else ""
    raise InputError(f"{name}{user} takes only NCNN models; make one with `compress export MODEL -o DIR`")


def new_net(threads: int, fp16_arithmetic: bool = True) -> ncnn.Net:
    net = ncnn.Net()
    net.opt.use_vulkan_compute = False
    net.opt.num_threads = threads
    net.opt.use_fp16_arithmetic = net.opt.use_fp16_storage = net.opt.use_fp16_packed = fp16_arithmetic
    return net


class NcnnRuntime:
    def __init__(self, model: ExportedModel, threads: int, fp16_arithmetic: bool = True) -> None:
        self._model = model
        self.net = new_net(threads, fp16_arithmetic)
        with _captured_stderr() as log:
            for load, path in zip((self.net.load_param, self.net.load_model), model.files, strict=True):
                if load(str(path)):
                    log.seek(0)
                    cause = log.readline().decode(errors="replace").strip()
                    raise InputError(f"{path}: is truncated, or NCNN cannot load it: {cause}")
        # A layer that works in place crashes on borrowed memory, and a copy would add to every other model's time.
        readers = {layer.type for layer in read_param(model.path) if model.input in layer.inputs}
        self._copies_input = not readers <= {"Convolution", "Reorg"}

    def __call__(self, pixels: Array) -> list[Array]:
        return list(self.extract(pixels, self._model.outputs))

    def extract(self, pixels: Array, blobs: Sequence[str]) -> Iterator[Array]:
        # A Mat borrows the array's memory and ignores its strides.
        contiguous = np.ascontiguousarray(pixels, np.float32)
        borrowed = ncnn.Mat(contiguous)
        with self.net.create_extractor() as extractor:
            extractor.input(self._model.input, borrowed.clone() if self._copies_input else borrowed)
            for blob in blobs:
                status, values = extractor.extract(blob)
                if status or values.empty():
                    size = format_size(pixels.shape[-2:])
                    raise InputError(f"{self._model.path}: NCNN cannot compute {blob} for an input of {size}")
                yield np.array(values)


@contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    """NCNN says why a load failed only by printing it."""
    saved = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)
