"""Small random networks for tests."""

import numpy as np
import torch

from compress.model.builder import GraphBuilder
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.network import Network
from compress.model.spec import RawHead, Spec
from compress.runtimes import start_runtime


class Sketch(GraphBuilder):
    """A builder that keeps track of widths and makes up the weights."""

    def __init__(self, seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.width = {INPUT: 3}

    def layer(self, x, outputs=None, kernel=1, stride=1, groups=1, act="silu", name="conv"):
        outputs, inputs = outputs or self.width[x], self.width[x] // groups
        weight = self.random.normal(0, (2 / inputs / kernel**2) ** 0.5, (outputs, inputs, kernel, kernel))
        bias = self.random.normal(0, 0.2, outputs)
        y = self.conv(x, weight, bias, name=name, stride=stride, padding=(kernel - 1) // 2, groups=groups)
        self.width[y] = outputs
        return self.op(act, y) if act else y

    def op(self, op, *inputs, **attrs):
        y = self.add(op, *inputs, **attrs)
        self.width[y] = (sum if op == "concat" else max)(self.width[x] for x in inputs)
        return y

    def model(self, *outputs, size=32):
        spec = Spec(classes=(), input_size=(size, size), size_multiple=8, head=RawHead())
        return Model.of(self.finish(outputs), spec)


def outputs_of(graph, size=32, images=None):
    if images is None:
        images = torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return [output.numpy() for output in Network(graph)(images)]


def run_once(model, pixels):
    return start_runtime(model, 1)(pixels)
