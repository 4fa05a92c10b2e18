"""Solving a changed network's weights in closed form, so that each layer again computes what it did."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.graph import INPUT, Array, Graph, Node
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.model.ops import ACTIVATIONS
from compress.passes.calibration import Calibration, as_rows
from compress.passes.regression import LayerFit
from compress.support.progress import progress
from compress.training.hardware import place_network, quick_arithmetic, to_input

_CORRECTIONS = 3


@dataclass(frozen=True)
class Target:
    """What a layer should compute: channels of a node of the reference, at the positions drawn for `layer`."""

    node: str
    layer: str
    channels: Array | None = None  # None: all
    gain: Array | float = 1.0
    offset: Array | float = 0.0


@torch.no_grad()
def refit(changed: Graph, reference: Model, calibration: Calibration, targets: Mapping[str, Target]) -> Graph:
    """Ridge regression for each layer in running order, so that each makes up for the errors before it.

    A layer that `targets` does not list aims at the reference's layer of the same name. One that is added to a
    shortcut aims at the sum, and so makes up for the shortcut's errors too.
    """
    layers = [node for node in changed.nodes if node.op in ("conv", "linear")]
    changed = changed.edited({node.name: node.with_weights(bias=node.bias) for node in layers})
    aims = {node.name: targets.get(node.name) or Target(node.name, node.name) for node in layers}
    sums = _residual_sums(changed, reference)
    aims |= {name: replace(aims[name], node=total.name) for name, total in sums.items()}
    with quick_arithmetic():
        wanted = sample_targets(reference, calibration, aims)
        network = place_network(changed)
        values = [{INPUT: to_input(batch, reference.spec.preprocessing)} for batch in calibration.batches]
        for node in progress([node for node in changed.nodes if node.op != "input"], "Refitting"):
            if node.name in aims:
                drawn = list(zip(values, calibration.positions[aims[node.name].layer], strict=True))
                patches = torch.cat([read_patches(held[node.inputs[0]], node, at) for held, at in drawn])
                end, added = sums.get(node.name, node), patches.new_zeros(())
                if end is not node:
                    (shortcut,) = set(end.inputs) - {node.name}
                    added = torch.cat([as_rows(held[shortcut])[at] for held, at in drawn])
                fit, goal = LayerFit(network.layers[node.name], patches, added), wanted.pop(node.name)
                fit.aim_at(goal)
                if (after := changed.sole_consumer(end.name)) and after.op in ACTIVATIONS:
                    _correct(fit, goal, partial(network.run_node, after))
                fit.store()
            for held in values:
                held[node.name] = network.run_node(node, [held[name] for name in node.inputs])
                for name in network.last_read_by[node.name]:
                    del held[name]
    return network.to_graph()


def _residual_sums(graph: Graph, reference: Model) -> dict[str, Node]:
    """By the convolution that is the last of a sum's two equal parts to run, where the reference has the same sum."""
    shapes, order = infer_shapes(graph, reference.spec.input_size), [node.name for node in graph.nodes]
    sums = {}
    for total in (node for node in graph.nodes if node.op == "add" and node.name in reference.graph):
        shortcut, layer = sorted(total.inputs, key=order.index)
        is_alone = graph[layer].op == "conv" and graph.sole_consumer(layer) is total and shortcut != layer
        if is_alone and shapes[shortcut] == shapes[layer] and reference.graph[total.name].inputs == total.inputs:
            sums[layer] = total
    return sums


def _correct(fit: LayerFit, goal: Tensor, activation: Callable[[Sequence[Tensor]], Tensor]) -> None:
    """Counts errors after the activation, so that none of the layer's capacity goes on what that would hide."""
    with torch.enable_grad():
        higher = torch.maximum(fit.outputs(), goal).requires_grad_()  # a ReLU hides an error only if both are negative
        (slopes,) = torch.autograd.grad(activation([higher]).sum(), higher)
    activated = activation([goal])
    for _ in range(_CORRECTIONS):
        outputs = fit.outputs()
        fit.aim_at(outputs.addcmul(slopes, activated - activation([outputs])))


def sample_targets(reference: Model, calibration: Calibration, aims: Mapping[str, Target]) -> dict[str, Tensor]:
    network = place_network(reference.graph)
    samples: dict[str, list[Tensor]] = {name: [] for name in aims}
    for index, batch in enumerate(calibration.batches):
        maps = network.trace(to_input(batch, reference.spec.preprocessing), [aim.node for aim in aims.values()])
        for (name, aim), values in zip(aims.items(), maps, strict=True):
            rows = as_rows(values, reference.graph[aim.node].op)
            rows = rows[calibration.positions[aim.layer][index]]
            rows = rows if aim.channels is None else rows[:, aim.channels]
            samples[name].append(rows * rows.new_tensor(aim.gain) + rows.new_tensor(aim.offset))
    return {name: torch.cat(samples.pop(name)) for name in aims}


def read_patches(maps: Tensor, layer: Node, positions: Tensor, centre_only: bool = False) -> Tensor:
    """What `layer` sees at these output positions, shaped (position, channel, kernel cell)."""
    if layer.op == "linear":
        return as_rows(maps, "linear")[positions, :, None]
    (pad_y, pad_x), dilation = layer.attrs["padding"], layer.attrs["dilation"]
    windows = F.pad(maps, (pad_x, pad_x, pad_y, pad_y)) if pad_x or pad_y else maps
    for axis, size, step, gap in zip((2, 3), layer.weight.shape[2:], layer.attrs["stride"], dilation, strict=True):
        windows = windows.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
    if centre_only:
        windows = windows[..., windows.shape[4] // 2, windows.shape[5] // 2, None]
    picture, row, column = torch.unravel_index(positions, (len(maps), *windows.shape[2:4]))
    return windows[picture, :, row, column].flatten(2)
