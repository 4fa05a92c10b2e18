"""conv -> silu -> readers  becomes  conv * gain + offset -> hardswish -> readers * scale.

Each channel uses only a stretch of its activation. Fitted to that, Hardswish can halve the squared error.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from compress.devices.latency import Shapes
from compress.model.graph import Array, Graph, Node
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.passes.calibration import Calibration
from compress.passes.refit import Target, sample_targets

_GAINS, _OFFSETS = (1.0, 0.9, 1.1, 1.2, 1.3, 1.4, 1.5), (0.0, -0.1, 0.1, 0.2, 0.3, 0.4, 0.55)
_SAMPLES, _MOST_BATCHES = 512, 3


@dataclass(frozen=True)
class _Reader:
    node: Node | None  # None: an output
    first_channel: int
    summed: bool  # with another map on the way, whose scale it must keep

    @property
    def takes_scale(self) -> bool:
        return self.node is not None and self.node.op == "conv" and self.node.is_dense and not self.summed

    @property
    def takes_shift(self) -> bool:
        """Its bias can make up for one, but padding cannot."""
        return self.node is not None and self.node.op == "conv" and not any(self.node.attrs["padding"])


@torch.no_grad()
def swap_to_hardswish(
    graph: Graph, names: Collection[str], reference: Model, calibration: Calibration
) -> tuple[Graph, dict[str, Target]]:
    """The graph with these activations swapped, and the targets for the refit that it then needs."""
    if not names:
        return graph, {}
    shapes, targets = infer_shapes(graph, reference.spec.input_size), {}
    feeding = {name: graph[graph[name].inputs[0]] for name in names}
    layers = {
        name: layer.name for name, layer in feeding.items() if layer.op == "conv" and graph.sole_consumer(layer.name)
    }
    few = replace(calibration, batches=calibration.batches[:_MOST_BATCHES])
    samples = sample_targets(reference, few, {name: Target(layer, layer) for name, layer in layers.items()})
    for name, layer in layers.items():
        readers, x = list(_readers(graph, shapes, name)), samples.pop(name)
        x = x[:: max(len(x) // _SAMPLES, 1)]
        scaled, shifted = all(each.takes_scale for each in readers), all(each.takes_shift for each in readers)
        gain, offset, scale = _fit(x, getattr(F, graph[name].op)(x), scaled, shifted)
        conv, targets[layer] = graph[layer], Target(layer, layer, gain=gain, offset=offset)
        changed = {
            layer: conv.with_weights(weight=conv.weight * gain[:, None, None, None], bias=conv.bias * gain + offset)
        }
        for reader in readers if scaled else ():
            assert reader.node is not None
            node = changed.get(reader.node.name, reader.node)
            weight = node.weight.copy()
            weight[:, reader.first_channel : reader.first_channel + len(scale)] *= scale[:, None, None]
            changed[node.name] = node.with_weights(weight=weight)
        graph = graph.edited(changed)
    return graph.edited({name: replace(graph[name], op="hardswish") for name in names}), targets


def _readers(graph: Graph, shapes: Shapes, name: str, first: int = 0, summed: bool = False) -> Iterator[_Reader]:
    if name in graph.outputs:
        yield _Reader(None, first, summed)
    for node in {node.name: node for node in graph.consumers(name)}.values():
        if node.op == "concat" and node.attrs["axis"] == 1:
            starts = np.cumsum([first, *(shapes[source][1] for source in node.inputs)]).tolist()
            for start in (start for start, source in zip(starts, node.inputs, strict=False) if source == name):
                yield from _readers(graph, shapes, node.name, start, summed)
        elif node.op in ("max_pool", "upsample_nearest", "add"):
            yield from _readers(graph, shapes, node.name, first, summed or node.op == "add")
        else:
            yield _Reader(node, first, summed)


def _fit(x: Tensor, wanted: Tensor, scaled: bool, shifted: bool) -> tuple[Array, Array, Array]:
    """For each column: the gain, offset and scale of the least squared error."""
    wanted = wanted - shifted * wanted.mean(0)
    tried = []
    for gain in _GAINS:
        for offset in _OFFSETS:
            made = F.hardswish(gain * x + offset)
            made -= shifted * made.mean(0)
            scale = torch.ones_like(made[0])
            if scaled:
                scale = (((made * wanted).sum(0) + 1e-3 / gain) / (made.square().sum(0) + 1e-3)).clamp(0.3, 3)
            error = (wanted - scale * made).square().sum(0)
            tried.append(torch.stack([error, torch.full_like(error, gain), torch.full_like(error, offset), scale]))
    table = torch.stack(tried)
    _, gains, offsets, scales = table[table[:, 0].argmin(0), :, torch.arange(x.shape[1])].T.cpu().numpy()
    return gains, offsets, scales
