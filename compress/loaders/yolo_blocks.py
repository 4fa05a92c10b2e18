"""The blocks of pickled YOLO models, rebuilt from the module tree as plain operations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from compress.loaders.pickles import StandIn
from compress.model.builder import GraphBuilder, conv_attrs, pair
from compress.model.graph import GraphError

_ACTIVATIONS = {"SiLU": "silu", "Hardswish": "hardswish", "ReLU": "relu", "ReLU6": "relu6", "Mish": "mish"}


@dataclass(frozen=True)
class Block:
    """A pickled module and its place in the tree. Calling it on a node adds its operations to the graph."""

    module: StandIn
    name: str
    builder: GraphBuilder

    def __call__(self, source: str) -> str:
        kind = self.module.kind
        if kind in _ACTIVATIONS:
            return self.add(_ACTIVATIONS[kind], source)
        if kind not in _BLOCKS:
            raise GraphError(f"{self.name} is a {kind}, a block that compress does not know")
        return _BLOCKS[kind](self, source)

    def __getitem__(self, child: str) -> "Block":
        return Block(getattr(self.module, child), f"{self.name}.{child}", self.builder)

    def children(self) -> list["Block"]:
        return [self[name] for name, _ in self.module.children()]

    def add(self, op: str, *inputs: str, weights: tuple[str, ...] = (), **attrs: object) -> str:
        arrays = {key: self.module.array(key) for key in weights}
        return self.builder.add(op, *inputs, name=self.name, weights=arrays, **attrs)

    def concat(self, *parts: str) -> str:
        return self.add("concat", *parts, axis=1)


def _conv2d(block: Block, x: str) -> str:
    layer = block.module
    attrs = conv_attrs(layer.stride, layer.padding, layer.dilation, layer.groups)
    return block.add("conv", x, weights=("weight", "bias"), **attrs)


def _batch_norm(block: Block, x: str) -> str:
    return block.add("batch_norm", x, weights=("weight", "bias", "running_mean", "running_var"), eps=block.module.eps)


def _max_pool(block: Block, x: str) -> str:
    pool = block.module
    window: dict[str, Any] = {
        "kernel": pair(pool.kernel_size),
        "stride": pair(pool.stride),
        "padding": pair(pool.padding),
    }
    return block.add("max_pool", x, **window, ceil_mode=pool.ceil_mode)


def _upsample(block: Block, x: str) -> str:
    if block.module.mode != "nearest":
        raise GraphError(f"{block.name} upsamples in the mode {block.module.mode}")
    return block.add("upsample_nearest", x, scale=float(block.module.scale_factor))


def _sequence(block: Block, x: str) -> str:
    for child in block.children():
        x = child(x)
    return x


def _conv(block: Block, x: str) -> str:
    x = block["conv"](x)
    return block["act"](x if block.module.get("bn") is None else block["bn"](x))


def _bottleneck(block: Block, x: str) -> str:
    branch = block["cv2"](block["cv1"](x))
    return block.add("add", x, branch) if block.module.add else branch


def _c3(block: Block, x: str) -> str:
    return block["cv3"](block.concat(block["m"](block["cv1"](x)), block["cv2"](x)))


def _sppf(block: Block, x: str) -> str:
    pooled = [block["cv1"](x)]
    for _ in range(3):
        pooled.append(block["m"](pooled[-1]))
    return block["cv2"](block.concat(*pooled))


_BLOCKS: dict[str, Callable[[Block, str], str]] = {
    "Conv2d": _conv2d,
    "BatchNorm2d": _batch_norm,
    "MaxPool2d": _max_pool,
    "Upsample": _upsample,
    "LeakyReLU": lambda block, x: block.add("leaky_relu", x, slope=block.module.negative_slope),
    "Identity": lambda _, x: x,
    "Sequential": _sequence,
    "Conv": _conv,
    "Bottleneck": _bottleneck,
    "C3": _c3,
    "SPPF": _sppf,
}
