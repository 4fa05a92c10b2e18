"""Where learning runs, and in which number format."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor

from compress.model.graph import Array, Graph
from compress.model.network import Network
from compress.model.spec import Preprocessing
from compress.tasks.preprocess import normalise


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def place_network(graph: Graph) -> Network:
    return Network(graph).to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_input(views: Array, settings: Preprocessing) -> Tensor:
    """From RGB bytes shaped (count, height, width, 3)."""
    planes = np.ascontiguousarray(views.transpose(0, 3, 1, 2))  # NumPy is slow along an axis of three
    return torch.from_numpy(normalise(planes, settings)).to(training_device(), memory_format=torch.channels_last)


def mixed_precision() -> AbstractContextManager[object]:
    """BF16 where the processor has instructions for it; emulated, it is slower than FP32."""
    device = training_device().type
    native = torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=native)


@contextmanager
def quick_arithmetic() -> Iterator[None]:
    """Tiny gradients otherwise slow a CPU several times over, and on AMD's, MKL multiplies at half oneDNN's speed."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    usual = products.fp32_precision
    torch.set_flush_denormal(True)
    if torch.cpu._is_avx512_bf16_supported():
        products.fp32_precision = "bf16"  # only this sends them to oneDNN; sums and results stay in FP32
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        products.fp32_precision = usual
