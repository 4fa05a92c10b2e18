"""A fixed network, timed beside a model, that shows how fast the machine is at that moment.

Baselines store its time, so changing it needs a new baseline version.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import Layer, format_param
from compress.model.spec import RawHead, Spec

_SIDE = 256
_BLOCKS = 3
_FP32_TAG = bytes(4)


@contextmanager
def yardstick() -> Iterator[ExportedModel]:
    """Shaped like a small backbone, so that a busy machine slows it much as it slows real models."""
    layers, weights = [Layer("Input", "0", (), ("0",))], []
    generator, inputs = np.random.default_rng(0), 3

    def append(kind: str, params: dict[int, int]) -> None:
        name, texts = str(len(layers)), {key: str(value) for key, value in params.items()}
        layers.append(Layer(kind, name, layers[-1].outputs, (name,), texts))

    for outputs in (16, 32, 64, 128):
        for kernel, stride in [(3, 2), *[(1, 1), (3, 1)] * _BLOCKS]:
            fan_in = inputs * kernel**2
            append("Convolution", {0: outputs, 1: kernel, 3: stride, 4: kernel // 2, 6: outputs * fan_in})
            append("Swish", {})
            weights += [_FP32_TAG, generator.normal(0, (3 / fan_in) ** 0.5, outputs * fan_in).astype("<f4").tobytes()]
            inputs = outputs
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "yardstick.param"
        path.write_text(format_param(layers), encoding="utf-8")
        path.with_suffix(".bin").write_bytes(b"".join(weights))
        spec = Spec(classes=(), input_size=(_SIDE, _SIDE), size_multiple=None, head=RawHead())
        yield ExportedModel("ncnn", path, spec, "0", layers[-1].outputs)
