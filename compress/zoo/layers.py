"""Freshly initialised layers, from which the YOLOs are put together."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compress.model.builder import GraphBuilder, pair
from compress.model.graph import INPUT, Array

_CHANNEL_STEP = 8
# Each activation's attributes, and the mean square of what it makes of a standard normal input.
_ACTIVATIONS: dict[str, tuple[dict[str, float], float]] = {"silu": ({}, 0.356), "leaky_relu": ({"slope": 0.1}, 0.505)}


@dataclass(frozen=True)
class Map:
    """A node's output."""

    name: str
    channels: int
    power: float  # the expected mean square of its values


PICTURE = Map(INPUT, 3, 1 / 3)


def scaled_channels(channels: int, width: float) -> int:
    return math.ceil(channels * width / _CHANNEL_STEP) * _CHANNEL_STEP


@dataclass
class Layers:
    width: float
    random: np.random.Generator
    builder: GraphBuilder = field(default_factory=GraphBuilder)
    activation: str = "silu"
    section: str = "backbone"  # starts the names of new nodes

    def scaled(self, channels: int) -> int:
        return scaled_channels(channels, self.width)

    def apply(self, op: str, x: Map, *others: Map, **attrs: Any) -> Map:
        """An operation that keeps the channels of `x`, and roughly its scale."""
        name = self.builder.add(op, x.name, *(other.name for other in others), name=f"{self.section}_{op}", **attrs)
        return Map(name, x.channels, x.power)

    def bare_conv(
        self, x: Map, channels: int, kernel: int = 1, stride: int = 1, groups: int = 1, bias: Array | None = None
    ) -> Map:
        """Weights are uniform within one over the root of the fan-in, as torch draws them."""
        shape = (channels, x.channels // groups, kernel, kernel)
        weight = (2 * self.random.random(shape, np.float32) - 1) / math.sqrt(math.prod(shape[1:]))
        name = self.builder.conv(
            x.name, weight, bias, name=f"{self.section}_conv", stride=stride, padding=(kernel - 1) // 2, groups=groups
        )
        return Map(name, channels, x.power / 3)

    def normalised_conv(self, x: Map, channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> Map:
        """The stored variance is the expected one, or an untrained network's signal would fade to denormals."""
        x = self.bare_conv(x, channels, kernel, stride, groups)
        ones, zeros = np.ones(channels), np.zeros(channels)
        weights = {"weight": ones, "bias": zeros, "running_mean": zeros, "running_var": ones * x.power}
        return Map(self.apply("batch_norm", x, weights=weights, eps=1e-3).name, channels, 1.0)

    def activate(self, x: Map, activation: str | None = None) -> Map:
        op = activation or self.activation
        attrs, power = _ACTIVATIONS[op]
        return Map(self.apply(op, x, **attrs).name, x.channels, x.power * power)

    def conv(self, x: Map, channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> Map:
        """Convolution, batch normalisation and activation."""
        return self.activate(self.normalised_conv(x, channels, kernel, stride, groups))

    def add(self, first: Map, second: Map) -> Map:
        return Map(self.apply("add", first, second).name, first.channels, first.power + second.power)

    def concat(self, *parts: Map) -> Map:
        channels = sum(part.channels for part in parts)
        power = sum(part.channels * part.power for part in parts) / channels
        return Map(self.apply("concat", *parts, axis=1).name, channels, power)

    def max_pool(self, x: Map, kernel: int, stride: int = 1) -> Map:
        padding = pair((kernel - 1) // 2)
        return self.apply("max_pool", x, kernel=pair(kernel), stride=pair(stride), padding=padding, ceil_mode=False)

    def upsample(self, x: Map) -> Map:
        return self.apply("upsample_nearest", x, scale=2.0)
