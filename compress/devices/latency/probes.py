"""Timing single layers on a device, many at once, in networks made for the purpose."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from compress.devices import Device
from compress.devices.layer_times import profile_layers
from compress.formats.exported import PARAM_FILE, ExportedModel
from compress.formats.ncnn_forms import CURVES, STEM, block_window, stem_block
from compress.formats.ncnn_param import ACTIVATION_TYPE, Layer, write_param
from compress.model.graph import Node
from compress.model.spec import RawHead, Spec

_SPEC = Spec(classes=(), input_size=(8, 8), size_multiple=None, head=RawHead())
_SECONDS = 0.15
_MOST_PROBES, _MOST_WEIGHTS = 200, 2e6  # in one network
_WITH_WEIGHTS = {"Convolution": 6, "ConvolutionDepthWise": 6, "Deconvolution": 6, "InnerProduct": 2}
_GLOBAL_POOL = ((0, 1), (4, 1))
_FUSED = ("relu", "relu6", "leaky_relu", "hardswish", "input", "constant", "flatten")
_PLAIN_LAYERS = {
    **dict.fromkeys(("add", "sub", "mul", "div"), "BinaryOp"),
    **{"silu": "Swish", "sigmoid": "Sigmoid", "tanh": "TanH", "gelu": "GELU", "mish": "Mish"},
    "linear": "InnerProduct",
}


class Site(NamedTuple):
    """All that decides a layer's time, apart from its widths."""

    kind: str
    params: tuple[tuple[int, int], ...]
    size: tuple[int, int]  # of the map that it reads

    @property
    def mixes_channels(self) -> bool:
        return self.kind in _WITH_WEIGHTS and self.kind != "ConvolutionDepthWise"


class Probe(NamedTuple):
    site: Site
    inputs: int
    outputs: int


def site_of(node: Node, source: tuple[int, ...], result: tuple[int, ...]) -> Site | None:
    """None for what takes no time of its own. An operation without a probe counts as a copy of its result."""
    if node.op in _FUSED:
        return None
    if node.op in ("conv", "conv_transpose"):
        kind = "Deconvolution" if node.op != "conv" else "Convolution" if node.is_dense else "ConvolutionDepthWise"
        pairs = (node.weight.shape[2:], node.attrs["dilation"], node.attrs["stride"], node.attrs["padding"])
        return Site(kind, _window(pairs), _map_size(source))
    if node.op in ("max_pool", "avg_pool"):
        window = _window([node.attrs["kernel"], node.attrs["stride"]])
        return Site("Pooling", ((0, int(node.op == "avg_pool")), (5, 2), *window), _map_size(source))
    if node.op.startswith("global"):
        return Site("Pooling", _GLOBAL_POOL, _map_size(source))
    if node.op.startswith("upsample"):
        method = 1 if node.op == "upsample_nearest" else 2
        return Site("Interp", ((0, method), (3, result[2]), (4, result[3])), _map_size(source))
    return Site(_PLAIN_LAYERS.get(node.op, "Concat"), (), _map_size(result))


def quicker_form(probe: Probe) -> tuple[str, list[Probe]] | None:
    """Its name, and the layers that would take this one's place."""
    site = probe.site
    if site.kind in CURVES:  # the Clip runs inside the convolution
        return site.kind, [probe._replace(site=site._replace(kind="HardSwish"))] * len(CURVES[site.kind][1])
    if site.kind == "Convolution" and (block := stem_block(dict(site.params), probe.inputs, site.size)):
        folded = Site(site.kind, tuple(block_window(1).items()), (site.size[0] // block, site.size[1] // block))
        blocks = Probe(Site("Reorg", ((0, block),), site.size), probe.inputs, probe.inputs)
        return STEM, [blocks, Probe(folded, probe.inputs * block**2, probe.outputs)]
    return None


def _window(pairs: Sequence[Sequence[int]]) -> tuple[tuple[int, int], ...]:
    """NCNN numbers the horizontal settings from 1 and the vertical ones from 11."""
    return tuple(item for key, (down, across) in enumerate(pairs, 1) for item in ((key, across), (key + 10, down)))


def _map_size(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[2:3]), math.prod(shape[3:])


YARDSTICKS = tuple(Probe(Site("Convolution", _window([(1, 1)]), (28, 28)), width, 48) for width in (40, 48, 56))


def time_probes(device: Device, probes: Sequence[Probe]) -> list[float]:
    """Milliseconds for each."""
    with tempfile.TemporaryDirectory() as scratch:
        network, layers = (
            ExportedModel("ncnn", Path(scratch) / PARAM_FILE, _SPEC, "in", ("out",)),
            _probe_network(probes),
        )
        write_param(network.path, layers)
        # Zeros read as FP32 weights of any shape, and take as long as real ones.
        weights = sum(layer.integer(_WITH_WEIGHTS[layer.type]) + 1 for layer in layers if layer.type in _WITH_WEIGHTS)
        network.files[1].write_bytes(bytes(4 * weights))
        measured = {row["name"]: row["ms"] for row in profile_layers(device, network, _SECONDS)}
    return [max(measured[f"probe{index}"], 1e-6) for index in range(len(probes))]


def batches(probes: Sequence[Probe]) -> Iterator[list[Probe]]:
    batch: list[Probe] = []
    weights = 0
    for probe in probes:
        if len(batch) == _MOST_PROBES or weights > _MOST_WEIGHTS:
            yield batch
            batch, weights = [], 0
        batch.append(probe)
        weights += weight_count(probe)
    yield batch


def weight_count(probe: Probe) -> int:
    params = dict(probe.site.params)
    cells = params.get(1, 1) * params.get(11, 1) * (probe.site.kind in _WITH_WEIGHTS)
    return cells * probe.outputs * (probe.inputs if probe.site.mixes_channels else 1)


def _probe_network(probes: Sequence[Probe]) -> list[Layer]:
    branches = [_branch(probe, index) for index, probe in enumerate(probes)]
    return [
        Layer("Input", "in", (), ("in",)),
        Layer("Split", "split", ("in",), tuple(branch[0].inputs[0] for branch in branches)),
        *(layer for branch in branches for layer in branch),
        Layer("Concat", "out", tuple(branch[-1].outputs[0] for branch in branches), ("out",)),
    ]


def _branch(probe: Probe, index: int) -> list[Layer]:
    """A convolution makes the probe's input, which is then packed and in the cache as it would be in a model."""
    layers: list[Layer] = []

    def add(kind: str, name: str, params: dict[int, int]) -> None:
        inputs = layers[-1].outputs if layers else (f"in{index}",)
        layers.append(
            Layer(kind, f"{name}{index}", inputs, (f"{name}{index}",), {k: str(v) for k, v in params.items()})
        )

    site, params = probe.site, dict(probe.site.params)
    add("Interp", "sized", {0: 1, 3: site.size[0], 4: site.size[1]})
    if probe.inputs != 3:
        add("Convolution", "made", {0: probe.inputs, 1: 1, 6: 3 * probe.inputs})
    if site.kind == "BinaryOp":
        add("Split", "pair", {})
        layers[-1] = replace(layers[-1], outputs=(f"left{index}", f"right{index}"))
    if site.kind in _WITH_WEIGHTS:
        params |= {0: probe.outputs, _WITH_WEIGHTS[site.kind]: weight_count(probe), ACTIVATION_TYPE: 1}
    if site.kind == "ConvolutionDepthWise":
        params[7] = probe.outputs
    add(site.kind, "probe", params)
    if site.kind != "InnerProduct" and site.params != _GLOBAL_POOL:
        add("Pooling", "pooled", dict(_GLOBAL_POOL))
    return layers
