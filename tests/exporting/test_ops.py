"""Every operation survives ONNX, onnxsim and pnnx. `write_export` compares each output of each file with torch's."""

import numpy as np
import pytest

from compress.exporting.folder import write_export
from compress.exporting.verify import keeps_other_sizes
from compress.formats.manifest import read_manifest
from compress.model.builder import GraphBuilder, conv_attrs
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.ops import ACTIVATIONS, OPS
from compress.model.spec import RawHead, Spec


class Builder(GraphBuilder):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)
        self.stem = self.filter(INPUT, 3, 16, 3, stride=2, padding=1, gain=6)

    def random(self, *shape):
        return self.generator.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def filter(self, source, inputs, outputs, side=1, gain=1, **options):
        weight = gain * self.random(outputs, inputs // options.get("groups", 1), side, side)
        return self.conv(source, weight, self.random(outputs), name="conv", **options)

    def pool(self, op, kernel, stride, padding, **flags):
        return self.add(op, self.stem, kernel=(kernel,) * 2, stride=(stride,) * 2, padding=(padding,) * 2, **flags)

    def transposed(self, groups, side, **options):
        weights = {"weight": self.random(16, 16 // groups, side, side), "bias": self.random(16)}
        extra = options.pop("output_padding", (0, 0))
        attrs = conv_attrs(stride=2, groups=groups, **options)
        return self.add("conv_transpose", self.stem, weights=weights, output_padding=extra, **attrs)


def layers(b):
    x, other = b.stem, b.filter(b.stem, 16, 16)
    outputs = []
    for op in ACTIVATIONS:
        attrs = {"slope": 0.1} if op == "leaky_relu" else {}
        outputs += [b.add(op, x, **attrs), b.add(op, b.filter(x, 16, 8), **attrs)]  # alone, and fused by pnnx
    statistics = {key: b.random(16) for key in ("weight", "bias", "running_mean")}
    vector = b.add("flatten", b.add("global_avg_pool", x))
    return [
        *outputs,
        *(b.add(op, x, other) for op in ("add", "sub", "mul")),
        b.add("div", x, b.add("scale", b.add("sigmoid", other), factor=2.0, offset=1.0)),
        b.add("add", x, b.add("constant", weights={"value": b.random(1, 16, 1, 1)})),
        b.add("mul", x, x),
        b.add("batch_norm", x, weights={**statistics, "running_var": 1 + b.random(16) ** 2}, eps=1e-3),
        b.add("concat", x, other, x, axis=1),
        b.add("concat", x, other, axis=3),
        b.filter(x, 16, 16, 3, groups=16, padding=2, dilation=2),
        b.filter(x, 16, 8, 3, groups=4, stride=(2, 1), padding=(0, 1)),
        b.transposed(16, 4, padding=1),
        b.transposed(1, 3, padding=1, output_padding=(1, 1)),
        b.pool("max_pool", 5, 1, 2, ceil_mode=False),
        b.pool("max_pool", 3, 2, 0, ceil_mode=True),
        b.pool("avg_pool", 3, 2, 1, ceil_mode=False, count_include_pad=True),
        b.pool("avg_pool", 3, 2, 1, ceil_mode=False, count_include_pad=False),
        b.pool("avg_pool", 2, 2, 0, ceil_mode=True, count_include_pad=False),
        b.add("global_max_pool", x),
        b.add("upsample_nearest", x, scale=(2.0, 2.0)),
        b.add("upsample_bilinear", x, scale=(2.0, 2.0), align_corners=False),
        b.add("upsample_bilinear", x, scale=(2.0, 2.0), align_corners=True),
        b.add("pad", x, sides=(0, 1, 2, 3), value=0.5),
        b.filter(b.add("pad", x, sides=(0, 1, 0, 1), value=0.0), 16, 16, 3, stride=2),
        b.add("slice", x, axis=1, start=4, stop=12),
        b.add("softmax", x, axis=1),
        b.add("l2_normalise", x),
        b.add("softmax", b.add("linear", vector, weights={"weight": b.random(5, 16), "bias": b.random(5)}), axis=1),
    ]


def blocks(b):
    x = b.stem
    squeezed = b.filter(b.add("relu", b.filter(b.add("global_avg_pool", x), 16, 4)), 4, 16)
    excited = b.add("mul", x, b.add("hardsigmoid", squeezed))

    pooled = b.add("concat", b.add("mean", x, axis=1), b.add("max", x, axis=1), axis=1)
    spatial = b.add("mul", x, b.add("sigmoid", b.filter(pooled, 2, 1, 7, padding=3)))

    # YOLO11's attention: two heads, with queries and keys of 4 channels and values of 8.
    heads = b.add("reshape", b.filter(x, 16, 32, gain=0.3), shape=(0, 2, 16, -1))
    query, key, value = (b.add("slice", heads, axis=2, start=a, stop=z) for a, z in ((0, 4), (4, 8), (8, 16)))
    scores = b.add("matmul", b.add("transpose", query, order=(0, 1, 3, 2)), key)
    weights = b.add("softmax", b.add("scale", scores, factor=0.5, offset=0.0), axis=3)
    mixed = b.add("matmul", value, b.add("transpose", weights, order=(0, 1, 3, 2)))
    position = b.filter(b.add("reshape_like", value, x), 16, 16, 3, groups=16, padding=1)
    attended = b.filter(b.add("add", b.add("reshape_like", mixed, x), position), 16, 16)

    shuffled = b.filter(b.add("channel_shuffle", x, groups=2), 16, 8)
    return [excited, spatial, attended, shuffled, b.add("mean", x, axis=2), b.add("max", x, axis=3)]


def model_of(outputs_of, size_multiple=2):
    builder = Builder()
    spec = Spec(classes=(), input_size=(20, 28), size_multiple=size_multiple, head=RawHead())
    return Model.of(builder.finish(outputs_of(builder)), spec)


def test_the_graphs_here_hold_every_operation():
    assert {node.op for part in (layers, blocks) for node in model_of(part).graph.nodes} == set(OPS)


@pytest.mark.parametrize("size_multiple", [2, None])
@pytest.mark.parametrize("part", [layers, blocks])
def test_exported_files_compute_what_the_graph_does(part, size_multiple, tmp_path):
    model = model_of(part, size_multiple)
    export = write_export(model, tmp_path)
    assert export.onnx_error < 1e-4
    assert export.ncnn_error < 1e-2
    promised = read_manifest(tmp_path / "model.json").spec.size_multiple
    if size_multiple:
        assert keeps_other_sizes(model, export.onnx)
        # pnnx may fix a reshape's sizes; the manifest then has to say so.
        assert keeps_other_sizes(model, export.ncnn) == (promised is not None)
    assert promised == size_multiple or part is blocks
